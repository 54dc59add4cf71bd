"""Research on ESIM without a fork."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import esim_jax
from benchmarks import paper_table
from esim_jax import EsimError
from esim_jax.cli.train import parse_overrides
from esim_jax.model.subclasses import are_alike
from esim_jax.storage.folder import read_spec
from esim_jax.training.own_optimizer import choose_optimizer
from tests.helpers import PAIRS, assert_same_run, final_state, metrics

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
    assert paper_table.difference(np.arange(400)[None] < 240, first) == "+10.0 (+7.0 to +13.0)"


def test_two_seeds_widen_the_interval_by_students_t():
    first = np.zeros((2, 1000), bool)
    found = paper_table.difference(np.arange(1000) < np.array([[100], [120]]), first)
    assert found == "+11.0 (-1.8 to +23.8)"  # 12.7 standard errors of 1, and a little for the pairs


def test_another_class_of_the_same_name_is_refused(fit, run):
    class Neighbours(esim_jax.ESIM):
        def embed(self, pairs):
            return super().embed(pairs) * self.param("mix", lambda _: jnp.ones(12))

    with pytest.raises(EsimError, match="another class named 'Neighbours'"):
        esim_jax.load(run, network=Neighbours)
    with pytest.raises(EsimError, match="another class named 'Neighbours'"):
        fit(workdir=run, network=Neighbours)


class Cooled(esim_jax.ESIM):
    temperature: float = 1.0
    sizes: tuple[int, ...] = ()
    is_used: bool = False

    def align(self, encoded, lengths):
        return super().align(encoded / self.temperature, lengths)


def test_settings_become_a_subclasss_fields_and_are_saved(fit, tmp_path):
    flags = {"network.temperature": "1e6", "network.sizes": "(1, 2)", "network.is_used": "true"}
    fit(flags | {"train.max_steps": 1}, workdir=tmp_path, network=Cooled)
    model = esim_jax.load(tmp_path, network=Cooled)
    module = model.module
    assert (module.temperature, module.sizes, module.is_used) == (1e6, (1, 2), True)
    np.testing.assert_allclose(model.explain("A man", "a b c d").premise_attention, 0.25, atol=1e-6)
    with pytest.raises(EsimError, match=r"network\.temperature was 1000000\.0 and is now 2\.0"):
        fit({"network.temperature": 2}, workdir=tmp_path, network=Cooled)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"network.heat": 1}, "its own fields are temperature, sizes, is_used"),
        ({"network.dropout": 0.1}, "no such field"),
        ({"network.temperature": "warm"}, "does not suit its field"),
        ({"network.temperature": print}, "cannot be saved"),
    ],
)
def test_a_setting_that_fits_no_field_is_refused(fit, setting, cause):
    with pytest.raises(EsimError, match=cause):
        fit(setting, network=Cooled)


def test_adam_as_ones_own_optimiser_trains_as_the_default_does(fit, workdir, tmp_path):
    fit({"train.max_steps": 6}, workdir=tmp_path, optimizer=optax.adam(1.0))
    found, expected = ([record["loss"] for record in metrics(x)[:6]] for x in (tmp_path, workdir))
    assert found == pytest.approx(expected, abs=1e-4)


def test_another_optimiser_trains_and_resumes(fit, workdir, tmp_path):
    def optimizer():
        labels = lambda params: {name: name == "output" for name in params}  # noqa: E731
        parts = {False: optax.sgd(1.0, momentum=0.9), True: optax.adamw(1.0)}
        return optax.multi_transform(parts, labels)

    given = optimizer()
    fit(workdir=tmp_path / "whole", optimizer=given)
    fit({"train.max_steps": 5}, workdir=tmp_path / "stopped", optimizer=given)
    fit(workdir=tmp_path / "stopped", optimizer=optimizer())
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")
    assert "trace" in str(jax.tree.structure(final_state(tmp_path / "whole")[0]["optimizer"]))
    assert metrics(tmp_path / "whole")[-1]["loss"] != metrics(workdir)[-1]["loss"]
    for other in None, optax.sgd(1.0):
        with pytest.raises(EsimError, match="another optimiser"):
            fit(workdir=tmp_path / "whole", optimizer=other)


@pytest.mark.parametrize(
    "other",
    [
        optax.adamw(1.0, weight_decay=1e-4),
        optax.adam(1.0, b1=0.85),
        optax.adam(optax.piecewise_constant_schedule(1.0, {5000: 0.1})),
    ],
    ids=["decay", "momentum", "schedule"],
)
def test_optimisers_of_one_shape_are_told_apart(workdir, other):
    spec, params = read_spec(workdir), {"embedding": np.ones((4, 3))}
    prints = [
        choose_optimizer(spec, x, params)[1] for x in (optax.adam(1.0), optax.adam(1.0), other)
    ]
    assert [are_alike(prints[0], own) for own in prints[1:]] == [True, False]


def test_what_is_no_optimiser_is_refused(fit):
    with pytest.raises(EsimError, match="at a learning rate of 1"):
        fit(optimizer="adam")
