"""Model folders, and graphs for other runtimes."""
