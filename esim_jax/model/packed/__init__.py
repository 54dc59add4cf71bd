"""How the speed is won. Everything here has a plain twin one level up, or in the tests."""
