import io
import json
import sys

import pytest

from tests.helpers import PAIRS


def test_one_pair(esim, workdir, model):
    (expected,) = model.predict(PAIRS[:1])
    assert esim("predict", "--model", workdir, *PAIRS[0]).out.startswith(expected.prediction + "\n")
    assert (
        esim("predict", "--model", workdir, *PAIRS[0], "--json").json["probabilities"]
        == expected.probabilities
    )
    assert "a premise and a hypothesis" in esim("predict", "--model", workdir, "one", status=2).err


def test_every_row_is_predicted_in_order_with_its_columns(esim, workdir, monkeypatch):
    texts = ["", "?!", "🙂", "qqq zzz", "man " * 600, "\ud83d"]
    rows = [{"id": [i], "premise": t, "hypothesis": t, "label": " -"} for i, t in enumerate(texts)]
    data = "\n".join(map(json.dumps, rows)).encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    result = esim("predict", "--model", workdir)
    assert [{key: row[key] for key in rows[0]} for row in result.rows] == rows
    assert [sum(row["probabilities"].values()) for row in result.rows] == pytest.approx([1] * 6)
    assert [i for i, row in enumerate(result.rows) if row.get("truncated")] == [4]
    assert "1 pairs have a sentence truncated to 500" in result.err


def test_unknown_text_gets_a_warning(esim, workdir):
    assert "not know 100% of the tokens" in esim("predict", "--model", workdir, "他在跑", "她").err
    assert "warning" not in esim("predict", "--model", workdir, *PAIRS[0]).err
