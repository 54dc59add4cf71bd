import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esim_jax
from esim_jax import EsimError
from tests.helpers import PAIRS, assert_same_run, metrics
from tests.samples import CONFIG_FILE


class Neighbours(esim_jax.ESIM):
    def embed(self, pairs):
        x = super().embed(pairs)
        before = jnp.pad(x[:, :, :-1], [(0, 0), (0, 0), (1, 0), (0, 0)])
        return x + before * self.param("mix", lambda _: jnp.ones(x.shape[-1]))


class Unchanged(esim_jax.ESIM):
    pass


@pytest.fixture(scope="module")
def run(fit_tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("subclass")
    fit_tiny(workdir=folder, network=Neighbours)
    return folder


def test_a_subclass_that_changes_nothing_trains_as_esim_does(fit_tiny, workdir, tmp_path):
    fit_tiny({"train.max_steps": 6}, workdir=tmp_path, network=Unchanged)
    found, expected = ([record["loss"] for record in metrics(x)[:6]] for x in (tmp_path, workdir))
    assert found == pytest.approx(expected, abs=1e-4)


def test_it_resumes_exactly(fit_tiny, run, tmp_path):
    for steps in 5, 0:
        fit_tiny({"train.max_steps": steps}, workdir=tmp_path, network=Neighbours)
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


def test_another_class_of_the_same_name_is_refused(fit_tiny, run):
    class Neighbours(esim_jax.ESIM):
        def embed(self, pairs):
            return super().embed(pairs) * self.param("mix", lambda _: jnp.ones(12))

    with pytest.raises(EsimError, match="another class named 'Neighbours'"):
        esim_jax.load(run, network=Neighbours)
    with pytest.raises(EsimError, match="another class named 'Neighbours'"):
        fit_tiny(workdir=run, network=Neighbours)


class Cooled(esim_jax.ESIM):
    temperature: float = 1.0
    sizes: tuple[int, ...] = ()
    is_used: bool = False

    def align(self, encoded, lengths):
        return super().align(encoded / self.temperature, lengths)


def test_settings_become_a_subclasss_fields_and_are_saved(fit_tiny, tmp_path):
    flags = {"network.temperature": "1e6", "network.sizes": "(1, 2)", "network.is_used": "true"}
    fit_tiny(flags | {"train.max_steps": 1}, workdir=tmp_path, network=Cooled)
    model = esim_jax.load(tmp_path, network=Cooled)
    module = model.module
    assert (module.temperature, module.sizes, module.is_used) == (1e6, (1, 2), True)
    np.testing.assert_allclose(model.explain("A man", "a b c d").premise_attention, 0.25, atol=1e-6)
    with pytest.raises(EsimError, match=r"network\.temperature was 1000000\.0 and is now 2\.0"):
        fit_tiny({"network.temperature": 2}, workdir=tmp_path, network=Cooled)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"network.heat": 1}, "its own fields are temperature, sizes, is_used"),
        ({"network.dropout": 0.1}, "no such field"),
        ({"network.temperature": "warm"}, "does not suit its field"),
        ({"network.temperature": print}, "cannot be saved"),
    ],
)
def test_a_setting_that_fits_no_field_is_refused(fit_tiny, setting, cause):
    with pytest.raises(EsimError, match=cause):
        fit_tiny(setting, network=Cooled)
