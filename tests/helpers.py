import contextlib
import functools
import hashlib
import http.server
import io
import itertools
import json
import os
import random
import subprocess
import sys
import threading
import time
import types
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas
import pytest

from esim_jax.data.datasets.synthetic import synthetic_split
from esim_jax.text.tokenizers import tokenize

ROOT = Path(__file__).parent.parent
FAULTS = ROOT / "tests" / "faults"
FAQS = FAULTS / "faq"
FORMATS = ROOT / "tests" / "formats"
NO_TABLE = {"vectors.path": ""}
ONE_STEP = {"vectors.path": "", "model.hidden_size": 2, "model.embedding_size": 2}
ONE_STEP |= {"train.max_steps": 1}
COMMIT = "c0ffee" + "0" * 34
TINY = [
    "--config=demo",
    "--config.model.hidden_size=8",
    "--config.model.dropout=0.3",
    "--config.train.batch_size=8",
    "--config.train.epochs=2",
    "--config.train.log_every=1",
]
ODD = [("", "A man"), ("🙂 [SEP] 他", "🙂"), ("man’s ｃhef", ""), ("man " * 600, "chef calm")]
PAIRS = [
    ("A happy chef in red is singing.", "The chef is sleeping."),
    ("A man", "The tired farmer in blue is reading near a lake and then running at the beach."),
    ("A zebra is swimming near a school.", "Calm."),
]


class Result(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [json.loads(line) for line in self.out.split("\n") if line]


def flags_of(settings):
    return [f"--config.{key}={value}" for key, value in settings.items()]


def instead(split, path):
    """Arguments that replace a split's files, where a second setting would add to them."""
    return f"--config.data.{split}=", f"--config.data.{split}={path}"


def one_batch(batcher, pairs, devices=1):
    """A training batch, and the pairs in the order that it has them."""
    layout = batcher.shard(np.asarray(pairs), devices, range(devices))
    return batcher.training_batch(layout), np.asarray(pairs)[layout.example_index]


def tokenised(pairs, config=None):
    from esim_jax.config import Config
    from esim_jax.data.corpus import build_corpus
    from esim_jax.text.vocabulary import Vocabulary

    return build_corpus(pairs, config or Config(), Vocabulary([], None, tokenize))


def loaded(config):
    """A new run's labels and corpora, whatever network and start its config asks for."""
    from esim_jax.config_loading import freeze

    small = {key: value for key, value in ONE_STEP.items() if key != "train.max_steps"}
    corpora, spec, _ = prepare(freeze(config, small))
    return types.SimpleNamespace(
        corpora=corpora, labels=spec.labels, grade_range=spec.target.grade_range
    )


def prepare(config):
    """A new run's pairs, spec and weights."""
    from esim_jax.training.setup import set_up
    from esim_jax.training.splits import Splits

    splits, spec, params = set_up(config, Splits(config))
    return {name: split.usable() for name, split in splits.items()}, spec, params


def splits_of(seed=0, task="", **data):
    from esim_jax.config_loading import freeze
    from esim_jax.training.splits import Splits

    return Splits(freeze({"seed": seed, "task": task, "data": data}))


def real_data(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"needs the real file {name}, which is not part of the project")
    return path


def right_branching(sentence):
    return functools.reduce(lambda rest, word: f"( {word} {rest} )", reversed(tokenize(sentence)))


def write_synthetic(path, split, count):
    lines = ["premise\thypothesis\tlabel\tgenre\tpremise_parse\thypothesis_parse"]
    for row, record in enumerate(itertools.islice(synthetic_split(split), count)):
        sentences = record["sentence1"], record["sentence2"]
        genre = "odd" if row % 2 else "even"
        lines.append(
            "\t".join([*sentences, record["gold_label"], genre, *map(right_branching, sentences)])
        )
    path.write_text("\n".join(lines) + "\n")


def write_vectors(path):
    """Most of the synthetic words, and two animals that no training pair has."""
    records = itertools.islice(synthetic_split("train"), 93)
    words = sorted({word for record in records for word in tokenize(record["sentence1"])})
    rng = np.random.default_rng(0)
    rows = [
        [word, *map(str, rng.normal(size=6).round(4))] for word in [*words[:-2], "zebra", "okapi"]
    ]
    path.write_text("".join(" ".join(row) + "\n" for row in rows))


def write_hub_model(folder):
    """A model's folder as the hub has them: a WordPiece tokeniser, and a table of width 8."""
    from safetensors.numpy import save_file
    from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

    records = itertools.islice(synthetic_split("train"), 93)
    words = sorted({word for record in records for word in tokenize(record["sentence1"].lower())})
    letters = "abcdefghijklmnopqrstuvwxyz"
    pieces = ["[PAD]", "[UNK]", "[SEP]", *words, *letters, *(f"##{c}" for c in letters), *"'他在跑"]
    vocabulary = {piece: i for i, piece in enumerate(dict.fromkeys(pieces))}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.add_special_tokens(pieces[:3])
    tokenizer.enable_truncation(4)
    tokenizer.enable_padding(length=9)
    folder.mkdir()
    tokenizer.save(str(folder / "tokenizer.json"))
    table = np.random.default_rng(0).normal(1, 1, (len(vocabulary), 8)).astype("f")
    weights = {"embeddings.word_embeddings.weight": table, "pooler.dense.weight": table[:8]}
    save_file(weights, folder / "model.safetensors")


def write_matches(path, count):
    """Each query has a match, which says the same of its subject, and two non-matches."""
    queries = dict.fromkeys(record["sentence1"] for record in synthetic_split("train"))
    queries, lines = list(queries)[: count + 2], ["query\tcandidate\tlabel"]
    for i, query in enumerate(queries[:count]):
        for other, label in (1, "no"), (0, "yes"), (2, "no"):
            lines.append(f"{query}\tThe {queries[i + other][2:]}\t{label}")
    path.write_text("\n".join(lines) + "\n")


def hub_mock(repositories, requests):
    """A handler that serves folders as the hub does, all at one commit."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            name, _, rest = self.path[1:].partition("/resolve/")
            file = repositories.get(name, Path("/absent")) / rest.partition("/")[2]
            content = file.read_bytes() if file.is_file() else b""
            self.send_response(200 if file.is_file() else 404)
            if name in ("me/GatedRepo", "me/RevisionNotFound"):
                self.send_header("X-Error-Code", name.removeprefix("me/"))
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    return Handler


def spawn(*arguments, environment=None, **options):
    """The command line in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "esim_jax", *map(str, arguments)],
        env=os.environ | (environment or {}),
        cwd=ROOT,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        **options,
    )


