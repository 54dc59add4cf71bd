"""Make any number of new English sentence pairs: by editing real pairs, and from templates."""
