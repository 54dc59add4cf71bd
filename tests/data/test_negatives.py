import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from esim_jax.data.negatives import Negatives
from esim_jax.data.pairs import Pair
from esim_jax.storage.folder import read_spec
from tests.helpers import (
    assert_same_run,
    metrics,
    tokenised,
)


def test_resuming_draws_the_same_negatives(esim, small, files, match_workdir, tmp_path):
    command = *small, "--config=match", f"--config.data.train={files / 'matches.tsv'}"
    for steps in 40, 0:
        said = esim(*command, "--workdir", tmp_path, f"--config.train.max_steps={steps}").err
    assert "resuming" in said
    assert_same_run(tmp_path, match_workdir)


def test_matches_alone_are_trained_on_and_scored(esim, matches_alone_workdir):
    report = esim("eval", "--model", matches_alone_workdir, "--json").json
    assert (list(report["labels"]), report["queries"]) == (
        ["0", "1"],
        len(read_spec(matches_alone_workdir).dev_rows),
    )
    assert report["examples"] > report["queries"] * 40
    assert not (matches_alone_workdir / "entries.json").exists()
    assert report["map"] == pytest.approx(metrics(matches_alone_workdir)[-1]["dev_map"])


@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7), st.booleans()), min_size=1),
    st.integers(0, 9),
)
def test_a_negative_is_never_a_known_match(rows, seed):
    pairs = [Pair("x", "y", "0"), *(Pair(f"s{a}", f"s{b}", str(int(y))) for a, b, y in rows)]
    negatives = Negatives(tokenised(pairs), 1, 2)
    corpus, known = (
        negatives.corpus(negatives.draw(seed, 0)),
        {frozenset(p[:2]) for p in pairs if p.label == "1"},
    )
    made = [{corpus.words[w] for w in row} for row in corpus.tokens[corpus.starts[len(pairs) :]]]
    assert len(made) == 2 * sum(y for *_, y in rows)
    assert all(len(pair) == 2 and pair not in known for pair in made)
    assert not corpus.labels[len(pairs) :].any()
    np.testing.assert_array_equal(corpus.starts, negatives.corpus(negatives.draw(seed, 0)).starts)


def test_each_epoch_has_other_negatives():
    pairs = [Pair(f"q{i}", f"a{i}", "1") for i in range(30)]
    negatives = Negatives(tokenised(pairs), 0, 1)
    assert (negatives.draw(0, 0) != negatives.draw(0, 1)).any()


def test_a_run_that_is_stopped_inside_an_epoch_draws_the_same_non_matches(
    esim, small, files, ranker_workdir, tmp_path
):
    command = *small, "--config=rank", f"--config.data.train={files / 'matches.tsv'}"
    for steps in 50, 0:
        esim(*command, "--workdir", tmp_path, f"--config.train.max_steps={steps}")
    assert_same_run(tmp_path, ranker_workdir)


def test_hard_non_matches_are_near_and_never_matches():
    corpus = tokenised([Pair(f"q{i}", f"a{i}", "1") for i in range(40)])
    negatives = Negatives(corpus, 0, 2)
    angles = np.arange(40) * 2 * np.pi / 40
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    drawn = negatives.draw(0, 0, (circle[negatives.queries], circle[negatives.donors]))
    cosines = np.cos(angles[drawn] - angles[negatives.queries.repeat(2)])
    assert cosines.mean() > 0.8
    assert cosines.max() < 1
