import pytest

from esim_jax import EsimError
from esim_jax.config_loading import freeze
from tests.helpers import FAULTS, ROOT, loaded, prepare


def test_a_teacher_that_is_always_wrong_is_refused(esim, workdir, tmp_path):
    esim("eval", "--model", workdir, "--mistakes", tmp_path / "wrong.jsonl")
    dev = ROOT / "tests/faults/nli.csv"
    with pytest.raises(EsimError, match="agree with only 0 of"):
        loaded(freeze("custom", {"data.train": tmp_path / "wrong.jsonl", "data.dev": dev}))


def test_a_label_that_plainly_means_the_reverse_is_refused():
    settings = {"data.train": FAULTS / "inverted.csv"}
    with pytest.raises(EsimError, match=r"data\.positive_label=0"):
        loaded(freeze("match", settings))
    assert prepare(freeze("match", settings | {"data.positive_label": "0"}))[1].positive == 0


@pytest.mark.parametrize("setting", [{"train.temperature": 3}, {"train.class_weights": "balanced"}])
def test_grades_refuse_the_settings_of_classes(setting):
    with pytest.raises(EsimError, match=f"{min(setting)} is for classes"):
        loaded(freeze("similarity", {"data.train": FAULTS / "graded.csv"} | setting))
