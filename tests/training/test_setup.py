import jax
import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax.config_loading import freeze
from esim_jax.storage.weights import read_model
from tests.helpers import (
    FAULTS,
    final_state,
    prepare,
    probabilities,
)


@pytest.mark.parametrize("names", ["012", "enc"])
def test_fine_tuning_knows_the_labels_that_eval_does(names, tmp_path):
    frame = pandas.read_csv(FAULTS / "numbered.csv")
    frame.assign(label=[names[y] for y in frame["label"]]).to_csv(tmp_path / "a.csv", index=False)
    _, spec, params = prepare(freeze("custom", {"data.train": tmp_path / "a.csv"}))
    kernel = params["output"]["kernel"][:, [spec.labels.index(name) for name in names]]
    np.testing.assert_array_equal(kernel, esim_jax.load().params["output"]["kernel"])


def test_a_trained_model_reads_the_vector_files_own_rows_and_saves_none(untrained, files, workdir):
    lines = [line.split() for line in (files / "vectors.txt").read_text().splitlines()]
    words, rows = [line[0] for line in lines], np.float32([line[1:] for line in lines])
    inputs = esim_jax.load_encoder(workdir).encode([(word, "a") for word in words])
    expected = rows / rows.std(axis=1, keepdims=True)
    np.testing.assert_allclose(inputs["premise_vectors"][:, 0], expected, atol=1e-5)
    trained = read_model(workdir)[1]["embedding"]
    assert (trained != untrained[1]["embedding"]).any()
    assert len(rows) != len(trained)
    assert all(len(rows) not in np.shape(x) for x in jax.tree.leaves(final_state(workdir)[0]))


def test_a_word_found_only_in_the_vector_file_keeps_its_meaning(workdir, paper_workdir):
    pairs = [
        (f"A {word} is running.", "The man is calm.") for word in ("zebra", "okapi", "qqq", "zzz")
    ]
    zebra, okapi, unknown, other = probabilities(esim_jax.load(workdir).predict(pairs))
    np.testing.assert_allclose(unknown, other, atol=1e-6)
    assert min(abs(zebra - okapi).max(), abs(zebra - unknown).max()) > 1e-4
    assert np.ptp(probabilities(esim_jax.load(paper_workdir).predict(pairs)), axis=0).max() < 1e-6


def test_fine_tuning_keeps_what_was_learnt_and_adds_words_and_labels(esim, workdir, tmp_path):
    rows = [
        f"A quokka {i} hops.\tThe man is calm.\t{('neutral', 'odd')[i % 2]}\n" for i in range(20)
    ]
    (tmp_path / "new.tsv").write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    command = ["train", "--config=custom", "--workdir", tmp_path / "run"]
    command += [
        f"--config.data.train={tmp_path / 'new.tsv'}",
        f"--config.train.init_from={workdir}",
    ]
    command += ["--config.train.learning_rate=1e-9", "--config.train.epochs=1"]
    esim(*command)
    (old, before), (new, after) = read_model(workdir), read_model(tmp_path / "run")
    assert new.labels == ("neutral", "odd")
    assert new.vocabulary.words == [*old.vocabulary.words, "quokka", "hops"]
    assert new.vocabulary.frozen.index == old.vocabulary.frozen.index
    np.testing.assert_allclose(after["embedding"][:-2], before["embedding"], atol=1e-6)
    np.testing.assert_allclose(after["enhance"]["kernel"], before["enhance"]["kernel"], atol=1e-6)
    np.testing.assert_allclose(
        after["output"]["kernel"][:, 0], before["output"]["kernel"][:, 1], atol=1e-6
    )
    assert "finished" in esim(*command).err
