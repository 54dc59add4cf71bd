"""Fixtures that the tests of a few modules share. `conftest.py` has those that most do."""

import hashlib
import http.server
import types

import numpy as np
import pandas
import pytest

import esim_jax
from esim_jax import download as downloads
from esim_jax.cli.train import parse_overrides
from esim_jax.config import ReadOptions, VectorsConfig
from esim_jax.config_loading import freeze
from esim_jax.download import DOWNLOADS, Source
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.vector_files import load_vectors
from esim_jax.training import distillation
from tests.helpers import (
    FAULTS,
    ONE_STEP,
    graded,
    prepare,
    serving,
)


@pytest.fixture
def download_server(empty_cache, monkeypatch):
    """`offer` serves a download. A request gets no more bytes than the next of `limits`."""
    state = types.SimpleNamespace(files={}, limits=[], starts=[], waits=[], ranges=True)
    back_off = downloads._BACK_OFF

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in state.files:
                return self.send_error(404)
            start = int(self.headers.get("Range", "bytes=0-")[6:-1])
            state.starts.append(start)
            body = state.files[self.path][start * state.ranges :]
            self.send_response(206 if start and state.ranges else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: state.limits.pop(0) if state.limits else None])

        def log_message(self, *_):
            pass

    def offer(name, content, served=None):
        state.files[f"/{name}.zip"] = served or content
        source = Source(f"{address}/{name}.zip", hashlib.sha256(content).hexdigest())
        monkeypatch.setitem(DOWNLOADS, name, (source,))

    state.offer = offer
    monkeypatch.setattr(
        downloads, "_BACK_OFF", lambda attempt: state.waits.append(back_off(attempt)) or 0
    )
    with serving(Handler) as address:
        yield state


@pytest.fixture(scope="session")
def own_columns_workdir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranker")
    chosen = ONE_STEP | {"data.columns": "asked,reply,label"}
    esim_jax.fit(FAULTS / "own-columns.csv", "rank", chosen, workdir=folder, verbose=False)
    return folder


@pytest.fixture
def exported(esim, workdir, tmp_path):
    esim("export", "--model", workdir, "--output", tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture(scope="session")
def matches_alone_workdir(tmp_path_factory, files):
    """A tree model without vectors, trained on an export that has no labels."""
    pairs = [
        p[:2] for p in load_pairs(str(files / "matches.tsv"), ReadOptions()) if p.label == "yes"
    ]
    settings = {"vectors.path": "", "model.embedding_size": 4, "model.hidden_size": 4}
    settings |= {"model.trees": "full", "train.max_steps": 1}
    esim_jax.fit(pairs, "rank", settings, workdir=(folder := tmp_path_factory.mktemp("faq")))
    return folder


@pytest.fixture(scope="session")
def model(workdir):
    return esim_jax.load(workdir)


@pytest.fixture(scope="session")
def frames(files):
    return [pandas.read_csv(files / f"{split}.tsv", sep="\t") for split in ("train", "dev")]


@pytest.fixture(scope="session")
def tiny_settings(tiny):
    return {
        k: v for k, v in parse_overrides(tiny[2:]).items() if k not in ("data.train", "data.dev")
    }


@pytest.fixture(scope="session")
def ranker(ranker_workdir):
    return esim_jax.load(ranker_workdir)


@pytest.fixture(scope="session")
def read_content(tmp_path_factory):
    path = tmp_path_factory.mktemp("readers") / "pairs.csv"  # the extension must not matter

    def read(content, labelled=True, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        kind = "classes" if labelled else "none"
        return [pair[:3] for pair in load_pairs(str(path), ReadOptions(**options), labels=kind)]

    return read


@pytest.fixture(scope="session")
def fit_tiny(tiny, files):
    settings = parse_overrides(tiny[2:])
    return lambda more=(), **named: esim_jax.fit(
        files / "train.tsv", "demo", settings | dict(more), **named
    )


@pytest.fixture
def unlabelled(tmp_path):
    graded(300, 0).iloc[:, :2].to_csv(
        tmp_path / "pairs.csv", index=False, header=["text1", "text2"]
    )
    return tmp_path / "pairs.csv"


@pytest.fixture
def overlap(tmp_path, monkeypatch):
    """A teacher with one score, the words that are shared, which counts the pairs that it gets."""

    class Overlap:
        labels, identity, seen, limit, gives_grades = (), "overlap", 0, np.inf, False

        def logits(self, pairs):
            if Overlap.seen >= Overlap.limit:
                raise KeyboardInterrupt
            Overlap.seen += len(pairs) * (len(pairs) > 2)
            shared = [len(set(p.premise.split()) & set(p.hypothesis.split())) for p in pairs]
            return np.array(shared, float)[:, None] * 2 - 4

    monkeypatch.setattr(distillation, "open_teacher", lambda _: Overlap())
    return Overlap


@pytest.fixture
def answered(tmp_path):
    """Questions and their answers, which the teacher by overlap takes for non-matches."""
    rows = [f"man {i} chef?,red {i} blue.\n" for i in range(200)]
    (tmp_path / "qa.csv").write_text("question,answer\n" + "".join(rows))
    return tmp_path / "qa.csv"


@pytest.fixture(scope="session")
def untrained(tiny):
    config = freeze(esim_jax.load_config("demo"), parse_overrides(tiny[2:]))
    corpora, spec, params = prepare(config)
    return spec, params, {split: spec.batcher(corpus) for split, corpus in corpora.items()}


@pytest.fixture
def load_vector_file(tmp_path, empty_cache):
    def load(content, **options):
        (tmp_path / "vectors").write_bytes(content)
        return load_vectors(VectorsConfig(path=str(tmp_path / "vectors"), **options))

    return load
