"""Log lines and exit codes, as the `esim` command has them."""

import argparse
import logging
import sys
from collections.abc import Callable

from esim_jax.errors import EsimError


def run_script(work: Callable[[argparse.Namespace], None], flags: argparse.Namespace) -> int:
    logger, handler = logging.getLogger("esim_jax"), logging.StreamHandler()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        work(flags)
    except (EsimError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("interrupted; run the same command again", file=sys.stderr)
        return 130
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
    return 0
