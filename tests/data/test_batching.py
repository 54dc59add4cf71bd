import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.generated import write_pairs
from esim_jax.batch import RESERVED
from esim_jax.config import Config, ReadOptions
from esim_jax.config_loading import freeze
from esim_jax.data import batching
from esim_jax.data.batching import Batcher
from esim_jax.data.negatives import Negatives
from esim_jax.data.packing import place
from esim_jax.data.pairs import Pair
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.tokenizers import Words
from esim_jax.text.vocabulary import Vocabulary
from tests.helpers import (
    FAULTS,
    one_batch,
    prepare,
    tokenised,
)

NO_WORDS = Vocabulary([], None, Words())
length = st.integers(1, 30) | st.integers(1, 520)
corpora = st.lists(st.tuples(length, length), min_size=1, max_size=40).map(
    lambda lengths: tokenised(
        [Pair(f"p{i} " * a, f"h{i} " * b) for i, (a, b) in enumerate(lengths)], Config()
    )
)


@given(corpora, st.sampled_from([4, 8, 12]), st.sampled_from([1, 2, 4]), st.booleans())
def test_an_epoch_has_every_pair_once_with_its_own_tokens(corpus, size, devices, markers):
    batcher, seen = Batcher(corpus, Vocabulary(corpus.words, None, Words()), bos_eos=markers), []
    plan = batcher.plan(size, seed=0, epoch=0)
    assert len(plan) == -(-len(corpus) // size)
    for planned in plan:
        batch, pairs = one_batch(batcher, planned, devices)
        np.testing.assert_array_equal(planned[batch.example_index], pairs)
        assert (batch.packing >= 0).sum() == batch.lengths.sum()
        for shard, row in np.argwhere(pairs >= 0):
            seen.append(pair := pairs[shard, row])
            ids = batch.lexicon.ids[shard][batch.words[shard, 1, row]]
            words = [corpus.words[i - RESERVED] for i in ids if i >= RESERVED]
            assert words == [f"h{pair}"] * corpus.lengths[pair, 1]
    assert sorted(seen) == list(range(len(corpus)))


@given(corpora, st.sampled_from([1, 3]))
def test_scoring_counts_every_pair_once(corpus, devices):
    batches = Batcher(corpus, NO_WORDS, bos_eos=True).scoring_batches(devices)
    seen = np.concatenate([pairs[pairs >= 0] for _, pairs in batches])
    assert sorted(seen) == list(range(len(corpus)))


@pytest.mark.parametrize(("repeats", "size"), [(1, 3072 // 3), (5, 3072 // 5)])
def test_scoring_has_one_size_of_lexicon_which_is_smaller_if_sentences_recur(repeats, size):
    premises = [" ".join(f"p{i}x{k}" for k in range(4)) + " a" * 8 for i in range(300)]
    pairs = [Pair(premises[i // repeats], f"h{i}" + " a" * 10) for i in range(300)]
    batcher = Batcher(tokenised(pairs), NO_WORDS, bos_eos=False)
    assert {batch.lexicon.ids.shape[1] for batch, _ in batcher.scoring_batches(1)} == {size}


def test_snli_lengths_get_few_shapes_little_padding_and_a_new_order_each_epoch(tmp_path):
    pairs = load_pairs(str(write_pairs(tmp_path / "pairs.tsv", 12_000)), ReadOptions())
    batcher = Batcher(tokenised(pairs), NO_WORDS, bos_eos=False)
    plan = batcher.plan(32, seed=0, epoch=0)
    grids = [one_batch(batcher, planned, 1)[0].packing for planned in plan]
    assert len({grid.shape for grid in grids}) <= 6
    assert sum((grid < 0).sum() for grid in grids) / sum(grid.size for grid in grids) < 0.08
    np.testing.assert_array_equal(plan, batcher.plan(32, seed=0, epoch=0))
    for other in batcher.plan(32, seed=0, epoch=1), batcher.plan(32, seed=1, epoch=0):
        assert not {frozenset(batch) for batch in plan} & {frozenset(batch) for batch in other}


def test_a_host_packs_only_its_own_shards(monkeypatch):
    corpus = tokenised([Pair("a " * (i % 9 + 1), f"b{i}") for i in range(32)])
    batcher, packed = Batcher(corpus, Vocabulary(corpus.words, None, Words()), bos_eos=False), []
    whole, _ = one_batch(batcher, np.arange(32), 8)
    monkeypatch.setattr(batching, "place", lambda *given: packed.append(1) or place(*given))
    layout = batcher.shard(np.arange(32), 8, [2, 3])
    own = batcher.training_batch(layout._replace(rows=whole.packing.shape[-1]))
    assert len(packed) == 2
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b[2:4]), own, whole)


@pytest.mark.parametrize("file", ["toy.csv", "pairs.csv"])
def test_a_task_trains_on_one_shape(file):
    corpora, spec, _ = prepare(freeze("match", {"data.train": FAULTS / file}))
    negatives = Negatives(corpora["train"], 1, 2)
    corpus = negatives.corpus(negatives.draw(0, 0))
    batcher = spec.batcher(corpus, few_shapes=True)
    layouts = [batcher.shard(pairs, 1, [0]) for pairs in batcher.plan(32, 0, 0)]
    assert len({(layout.seq_len, layout.rows) for layout in layouts}) == 1
