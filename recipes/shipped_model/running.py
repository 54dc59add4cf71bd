"""Log lines and exit codes, as the `esim` command has them."""

import argparse
import sys
from collections.abc import Callable

from esim_jax.errors import EsimError
from esim_jax.logs import showing_logs


@showing_logs()
def run_script(work: Callable[[argparse.Namespace], None], flags: argparse.Namespace) -> int:
    try:
        work(flags)
    except (EsimError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted; run the same command again", file=sys.stderr)
        return 130
    return 0
