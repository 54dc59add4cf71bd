"""Faster versions of the layers, on sentences packed end to end. They change no result."""
