import numpy as np

import esim_jax
from tests.helpers import ODD, PAIRS, served
from tests.reference import softmax


def test_a_cross_encoder_goes_from_raw_text_to_the_same_probabilities(
    esim, match_workdir, tmp_path
):
    esim(
        "export", "--model", match_workdir, "--output", tmp_path, "--format=cross-encoder", "--int8"
    )
    pairs = PAIRS + ODD
    expected = esim_jax.load(tmp_path).predict_proba(pairs)[:, 1:]
    for found in served(tmp_path, pairs, "left"), np.vstack([served(tmp_path, [p]) for p in pairs]):
        np.testing.assert_allclose(1 / (1 + np.exp(-found)), expected, atol=1e-5)
    rounded = 1 / (1 + np.exp(-served(tmp_path, pairs, graph="model_quantized.onnx")))
    whole = esim_jax.load(match_workdir).predict_proba(pairs)[:, 1:]
    assert 0 < abs(expected - whole).max() < 0.05
    assert 0 < abs(rounded - whole).max() < 0.1


def test_an_export_in_int8_warns_of_nothing(match_workdir, tmp_path, caplog):
    esim_jax.load(match_workdir).export(tmp_path, "cross-encoder", int8=True)
    assert [record.message for record in caplog.records if record.levelname == "WARNING"] == []


def test_a_cross_encoder_with_markers_and_three_labels(frames, files, tiny_settings, tmp_path):
    more = {"vectors.path": files / "hub", "model.embedding": "single", "model.soft_match": True}
    more |= {"train.max_steps": 1, "data.max_tokens": 9}
    model = esim_jax.fit(frames[0], "demo", tiny_settings | more)
    model.export(tmp_path, format="cross-encoder")
    np.testing.assert_allclose(
        softmax(served(tmp_path, PAIRS + ODD)), model.predict_proba(PAIRS + ODD), atol=1e-5
    )


def test_a_cross_encoder_is_refused_where_it_would_not_be_exact(esim, workdir, tmp_path):
    command = "export", "--model", workdir, "--output", tmp_path / "x", "--format=cross-encoder"
    assert "use --format onnx" in esim(*command, status=2).err
    assert not list(tmp_path.iterdir())
