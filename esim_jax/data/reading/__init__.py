"""From a user's file to sentence pairs."""
