import functools
import gc
import os
import shutil
import signal
import socket
import types
from importlib.metadata import version

import pytest
from filelock import FileLock
from hypothesis import settings
from jaxtyping import install_import_hook

os.environ |= {"JAX_PLATFORMS": "cpu", "NO_GCE_CHECK": "true", "ORT_DISABLE_TELEMETRY": "1"}
os.environ |= {"HF_ENDPOINT": "http://127.0.0.1:1", "HF_HUB_OFFLINE": "1"}
os.environ |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_XET": "1"}
# The models are tiny, so compiling is most of the time. These flags cut it to a third.
os.environ["XLA_FLAGS"] = " ".join(
    [
        "--xla_backend_optimization_level=0",
        "--xla_llvm_disable_expensive_passes=true",
        "--xla_cpu_parallel_codegen_split_count=1",
        *["--xla_cpu_use_fusion_emitters=false"] * version("jaxlib").startswith("0.10."),
    ]
)
os.environ["OMP_NUM_THREADS"] = "1"  # each worker has one core, and idle threads spin
gc.set_threshold(100_000, 20, 100)  # tracing makes many objects, and few cycles
os.environ.pop("TFDS_DATA_DIR", None)

# Every call in these modules is checked against its annotations, shapes included.
_CHECKED = [
    "batch",
    "data.batching",
    "data.packing",
    "metrics",
    "model",
    "training.loss",
    "training.step",
]
install_import_hook([f"esim_jax.{name}" for name in _CHECKED], "beartype.beartype")

from tests.helpers import (  # noqa: E402
    FAQS,
    FAULTS,
    TINY,
    Result,
    flags_of,
    hub_mock,
    serving,
    write_hub_model,
    write_matches,
    write_synthetic,
    write_vectors,
)

pytest_plugins = ["tests.fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def shared(tmp_path_factory):
    """A folder that all workers of this run share, which holds the cache."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    os.environ["ESIM_CACHE_DIR"] = str(root / "cache")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = ""
    import jax

    from esim_jax.runtime import prepare_process

    prepare_process()
    # Each write lists the whole cache, which costs more than compiling one operation again.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # even if the tests run under nohup
    return root


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    resolve = socket.getaddrinfo

    def checked(host, *arguments, **options):
        assert host in ("127.0.0.1", "localhost"), f"a test tried to reach {host}"
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", checked)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("ESIM_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def esim(capsys):
    """Runs the command line in this process."""
    from esim_jax.cli.main import main

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        result = Result(*capsys.readouterr())
        assert returned == status, result.err
        return result

    return run


def _once(shared, name, make):
    with FileLock(shared / f"{name}.lock"):
        if not (shared / f"{name}.done").exists():
            shutil.rmtree(shared / name, ignore_errors=True)
            make(shared / name)
            (shared / f"{name}.done").touch()
    return shared / name


@pytest.fixture(scope="session")
def files(shared):
    """train.tsv (12 batches, the last one partial), dev.tsv (37 pairs), and other inputs."""

    def make(folder):
        folder.mkdir()
        write_synthetic(folder / "train.tsv", "train", 93)
        write_synthetic(folder / "dev.tsv", "dev", 37)
        write_vectors(folder / "vectors.txt")
        write_hub_model(folder / "hub")
        write_matches(folder / "matches.tsv", 60)

    return _once(shared, "files", make)


@pytest.fixture(scope="session")
def tiny(files):
    """The arguments that train a tiny dual-embedding model, less the workdir."""
    data = [f"--config.data.{split}={files / split}.tsv" for split in ("train", "dev")]
    return ["train", *TINY, *data, f"--config.vectors.path={files / 'vectors.txt'}"]


def _trained(shared, name, *arguments):
    from esim_jax.cli.main import main

    def make(folder):
        assert main([*arguments, "--workdir", str(folder)]) == 0

    return _once(shared, name, make)


@pytest.fixture(scope="session")
def workdir(shared, tiny):
    """A finished run. Copy it before changing it."""
    return _trained(shared, "dual", *tiny)


@pytest.fixture(scope="session")
def paper_workdir(shared, tiny):
    settings = ["--config.model.embedding=single", "--config.data.min_count=9"]
    return _trained(shared, "single", *tiny, *settings, "--config.train.max_steps=1")


@pytest.fixture(scope="session")
def tree_workdir(shared, tiny):
    settings = ["--config.model.embedding=single", "--config.model.trees=parse"]
    return _trained(shared, "tree", *tiny, *settings, "--config.train.max_steps=1")


@pytest.fixture(scope="session")
def small(files):
    """The arguments that make `match` or `rank` tiny, less the config, the data and the workdir."""
    settings = {"vectors.path": files / "hub", "vectors.width": 6, "model.hidden_size": 8}
    settings |= {"train.batch_size": 8, "train.learning_rate": 0.02, "train.log_every": 1}
    settings |= {"train.epochs": 2, "train.select_margin": 0}
    return ["train", *(f"--config.{key}={value}" for key, value in settings.items())]


@pytest.fixture(scope="session")
def match_workdir(shared, small, files):
    data = f"--config.data.train={files / 'matches.tsv'}"
    return _trained(shared, "match", *small, "--config=match", data)


@pytest.fixture(scope="session")
def ranker_workdir(shared, small, files):
    data = f"--config.data.train={files / 'matches.tsv'}"
    return _trained(shared, "rank", *small, "--config=rank", data)


@pytest.fixture(scope="session")
def router_workdir(shared, files):
    """A router of a shop's FAQ. Its table is random, so its letter n-grams do most of the work."""
    flags = flags_of({"data.train": FAQS / "rare.csv", "vectors.path": files / "hub"})
    return _trained(shared, "router", "train", "--config=faq", *flags)


@pytest.fixture(scope="session")
def router(router_workdir):
    import esim_jax

    return esim_jax.load(router_workdir)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Serves the folders in `hub.models` as the hub. `hub.requests` has the paths asked for."""
    import huggingface_hub

    state = types.SimpleNamespace(models={}, requests=[])
    with serving(hub_mock(state.models, state.requests)) as address:
        options = {"endpoint": address, "cache_dir": tmp_path / "hub-cache", "token": False}
        download = functools.partial(huggingface_hub.hf_hub_download, **options)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        yield state


@pytest.fixture
def copy(workdir, tmp_path):
    return shutil.copytree(workdir, tmp_path / "copy")


@pytest.fixture
def in_faults(monkeypatch):
    monkeypatch.chdir(FAULTS)
