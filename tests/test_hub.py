from pathlib import Path

import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.hub import parse
from tests.helpers import PAIRS


@pytest.fixture
def published(hub, match_workdir, tmp_path):
    esim_jax.load(match_workdir).export(tmp_path / "model")
    (tmp_path / "model" / "README.md").write_text("The credits.")
    hub.models["me/matcher"] = tmp_path / "model"
    return tmp_path / "model"


@pytest.mark.parametrize(
    ("name", "revision"),
    [
        ("hf://models/o/n", None),
        ("hf://o/n/", None),
        ("hf://o/n@refs%2Fpr%2F1", "refs/pr/1"),
        ("hf://o/n@feature/x", "feature/x"),
    ],
)
def test_every_way_to_write_a_name(name, revision):
    assert parse(name) == ("o/n", revision)


def test_an_export_keeps_the_hubs_card(esim, published, tmp_path):
    esim("export", "--model=hf://me/matcher", "--output", tmp_path / "copy")
    assert (tmp_path / "copy" / "README.md").read_text() == "The credits."


def test_a_damaged_file_in_the_hubs_cache_is_named(published, tmp_path):
    esim_jax.load("hf://me/matcher")
    next((tmp_path / "hub-cache").rglob("weights.safetensors")).write_bytes(b"cut")
    with pytest.raises(EsimError, match=r"hub-cache.*weights.*delete a downloaded copy"):
        esim_jax.load("hf://me/matcher")


@pytest.mark.parametrize(
    ("name", "cause"), [("me/GatedRepo", "is gated"), ("me/RevisionNotFound@x", "no branch")]
)
def test_a_refusal_names_its_cause(hub, name, cause):
    with pytest.raises(EsimError, match=cause):
        esim_jax.load(f"hf://{name}")


def test_a_model_loads_from_the_hub_with_no_code(esim, hub, match_workdir, tmp_path):
    esim("export", "--model", match_workdir, "--output", tmp_path / "model")
    (tmp_path / "model" / "modeling.py").write_text("raise SystemExit")
    assert (tmp_path / "model" / "README.md").read_text().startswith("---\nlibrary_name: esim-jax")
    hub.models["me/matcher"] = tmp_path / "model"
    assert esim_jax.load("hf://me/matcher").predict(PAIRS) == esim_jax.load(match_workdir).predict(
        PAIRS
    )
    assert {Path(path).suffix for path in hub.requests} == {
        ".json",
        ".md",
        ".safetensors",
        ".hashes",
    }
    assert (
        "cannot get manifest.json"
        in esim("predict", "--model=hf://me/other", "a", "b", status=2).err
    )