def finish(process, status=0):
    try:
        result = Result(*process.communicate(timeout=400))
    finally:
        process.kill()
    assert process.returncode == status, result.err
    return result


def run_python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, cwd=ROOT, text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def metrics(workdir):
    """The log, without what depends on the clock."""
    records = map(json.loads, (workdir / "metrics.jsonl").read_text().splitlines())
    return [{k: v for k, v in r.items() if k not in ("time", "pairs_per_second")} for r in records]


def final_state(workdir):
    from esim_jax.io import locate
    from esim_jax.storage.checkpoints import Checkpoints

    return Checkpoints(locate(workdir)).newest("weights", "optimizer", "table")


def probabilities(predictions):
    return np.array([list(result.probabilities.values()) for result in predictions])


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@contextlib.contextmanager
def serving(handler):
    """A server on loopback. Yields its address."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def served(folder, pairs, side="right", graph="model.onnx"):
    """A cross-encoder's logits, with none of this project's code."""
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding(direction=side, pad_to_multiple_of=7)
    rows = tokenizer.encode_batch(pairs)
    names = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feed = {name: np.array([getattr(row, own) for row in rows]) for name, own in names.items()}
    return onnxruntime.InferenceSession(folder / "onnx" / graph).run(["logits"], feed)[0]


def assert_same_run(found, expected):
    import jax

    jax.tree.map(np.testing.assert_array_equal, final_state(found), final_state(expected))
    losses = [[(r["step"], r["loss"]) for r in metrics(run)] for run in (found, expected)]
    assert losses[0] == losses[1]


def at_step(monkeypatch, step, action):
    from esim_jax.training.step import Trainer

    dispatch = Trainer.step

    def hooked(trainer, inputs):
        if trainer.schedule.step + 1 == step:
            action(trainer)
        dispatch(trainer, inputs)

    monkeypatch.setattr(Trainer, "step", hooked)


WORDS = ["man", "chef", "girl", "boy", "red", "blue", "calm", "tired", "lake", "beach", "happy"]


def graded(count, seed):
    """Two texts of four words. The grade, from 10 to 50, says how many they share."""
    rng = random.Random(seed)
    rows = []
    for _ in range(count):
        words = rng.sample(WORDS, 8)
        shared = rng.randrange(5)
        other = words[:shared] + words[4 : 8 - shared]
        rows.append((" ".join(words[:4]), " ".join(rng.sample(other, 4)), 10 + 10 * shared))
    return pandas.DataFrame(rows, columns=["first", "second", "score"])


# No entry's name has a word of its questions, so only its own token can find it.
TOPICS = {
    "Desk one": ["chef", "market"], "Desk two": ["farmer", "lake"],
    "Desk three": ["dancer", "stage"], "Desk four": ["student", "school"],
    "Desk five": ["swimming", "beach"], "": ["woman", "girl"],
}  # fmt: skip
ENTRIES = list(filter(None, TOPICS))
FILLERS = "a is in at near happy tired calm nervous red blue green black white".split()


def questions(count, seed):
    rng = random.Random(seed)
    answers = [list(TOPICS)[i % len(TOPICS)] for i in range(count)]
    words = ([rng.choice(TOPICS[answer]), *rng.sample(FILLERS, 4)] for answer in answers)
    return [(" ".join(rng.sample(w, 5)), a) for w, a in zip(words, answers, strict=True)]


def json_lines(records):
    return "\n".join(map(json.dumps, records))


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()[1]
        assert time.monotonic() < deadline
        time.sleep(0.005)
