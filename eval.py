"""The same as `esim eval`."""

import sys

from esim_jax.cli.main import run_and_exit

if __name__ == "__main__":
    run_and_exit(["eval", *sys.argv[1:]])
