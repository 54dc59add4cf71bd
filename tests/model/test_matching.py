import jax

from esim_jax.data.pairs import Pair
from esim_jax.model.matching import exact_match
from esim_jax.model.packed.fast_path import token_inputs
from esim_jax.storage.folder import read_spec
from tests.helpers import (
    one_batch,
)


def test_exact_match_compares_text_not_ids(workdir, match_workdir):
    def flags(folder, *pair):
        batch, _ = one_batch(read_spec(folder).batcher([Pair(*pair)]), [0])
        pairs = token_inputs(jax.tree.map(lambda x: jax.numpy.array(x[0]), batch), train=True)
        return exact_match(pairs)[0, 0, : batch.lengths[0, 0, 0]].tolist()

    assert flags(workdir, "qqq zzz man chef", "xxx qqq man") == [1, 0, 1, 0]
    assert flags(match_workdir, "🙂 MAN chef", "🚲 man") == [0, 1, 0]
