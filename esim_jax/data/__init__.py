"""Text in, arrays out: readers, tokens, vocabulary, vectors and batches. NumPy, no JAX."""
