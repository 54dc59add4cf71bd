"""Training: the jitted step, the loop around it, and its logs."""
