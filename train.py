"""The same as `esim train`."""

import sys

from esim_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit(["train", *sys.argv[1:]])
