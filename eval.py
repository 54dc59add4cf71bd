"""The same as `esim eval`."""

import sys

from esim_jax.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
