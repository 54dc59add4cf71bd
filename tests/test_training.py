import itertools
import json
import re
import time
import types

import jax
import numpy as np
import optax
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

import esim_jax
from esim_jax import devices
from esim_jax.cli.train import parse_overrides
from esim_jax.config import TrainConfig
from esim_jax.config_loading import freeze
from esim_jax.errors import EsimError
from esim_jax.inference.scorer import scoring_step
from esim_jax.model.network import build_network, run_network
from esim_jax.storage.weights import read_model
from esim_jax.training import loop
from esim_jax.training.loss import Targets
from esim_jax.training.optimizer import SparseAdam
from esim_jax.training.schedule import Schedule
from esim_jax.training.step import training_step
from esim_jax.training.validation import Validation
from tests.helpers import (
    PAIRS,
    ROOT,
    final_state,
    instead,
    metrics,
    one_batch,
    prepare,
    probabilities,
)


@pytest.fixture(scope="module")
def start(tiny):
    config = freeze(esim_jax.load_config("demo"), parse_overrides(tiny[2:]))
    corpora, spec, params = prepare(config)
    return spec, params, {split: spec.batcher(corpus) for split, corpus in corpora.items()}


def test_the_demo_is_learnt_through_the_python_interface(tmp_path):
    config = esim_jax.load_config("demo")
    config.train.epochs = 1
    esim_jax.train(config, tmp_path)
    assert metrics(tmp_path)[-1]["dev_accuracy"] > 0.9
    pair = "A calm girl in red is singing.", "The girl is in blue."
    assert esim_jax.load(tmp_path).predict([pair])[0].prediction == "contradiction"


def test_the_workdir_has_logs_a_config_and_a_curve(workdir):
    records = metrics(workdir)
    assert [record["step"] for record in records] == list(range(1, 25))
    assert [(r["step"], r["dev_examples"]) for r in records if "dev_accuracy" in r] == [
        (12, 37),
        (24, 37),
    ]
    assert json.loads((workdir / "config.json").read_text())["model"]["embedding_size"] == 6
    assert (workdir / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    (events,) = (workdir / "tensorboard").glob("*tfevents*")
    values = [v for event in LegacyEventFileLoader(str(events)).Load() for v in event.summary.value]
    losses = [value.simple_value for value in values if value.tag == "loss"]
    assert losses == pytest.approx([record["loss"] for record in records])


def test_steps_are_optax_adam_with_clipping_on_the_mean_loss(start):
    spec, params, splits = start
    network = build_network(spec.config.model, *spec.network_arguments)
    step = training_step(network, SparseAdam(0.01), devices.make_mesh())
    adam = optax.chain(optax.clip_by_global_norm(0.01), optax.adam(0.01))

    @jax.jit
    def plain(params, moments, index, batch, labels):
        def loss(params):
            key = jax.random.fold_in(jax.random.key(np.uint32(7)), index)
            logits = run_network(network, params, jax.tree.map(lambda x: x[0], batch), key).logits
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels[0])[:3].mean()

        updates, moments = adam.update(jax.grad(loss)(params), moments)
        return optax.apply_updates(params, updates), moments

    state, moments = SparseAdam(0.01).init(params), adam.init(params)
    for index in range(6):  # other pairs each time, so that rows sit out steps and come back
        batch, pairs = one_batch(splits["train"], [index % 4, 5, index % 4 + 6, -1])
        labels = splits["train"].corpus.labels[pairs]
        targets = Targets(labels, np.float32([[1, 1, 1, 0]]) / 3)
        numbers = np.uint32(7), np.uint32(index), np.float32(0.01)
        state, _ = step(jax.device_get(state), *numbers, batch, targets)
        params, moments = plain(params, moments, index, batch, labels)
    assert abs(state.table.values - params["embedding"]).max() > 1e-3  # some rows are behind
    jax.tree.map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
        SparseAdam(0.01).params(state),
        params,
    )


