import shutil

import numpy as np
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.config import VectorsConfig
from esim_jax.config_loading import freeze
from esim_jax.storage.folder import SHIPPED_FOLDER, read_spec
from esim_jax.tables.pairs import load_pairs
from esim_jax.text import pretrained
from tests.helpers import (
    COMMIT,
    FAULTS,
    prepare,
)
from tests.samples import start_for


def test_a_hub_table_is_pinned_centred_and_narrowed(hub, files):
    hub.models["me/tiny"] = files / "hub"
    path = pretrained.pinned("hf://me/tiny")
    assert path == f"hf://me/tiny@{COMMIT}"
    vectors, subwords = pretrained.load_model_table(VectorsConfig(path=path, width=5))
    rows = vectors.take(np.arange(len(vectors)))
    assert (rows.shape[1], abs(rows.mean()) < 0.1) == (5, True)
    expected = ["man", "'", "s", "chef", "[UNK]", "s", "##e", "##p", "[UNK]", "他", "[UNK]"]
    assert subwords("MAN’s ｃhef [SEP] 他\ud83d") == expected


def test_the_language_chooses_the_table_and_no_network_gets_advice(
    esim, files, tmp_path, monkeypatch
):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "none"))
    data = f"--config.data.train={files / 'matches.tsv'}"
    own_network = "--config.model.hidden_size=8"
    said = esim(
        "train", "--config=match", data, own_network, "--workdir", tmp_path / "run", status=2
    ).err
    assert all(part in said for part in (pretrained.ENGLISH, "vectors.path=DIR", "go without"))
    with pytest.raises(EsimError, match="bert-base-chinese"):
        pretrained.table_for(["用QQ怎么还款how"], english=str(files / "hub"))


def test_a_run_from_the_hub_resumes_and_predicts_without_it(esim, hub, small, files, tmp_path):
    hub.models["me/tiny"] = shutil.copytree(files / "hub", tmp_path / "source")
    command = *small, "--config=match", f"--config.data.train={files / 'matches.tsv'}"
    command += "--config.vectors.path=hf://me/tiny", "--workdir", tmp_path / "run"
    esim(*command, "--config.train.max_steps=1")
    shutil.rmtree(tmp_path / "hub-cache")
    hub.requests.clear()
    assert "resuming" in esim(*command, "--config.train.max_steps=2").err
    assert read_spec(tmp_path / "run").config.vectors.path.endswith(COMMIT)
    assert esim_jax.load(tmp_path / "run").explain("man 🙂", "a").unknown == {"[UNK]"}
    assert hub.requests == []


def test_the_start_is_the_one_that_spells_the_text(hub, files, tmp_path, monkeypatch):
    def sentences(name):
        return [text for pair in load_pairs(FAULTS / name) for text in pair.texts]

    chinese = start_for("cased wordpiece").spelling(sentences("capitals.csv"))
    (tmp_path / "tokenizer.json").write_bytes(chinese.content)
    hub.models["google-bert/bert-base-chinese"] = tmp_path
    expected = dict.fromkeys(
        ["script.csv", "japanese.csv", "marks.csv", "latin.csv"], pretrained.MULTILINGUAL
    )
    expected |= {"capitals.csv": pretrained.CHINESE, "emoji.csv": pretrained.ENGLISH}
    assert {
        name: pretrained.table_for(sentences(name), str(SHIPPED_FOLDER)) for name in expected
    } == expected


def test_custom_on_other_languages_downloads_nothing():
    _, spec, _ = prepare(freeze("custom", {"data.train": FAULTS / "latin.csv"}))
    assert (spec.config.train.init_from, spec.config.vectors.path) == ("", "")
