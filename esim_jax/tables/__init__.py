"""The reader: from a file or a frame to named columns, and from those to pairs."""