def test_a_trained_model_reads_the_vector_files_own_rows_and_saves_none(start, files, workdir):
    lines = [line.split() for line in (files / "vectors.txt").read_text().splitlines()]
    words, rows = [line[0] for line in lines], np.float32([line[1:] for line in lines])
    inputs = esim_jax.load_encoder(workdir).encode([(word, "a") for word in words])
    expected = rows / rows.std(axis=1, keepdims=True)
    np.testing.assert_allclose(inputs["premise_vectors"][:, 0], expected, atol=1e-5)
    trained = read_model(workdir)[1]["embedding"]
    assert (trained != start[1]["embedding"]).any()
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


def test_the_rate_halves_on_a_plateau_until_patience_ends():
    config, schedule, rates = TrainConfig(learning_rate=8, patience=2), Schedule(), []
    for score in 0.5, 0.5, 0.6, 0.4, 0.6:
        assert schedule.why_finished(config, 10) is None
        schedule.step += 10
        schedule.end_epoch(config, "accuracy", score, 0)
        rates.append(schedule.learning_rate(config, 10))
    assert (rates, schedule.best_step) == ([8, 4, 4, 2, 1], 30)
    assert "not improved" in schedule.why_finished(config, 10)
    warm = TrainConfig(learning_rate=8, warmup_steps=4)
    assert [Schedule(step=step).learning_rate(warm, 10) for step in range(5)] == [2, 4, 6, 8, 8]


def test_a_later_epoch_wins_a_near_tie_but_cannot_drift_away():
    schedule, chosen = Schedule(), []
    for score in 0.8, 0.795, 0.788:
        schedule.step += 1
        schedule.end_epoch(TrainConfig(select_margin=0.01), "map", score, 0)
        chosen.append(schedule.best_step)
    assert chosen == [1, 2, 2]


def test_a_decaying_rate_ends_the_run_at_zero_and_ignores_plateaus(esim, tiny, tmp_path):
    settings = "schedule=linear", "epochs=2", "learning_rate=0.024"
    result = esim(*tiny, "--workdir", tmp_path, *(f"--config.train.{s}" for s in settings))
    assert "the learning rate has reached 0" in result.err
    rates = [record["learning_rate"] for record in metrics(tmp_path)]
    assert rates == pytest.approx([left / 1000 for left in reversed(range(24))])
    assert (
        Schedule(step=5, halvings=3).learning_rate(
            TrainConfig(learning_rate=8, schedule="linear", epochs=2), 10
        )
        == 6
    )
    longer = TrainConfig(learning_rate=8, schedule="linear", epochs=2, min_steps=35)
    assert Schedule(step=30).learning_rate(longer, 10) == 2
    assert [bool(Schedule(epochs=n).why_finished(longer, 10)) for n in (3, 4)] == [False, True]


@pytest.mark.parametrize(("criterion", "best"), [("accuracy", 12), ("macro_f1", 24)])
def test_the_best_checkpoint_is_kept_and_used(esim, tiny, tmp_path, monkeypatch, criterion, best):
    scores, weights = iter([(0.9, 0.1), (0.8, 0.7), (0.1, 0.1), (0.1, 0.1)]), {}

    def scripted(_, trainer):
        weights[trainer.schedule.step] = np.array(trainer.params()["embedding"])
        return dict(zip(("dev_accuracy", "dev_macro_f1"), next(scores), strict=True)) | {
            "dev_loss": 0
        }

    monkeypatch.setattr(Validation, "score", scripted)
    for epochs in 3, 4:  # the best must survive a reopening too
        settings = f"--config.train.epochs={epochs}", f"--config.train.select_by={criterion}"
        esim(*tiny, "--workdir", tmp_path, *settings)
    assert {int(path.name) for path in (tmp_path / "checkpoints").iterdir()} == {best, 36, 48}
    np.testing.assert_array_equal(read_model(tmp_path)[1]["embedding"], weights[best])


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


