"""Python objects in and out. The command line leads to the same code."""
