import itertools
import random
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest

import esim_jax
from esim_jax.api.model import predict_blocks
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.inference.scorer import scoring_step, vectors_step
from tests.helpers import FILLERS, PAIRS, probabilities


def test_neighbours_and_buckets_do_not_change_a_prediction(model):
    alone = np.vstack([probabilities(model.predict([pair])) for pair in PAIRS])
    crowd = [("man " * 50, "A chef."), *PAIRS * 70]
    np.testing.assert_allclose(
        probabilities(model.predict(crowd))[1:], np.tile(alone, (70, 1)), atol=1e-5
    )
    assert model.predict([]) == []


def test_threads_get_their_own_answers(model):
    jobs = [PAIRS[i:] + PAIRS[:i] for i in range(3)] * 8
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(model.predict, jobs)) == [model.predict(job) for job in jobs]


def test_varied_lengths_do_not_keep_compiling(model):
    rng, member = random.Random(0), model._scorers[0]
    step = scoring_step(member.network, member.mesh, False)
    before = step._cache_size()
    for _ in range(40):
        count = rng.choice([1, rng.randrange(300)])
        model.predict([("a " * rng.randrange(25), "b " * rng.randrange(25)) for _ in range(count)])
    assert step._cache_size() - before <= 3


def test_a_stream_is_read_a_block_at_a_time(model, monkeypatch):
    monkeypatch.setattr("esim_jax.data.pairs.MAX_BLOCK_PAIRS", 5)
    counter = itertools.count()
    blocks = predict_blocks(model, in_blocks(Pair(f"man {i}", "chef") for i in counter))
    assert [len(next(blocks)) for _ in range(2)] == [5, 5]
    assert next(counter) == 10


def test_after_a_warm_up_nothing_compiles(match_workdir):
    model, compiled = esim_jax.load(match_workdir), []
    model.warm_up(max_tokens=24)

    def note(event, *_, **__):
        compiled.extend([event] * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(note)
    for count in 1, 2, 30, 500:
        model.predict(PAIRS[:1] * count)
        model.rank("A man", [f"man {'a ' * (i % 20)}" for i in range(count)])
    model.explain(*PAIRS[0])
    assert compiled == []
    jax.jit(lambda: 1)()
    jax.monitoring.unregister_event_duration_listener(note)
    assert compiled


def test_after_one_query_no_other_compiles(ranker):
    rng = random.Random(0)
    vocabulary = [f"w{i}" for i in range(3000)] + FILLERS
    texts = [" ".join(rng.choices(vocabulary, k=rng.choice([1, 2, 8, 30]))) for _ in range(1100)]
    ranker.rank("A man", ["A chef."])
    scorer = ranker._scorers[0]
    steps = [step(scorer.network, scorer.mesh) for step in (scoring_step, vectors_step)]
    compiled = [step._cache_size() for step in steps]
    for query, count in ("a", 2), ("the calm chef " * 9, 40), ("A man", 300), ("man " * 70, 1100):
        ranked = ranker.rank(query, texts[:count], top_k=3)
    assert [step._cache_size() for step in steps] == compiled
    expected = ranker.score([(query, item.text) for item in ranked])
    assert [item.score for item in ranked] == pytest.approx(expected, abs=1e-5)
