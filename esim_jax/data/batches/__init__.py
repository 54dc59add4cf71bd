"""Which pairs share a batch, and the arrays that carry them to the devices."""
