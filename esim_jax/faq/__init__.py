"""The FAQ router: kernel ridge regression over example questions. It needs no JAX."""
