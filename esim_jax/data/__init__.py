"""Turn data into pairs, and pairs into batches. This package uses NumPy, and never JAX."""
