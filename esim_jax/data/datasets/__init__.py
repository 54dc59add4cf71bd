"""The datasets that a config can name, and their downloads."""
