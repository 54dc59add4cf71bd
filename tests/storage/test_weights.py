import json

import pytest

from tests.helpers import (
    run_python,
)


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden_size": 9}, "is damaged"),
        ({"encoder": "feedforward"}, "is damaged"),
        ({"encoder": "gru"}, "a kind that this release does not have"),
        ({"depth": 2}, "a kind that this release does not have"),
    ],
)
def test_a_config_that_does_not_fit_the_weights(esim, copy, change, cause):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"model": config["model"] | change}))
    assert cause in esim("predict", "--model", copy, "a", "b", status=2).err


def test_loading_adds_no_log_handler_and_needs_no_cache(workdir):
    code = """
import logging, os, sys, esim_jax
from esim_jax.cli.main import main
os.environ["ESIM_CACHE_DIR"] = "/dev/null/cache"
esim_jax.load(sys.argv[1])
print(logging.root.handlers)
sys.exit(main(["predict", "--model", sys.argv[1], "a", "b"]))
"""
    assert run_python(code, workdir).startswith("[]\n")
