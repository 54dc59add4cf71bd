import itertools
import json

import pytest

from tests.recipes.conftest import GIVEN

pytest.importorskip("ctranslate2")
pytest.importorskip("transformers")

from recipes.shipped_model import new_pairs, writer


@pytest.fixture
def tune(t5, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "_LEARNING_RATE", 0.02)
    monkeypatch.setattr(writer, "_SAVE_STEPS", 40)
    monkeypatch.setattr(writer, "_TOP_K", 6)

    def run(name):
        writer.tune(t5, GIVEN * 170, tmp_path / name)
        return writer.Writer(tmp_path / name)

    return run


def test_hypotheses_follow_their_premise(tune):
    (of_dogs,) = tune("writer").write(["the dog"], 40, 0)
    assert sum(text.startswith("dog ") for text in of_dogs) > 20  # by chance, 8 of the 40


def test_stopped_tuning_resumes_to_the_same_writer(tune, monkeypatch):
    whole = tune("whole").write(["the dog"], 40, 0)
    loss, steps = writer._loss, itertools.count(1)

    def stopping(*arguments):
        if next(steps) == 50:
            raise KeyboardInterrupt
        return loss(*arguments)

    monkeypatch.setattr(writer, "_loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        tune("stopped")
    assert tune("stopped").write(["the dog"], 40, 0) == whole
    assert next(steps) - 1 == 50 + 96 - 40  # 96 batches, of which 40 were saved


def test_a_shard_is_written_once(tmp_path):
    class Echo:
        def write(self, premises, each, seed):
            return [[f"{premise} {seed}"] for premise in premises]

    first = list(itertools.islice(new_pairs.written(Echo(), GIVEN, tmp_path), 12))
    assert [pair.hypothesis for pair in first] == [
        f"{pair.premise} {row // 6}" for row, pair in enumerate(first)
    ]
    assert len(json.loads((tmp_path / "1.json").read_text())) == 6
    assert list(itertools.islice(new_pairs.written(None, GIVEN, tmp_path), 12)) == first
