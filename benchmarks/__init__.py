"""Measurements of speed, scale and accuracy. Run them from the checkout with `python -m`."""
