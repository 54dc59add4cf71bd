import pytest

from esim_jax.data.datasets.synthetic import synthetic_split


@pytest.mark.parametrize("side", ["sentence1", "sentence2"])
def test_one_synthetic_sentence_does_not_give_the_label_away(side):
    votes = {}
    for row in synthetic_split("train"):
        votes.setdefault(row[side], []).append(row["gold_label"])
    known = [
        row for split in ("dev", "test") for row in synthetic_split(split) if row[side] in votes
    ]
    right = [max(votes[r[side]], key=votes[r[side]].count) == r["gold_label"] for r in known]
    assert len(known) > 500
    assert sum(right) / len(right) < 0.4
