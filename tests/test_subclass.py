"""Research on ESIM without a fork."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esim_jax
from benchmarks import paper_table
from esim_jax import EsimError
from esim_jax.cli.train import parse_overrides
from tests.helpers import PAIRS, metrics
from tests.test_resume import assert_same_run

CONFIG_FILE = """
import esim_jax

class Network(esim_jax.ESIM):
    def pool(self, x, lengths):
        return super().pool(x, lengths) * self.param("gain", lambda _: 1.0)

def get_config():
    return esim_jax.load_config("demo")
"""


class Neighbours(esim_jax.ESIM):
    def embed(self, pairs):
        x = super().embed(pairs)
        before = jnp.pad(x[:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)])
        return x + before * self.param("mix", lambda _: jnp.ones(x.shape[-1]))


class Unchanged(esim_jax.ESIM):
    pass


@pytest.fixture(scope="module")
def fit(tiny, files):
    settings = parse_overrides(tiny[2:])
    return lambda more=(), **named: esim_jax.fit(
        files / "train.tsv", "demo", settings | dict(more), **named
    )


@pytest.fixture(scope="module")
def run(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("subclass")
    fit(workdir=folder, network=Neighbours)
    return folder


def test_a_subclass_that_changes_nothing_trains_as_esim_does(fit, workdir, tmp_path):
    fit({"train.max_steps": 6}, workdir=tmp_path, network=Unchanged)
    found, expected = ([record["loss"] for record in metrics(x)[:6]] for x in (tmp_path, workdir))
    assert found == pytest.approx(expected, abs=1e-4)


def test_it_resumes_exactly(fit, run, tmp_path):
    for steps in 5, 0:
        fit({"train.max_steps": steps}, workdir=tmp_path, network=Neighbours)
    assert_same_run(tmp_path, run)


def test_no_shortcut_assumes_that_a_word_is_always_embedded_alike(run):
    model = esim_jax.load(run, network=Neighbours)
    inputs = esim_jax.load_encoder(run).encode(PAIRS)
    expected = jax.nn.softmax(model.module.apply({"params": model.params}, **inputs).logits)
    np.testing.assert_allclose(model.predict_proba(PAIRS * 200)[:3], expected, atol=1e-5)
    assert (model.params["mix"] != 1).all()  # the features of the frozen vectors too


def test_a_folder_needs_its_class_and_has_no_graph(run, tmp_path):
    model = esim_jax.load(run, network=Neighbours)
    model.export(tmp_path / "model")
    for network in None, Unchanged:
        with pytest.raises(EsimError, match=r"'Neighbours'.*network="):
            esim_jax.load(tmp_path / "model", network=network)
    assert pickle.loads(pickle.dumps(model)).predict(PAIRS) == model.predict(PAIRS)
    with pytest.raises(EsimError, match="cannot follow the subclass"):
        model.export(tmp_path / "graph", "onnx")


def test_the_commands_take_the_class_from_a_config_file(esim, tiny, tmp_path):
    (tmp_path / "mine.py").write_text(CONFIG_FILE)
    run = tmp_path / "run"
    esim(*tiny, "--config", tmp_path / "mine.py", "--workdir", run, "--config.train.max_steps=2")
    assert "--network" in esim("eval", "--model", run, status=2).err
    report = esim("eval", "--model", run, "--network", tmp_path / "mine.py", "--json").json
    assert report["loss"] == pytest.approx(metrics(run)[-1]["dev_loss"], abs=1e-5)


def test_the_paper_table_has_chosen_rows_and_checks_its_data_first(tiny, files, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(CONFIG_FILE)
    flags = [*tiny[2:], "--config.train.max_steps=1", "--seeds=0", f"--workdir={tmp_path / 'runs'}"]
    rows = ["--rows", "esim", str(tmp_path / "mine.py")]
    with pytest.raises(SystemExit):
        paper_table.main([*flags, *rows])
    assert "no split 'test'" in capsys.readouterr().err
    assert not (tmp_path / "runs").exists()
    paper_table.main([*flags, f"--config.data.test={files / 'dev.tsv'}", *rows])
    first, second = (line.split("|") for line in capsys.readouterr().out.splitlines()[2:])
    assert float(second[3].split()[0]) == pytest.approx(
        float(second[2]) - float(first[2]), abs=0.11
    )


def test_a_paired_difference_and_its_interval():
    first = np.arange(400)[None] < 200
    assert paper_table.difference(np.arange(400)[None] < 240, first) == "+10.0 (+7.1 to +12.9)"