def test_odd_sentences_train_without_vectors_and_the_profiler_writes_a_trace(esim, tiny, tmp_path):
    odd = ["", "?!", "🙂", "他在跑步"] * 24
    rows = [f"{text}\t{odd[i - 1]}\t{i % 2}\n" for i, text in enumerate(odd)]
    (tmp_path / "odd.tsv").write_text("premise\thypothesis\tlabel\n" + "".join(rows))
    data = [*instead("train", tmp_path / "odd.tsv"), *instead("dev", tmp_path / "odd.tsv")]
    settings = "--config.vectors.path=", "--config.train.profile_steps=2"
    esim(*tiny, *data, *settings, "--workdir", tmp_path / "run")
    assert metrics(tmp_path / "run")[-1]["loss"] < metrics(tmp_path / "run")[0]["loss"]
    assert list((tmp_path / "run" / "tensorboard").rglob("*.xplane.pb"))
    assert "ROC AUC" in esim("eval", "--model", tmp_path / "run").out
    assert (
        "agree on labels"
        in esim(
            "predict",
            "--model",
            tmp_path / "run",
            "--model",
            ROOT / "tests/formats/v1/model",
            *PAIRS[0],
            status=2,
        ).err
    )


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize(("platform", "count"), [("tpu", 8), ("cuda", 1)])
def test_the_steps_lower_for_accelerators_without_host_callbacks(start, platform, count, dtype):
    spec, params, splits = start
    network = build_network(spec.config.model, len(spec.vocabulary), 3, dtype=dtype)
    mesh, train = AbstractMesh((count,), (devices.AXIS,)), splits["train"]

    def abstract(spec, *trees):
        sharding = NamedSharding(mesh, spec)
        return jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=sharding), trees
        )

    batch, pairs = one_batch(train, np.arange(16), count)
    adam = SparseAdam(10)
    numbers = np.uint32(0), np.uint32(0), np.float32(1)
    whole = abstract(devices.REPLICATED, adam.init(params), *numbers)
    sharded = abstract(devices.SHARDED, batch, Targets(batch.example_index, pairs.astype("f")))
    scored = abstract(devices.SHARDED, next(train.scoring_batches(count))[0])
    for step, inputs in [
        (training_step(network, adam, mesh), (*whole, *sharded)),
        (scoring_step(network, mesh), (*abstract(devices.REPLICATED, params), *scored)),
    ]:
        exported = jax.export.export(step, platforms=[platform])(*inputs)
        assert exported.nr_devices == count
        assert not re.search(r"custom_call @\S*callback|is_host_transfer", exported.mlir_module())
        assert ("bf16" in exported.mlir_module()) == (dtype == "bfloat16")


def test_a_batch_that_the_devices_cannot_share_names_sizes_that_work():
    with pytest.raises(EsimError, match="use 24 or 32"):
        devices.check_batch_size(30, 8)


def test_checkpoints_can_be_spaced_by_time(esim, tiny, tmp_path, monkeypatch):
    saved, clock = [], itertools.count(0, 10)
    monkeypatch.setattr(
        loop,
        "time",
        types.SimpleNamespace(
            monotonic=clock.__next__, perf_counter=time.perf_counter, time=time.time
        ),
    )
    monkeypatch.setattr(loop, "_save", lambda trainer, *_: saved.append(trainer.schedule.step))
    settings = "checkpoint_seconds=45", "epochs=1"
    esim(*tiny, "--workdir", tmp_path, *(f"--config.train.{s}" for s in settings))
    assert saved == [5, 10, 12]


@pytest.mark.parametrize(("flags", "warns"), [("avx2 fma", True), ("avx2 avx512_bf16", False)])
def test_a_cpu_without_bfloat16_is_said_to_be_slow(flags, warns, monkeypatch, tmp_path, caplog):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr(devices, "Path", lambda _: tmp_path / "cpuinfo")
    devices.warn_if_slow("float32", devices.make_mesh())
    assert not caplog.text
    devices.warn_if_slow("bfloat16", devices.make_mesh())
    assert ("will be slower" in caplog.text) == warns
