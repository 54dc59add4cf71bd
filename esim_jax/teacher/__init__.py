"""Run a teacher over pairs, and keep its answers."""
