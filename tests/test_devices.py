import jax
import pytest

from esim_jax import EsimError, devices
from tests.helpers import (
    finish,
    run_python,
    spawn,
)
from tests.samples import assert_same_first_epoch


@pytest.mark.parametrize("kind", ["workdir", "model"])
def test_a_worker_can_be_forked_after_load_and_is_refused_after_a_prediction(kind):
    code = """
import gc, multiprocessing, sys, esim_jax
gc.disable()  # so that what `load` leaves behind is freed in the child, whatever the timing
model = esim_jax.load(sys.argv[1])
def work():
    gc.collect()
    try:
        print(len(model.predict([("A man", "A chef")])), flush=True)
    except esim_jax.EsimError as error:
        print("spawn" in str(error), flush=True)
for _ in range(2):
    worker = multiprocessing.get_context("fork").Process(target=work)
    worker.start()
    worker.join(100)
    worker.kill()
    work()
"""
    assert run_python(code, f"tests/formats/v2/{kind}").split() == ["1", "1", "True", "1"]


def test_training_stops_if_an_accelerators_plugin_finds_no_device(
    esim, tiny, tmp_path, monkeypatch
):
    jax.devices()  # this process's own choice is made
    (tmp_path / "jax_plugins").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    command = *tiny, "--workdir", tmp_path / "run", "--config.train.max_steps=1"
    monkeypatch.setenv("JAX_PLATFORMS", "")
    assert "JAX_PLATFORMS=cpu" in esim(*command, status=2).err
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    esim(*command)


def test_four_devices_equal_one(tiny, workdir, tmp_path):
    command = *tiny, "--workdir", tmp_path, "--config.train.epochs=1"
    result = finish(spawn(*command, environment={"JAX_NUM_CPU_DEVICES": "4"}))
    assert "on 4 cpu" in result.err
    assert_same_first_epoch(tmp_path, workdir)


def test_devices_exchange_the_same_bytes_whatever_the_vocabulary():
    code = """
from benchmarks.devices import exchanged_bytes, compiled_step, setting
for words in 1000, 50_000:
    print(exchanged_bytes(compiled_step(setting({"model.hidden_size": 4}), words, 8)))
"""
    small, large = map(
        int, run_python(f"import jax; jax.config.update('jax_num_cpu_devices', 8){code}").split()
    )
    assert 1e5 < small <= large < 1.3 * small < 50_000 * 300


def test_a_batch_that_the_devices_cannot_share_names_sizes_that_work():
    with pytest.raises(EsimError, match="use 24 or 32"):
        devices.check_batch_size(30, 8)


@pytest.mark.parametrize(("flags", "warns"), [("avx2 fma", True), ("avx2 avx512_bf16", False)])
def test_a_cpu_without_bfloat16_is_said_to_be_slow(flags, warns, monkeypatch, tmp_path, caplog):
    (tmp_path / "cpuinfo").write_text(f"flags : {flags}")
    monkeypatch.setattr(devices, "Path", lambda _: tmp_path / "cpuinfo")
    devices.warn_if_slow("float32", devices.make_mesh())
    assert not caplog.text
    devices.warn_if_slow("bfloat16", devices.make_mesh())
    assert ("will be slower" in caplog.text) == warns
