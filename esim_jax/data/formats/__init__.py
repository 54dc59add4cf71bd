"""Turn the bytes of a file, or a table in memory, into rows."""
