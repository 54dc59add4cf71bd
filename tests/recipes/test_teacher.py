import numpy as np
import pytest

from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.teacher.models import open_teacher
from tests.recipes.conftest import GIVEN
from tests.reference import softmax

pytest.importorskip("transformers")

from recipes.shipped_model import teacher

# The long pair has distances past the last position.
PAIRS = [Pair("the cat runs " * 9, "dog sits", "neutral"), *GIVEN, Pair("owl", "hen")]


def taught(deberta, folder, pairs):
    pairs_with_answers = teacher.Teacher(deberta, folder).teach(pairs)
    assert [pair[:3] for pair in pairs_with_answers] == [pair[:3] for pair in pairs]
    assert list(pairs_with_answers[0].teacher) == ["contradiction", "entailment", "neutral"]
    return np.array([list(pair.teacher.values()) for pair in pairs_with_answers])


@pytest.mark.parametrize("pairs", [PAIRS, PAIRS[1:]], ids=["long", "short"])
def test_the_skipped_work_changes_no_answer(pairs, deberta, tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "_quantize", lambda encoder: None)
    expected = softmax(open_teacher(deberta).logits(pairs))
    np.testing.assert_allclose(taught(deberta, tmp_path, pairs), expected, atol=1e-5)


def test_eight_bits_change_the_answers_a_little(deberta, tmp_path):
    errors = taught(deberta, tmp_path, PAIRS) - softmax(open_teacher(deberta).logits(PAIRS))
    assert 1e-4 < np.abs(errors).mean() < 0.02


def test_another_kind_of_teacher_is_refused(t5, tmp_path):
    with pytest.raises(EsimError, match="must be a DeBERTa"):
        teacher.Teacher(t5, tmp_path)


def test_a_damaged_config_is_named(tmp_path):
    (tmp_path / "config.json").write_text("{")
    with pytest.raises(EsimError, match=r"cannot read .*config\.json"):
        teacher.Teacher(str(tmp_path), tmp_path)
