"""The same as `esim train`."""

import sys

from esim_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
