import numpy as np
import pytest

from esim_jax import EsimError
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Pair
from esim_jax.inference.plots import draw_confusion
from esim_jax.text.tokenizers import normalize
from tests.helpers import (
    prepare,
)


@pytest.mark.usefixtures("in_faults")
@pytest.mark.parametrize(("most", "steps"), [(3, 24), (2000, 2048)])
def test_the_length_limit_is_a_setting(most, steps):
    _, spec, _ = prepare(
        freeze(
            "custom", {"data.train": "pairs.csv", "data.max_tokens": most, "train.init_from": ""}
        )
    )
    batch, _ = next(spec.batcher([Pair("a " * 3000, "b")]).scoring_batches(1))
    assert (batch.lengths.max(), batch.words.shape[-1]) == (most, steps)
    with pytest.raises(EsimError, match="from 1 to 2,000"):
        freeze(Config(), {"data.max_tokens": 2001})


def test_large_inputs_are_cut_down_first(tmp_path):
    assert len(normalize("a" + "\u0301" * 250_000 + "\u0316" * 250_000)) < 300
    assert Pair("a", "b", fields={"page": "x" * 1000}).size > 1000
    draw_confusion(list(map(str, range(400))), np.eye(400, dtype=int).tolist(), tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text().count('id="text_') < 400
