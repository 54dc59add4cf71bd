"""Files that invite a wrong score or a misreading. They are in `faults/`."""

import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pandas
import pytest
from packaging.requirements import Requirement

from esim_jax.config import Config, ReadOptions, VectorsConfig
from esim_jax.config_loading import freeze
from esim_jax.data.labels import NLI_LABELS
from esim_jax.data.pairs import Pair
from esim_jax.errors import EsimError
from esim_jax.inference.plots import draw_confusion
from esim_jax.storage.staging import staged
from esim_jax.tables.pairs import load_pairs
from esim_jax.text.tokenizers import normalize, tokenize
from esim_jax.text.vector_files import load_vectors
from tests import helpers
from tests.helpers import (
    PAIRS,
    ROOT,
    TINY,
    finish,
    instead,
    prepare,
    run_python,
    spawn,
    splits_of,
    wait_for,
)

FAULTS = ROOT / "tests" / "faults"


@pytest.fixture(autouse=True)
def in_the_folder(monkeypatch):
    monkeypatch.chdir(FAULTS)


def read(name, labelled=True, **options):
    kind = "classes" if labelled else "none"
    return [pair[:3] for pair in load_pairs(name, ReadOptions(**options), labels=kind)]


def loaded(**settings):
    return helpers.loaded(
        freeze(Config(), {f"data.{key}": value for key, value in settings.items()})
    )


@pytest.mark.parametrize(
    "name",
    [
        "joined-bom.csv", "joined-swapped.csv", "joined-label-key.jsonl", "sheet.xlsx",
        "pandas-columns.json", "packed.csv.xz", "packed.tar.gz", "wrapped.json", "list-rows.json",
        "saved.arrow", "part-*", ["part-1.csv", "part-2.csv"],
    ],
)  # fmt: skip
def test_the_twelve_pairs(name):
    expected = read("extra-fields.tsv", columns="6,7,5")
    assert (len(expected), expected[11][1:]) == (12, ("The bridge is bare and dry.", "no"))
    assert read(name) == expected
    assert read(name, labelled=False) == [(p, h, "") for p, h, _ in expected]


@pytest.mark.parametrize("path", sorted(FAULTS.glob("names/*")), ids=lambda path: path.stem)
def test_any_ordinary_names(path):
    expected = read("part-1.csv")[:4]
    if path.stem == "claim-evidence":  # the evidence is the premise
        expected = [(second, first, label) for first, second, label in expected]
    assert read(str(path)) == expected


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize(
    ("name", "first"),
    [
        ("header-numbers.csv", "A baker"),
        ("totals-row.csv", "A baker"),
        ("short-queries.tsv", "red"),
    ],
)
def test_rows_that_are_no_pairs_are_left_out(name, first, labelled):
    pairs = read(name, labelled)
    assert (len(pairs), pairs[0][0][: len(first)]) == (12, first)


def test_predict_is_as_careful_as_eval(tmp_path):
    (tmp_path / "reviews.csv").write_text(
        "text,label\n" + "A fine film.,good\nA dull one.,bad\n" * 3
    )
    for name in "triplets.tsv", str(tmp_path / "reviews.csv"):
        with pytest.raises(EsimError, match="cannot tell which two columns"):
            read(name, labelled=False)


def test_unknown_headers_are_no_pairs():
    assert read("header-chinese.csv", False)[0][0] == "今天下雨了"
    assert read("header-faq.csv", False)[0][:2] == ("Where is my parcel?", "Tracking an order")


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("label-gold.csv", "--columns"),
        ("label-quality.csv", "data.columns"),
        ("triplets.tsv", "--columns 1,2"),
        ("two-headers.csv", "no sentence pairs"),
        ("lfs-pointer.csv", "git-lfs.*not a table"),
        ("pairs.xml", "not a table"),
        ("graded.csv", "data.cut_scores"),
        ("minus-one.csv", "data.ignore_labels=-1"),
        ("hidden-labels.jsonl", "no row has a label"),
        ("absent-*", "no file matches"),
        ("names", "is a folder"),
    ],
)
def test_refusals_fit_their_cause(name, advice):
    with pytest.raises(EsimError, match=advice):
        loaded(train=name)


@pytest.mark.parametrize(
    ("settings", "warning"),
    [
        ({"train": "pairs.csv", "dev": "part-1.csv"}, "dev: 8 of 8 pairs are also in train"),
        ({"train": "empty-sentences.tsv", "dev": "pairs.csv"}, "4 pairs have an empty sentence"),
    ],
)
def test_warnings(settings, warning, caplog):
    loaded(**settings)
    assert warning in caplog.text


def test_labels_have_one_name():
    assert loaded(train="contradictory.csv").labels == NLI_LABELS
    assert loaded(train="xnli-train.tsv", dev="xnli-dev.tsv").labels == NLI_LABELS
    assert read("class-names.parquet") == read("nli.csv")
    assert read("class-names.parquet", class_names="no")[0][2] == "1"
    assert [label for *_, label in read("graded.csv", cut_scores="4,1")[:5]] == list("20112")


def test_a_split_column_is_followed():
    marked = list(load_pairs("split-column.tsv", ReadOptions()))
    for dev in "", "split-column.tsv":
        splits = splits_of(train="split-column.tsv", dev=dev)
        for split in "train", "dev", "test":
            expected = [pair for pair in marked if pair.fields["split"] == split]
            assert [pair[:3] for pair in splits.given(split)] == [p[:3] for p in expected] != []
    corpora = loaded(train="split-column.tsv", columns="split=").corpora
    assert len(corpora["train"]) + len(corpora["dev"]) == 40


@pytest.mark.parametrize("name", ["vectors-tab.txt", "vectors-all-tabs.txt"])
def test_vectors_with_tabs(name):
    vectors = load_vectors(VectorsConfig(path=name))
    assert (len(vectors), vectors.width, vectors.find(["the"])[0]) == (8, 4, 0)


def test_vectors_keep_their_odd_words():
    assert "version 2.0" in load_vectors(VectorsConfig(path="vectors-decimal-token.txt")).index
    vectors = load_vectors(VectorsConfig(path="vectors-unfolded.txt"))
    assert vectors.find(tokenize("， ？ café ﬁsh ’s")).tolist() == [8, 9, 10, 11, 12]


def test_new_runs_split_thai_and_keep_persian_words():
    _, spec, _ = prepare(freeze("custom", {"data.train": "scripts.csv", "train.init_from": ""}))
    assert spec.vocabulary.tokenizer("วันนี้ می\u200cروم") == ["วั", "น", "นี้", "می\u200cروم"]


def test_eval_scores_the_runs_own_held_out_pairs_or_refuses(esim, tiny, files, tmp_path):
    data, run = shutil.copy(files / "train.tsv", tmp_path), tmp_path / "run"
    settings = *instead("train", data), "--config.data.dev=", "--config.train.max_steps=1"
    esim(*tiny, *settings, "--workdir", run)
    esim("export", "--model", run, "--output", tmp_path / "model")

    def scored(*flags):
        return (
            esim("eval", "--model", run, "--json", "--by=premise", *flags)
            .json["by"]["premise"]
            .keys()
        )

    assert scored("--columns=2,1,3") == scored()
    before = (files / "train.tsv").read_text()
    (tmp_path / "train.tsv").write_text((files / "dev.tsv").read_text() + before)
    for model in run, tmp_path / "model":
        assert "--data" in esim("eval", "--model", model, status=2).err


def test_several_files_add_up(esim, workdir, tmp_path):
    rows = esim("predict", "--model", workdir, "--data", "part-1.csv", "--data", "part-2.csv").rows
    assert [row["premise"] for row in rows] == [premise for premise, *_ in read("part-*")]
    data = "--config.data.train=part-1.csv", "--config.data.train=part-2.csv"
    settings = (
        "--config.data.dev=constant.csv",
        "--config.train.max_steps=1",
        "--config.train.learning_rate=1",
    )
    said = esim("train", *TINY, *data, *settings, "--workdir", tmp_path).err
    assert "train: 12 pairs" in said
    assert "warning: the model says one label only" in said


def test_eval_flags_truncated_mistakes_and_knows_hidden_labels(esim, workdir, tmp_path):
    (tmp_path / "a.tsv").write_text("".join(f"{'man ' * 600}\tA man\t{y}\n" for y in NLI_LABELS))
    esim(
        "eval", "--model", workdir, "--data", tmp_path / "a.tsv", "--mistakes", tmp_path / "x.jsonl"
    )
    rows = map(json.loads, (tmp_path / "x.jsonl").read_text().splitlines())
    assert [row["truncated"] for row in rows] == [True, True]
    said = esim("eval", "--model", workdir, "--data=hidden-labels.jsonl", status=2).err
    assert "no row has a label, so there is nothing to score; use predict" in said


@pytest.mark.parametrize(("most", "steps"), [(3, 24), (2000, 2048)])
def test_the_length_limit_is_a_setting(most, steps):
    _, spec, _ = prepare(
        freeze(
            "custom", {"data.train": "pairs.csv", "data.max_tokens": most, "train.init_from": ""}
        )
    )
    batch, _ = next(spec.batcher([Pair("a " * 3000, "b")]).scoring_batches(1))
    assert (batch.lengths.max(), batch.words.shape[-1]) == (most, steps)
    with pytest.raises(EsimError, match="from 1 to 2,000"):
        freeze(Config(), {"data.max_tokens": 2001})


def test_large_inputs_are_cut_down_first(tmp_path):
    assert len(normalize("a" + "\u0301" * 250_000 + "\u0316" * 250_000)) < 300
    assert Pair("a", "b", fields={"page": "x" * 1000}).size > 1000
    draw_confusion(list(map(str, range(400))), np.eye(400, dtype=int).tolist(), tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text().count('id="text_') < 400


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden_size": 9}, "is damaged"),
        ({"encoder": "feedforward"}, "is damaged"),
        ({"encoder": "gru"}, "a kind that this release does not have"),
        ({"depth": 2}, "a kind that this release does not have"),
    ],
)
def test_a_config_that_does_not_fit_the_weights(esim, copy, change, cause):
    config = json.loads((copy / "config.json").read_text())
    (copy / "config.json").write_text(json.dumps(config | {"model": config["model"] | change}))
    assert cause in esim("predict", "--model", copy, "a", "b", status=2).err


def test_loading_adds_no_log_handler_and_needs_no_cache(workdir):
    code = """
import logging, os, sys, esim_jax
from esim_jax.cli.main import main
os.environ["ESIM_CACHE_DIR"] = "/dev/null/cache"
esim_jax.load(sys.argv[1])
print(logging.root.handlers)
sys.exit(main(["predict", "--model", sys.argv[1], "a", "b"]))
"""
    assert run_python(code, workdir).startswith("[]\n")


def test_ctrl_c_during_the_imports():
    code = """
import os, signal, sys
from esim_jax.cli.main import main
sys.addaudithook(lambda e, a: e == "import" and a[0] == "numpy" and os.kill(os.getpid(), 2))
sys.exit(main(["predict", "a", "b"]))
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "interrupted\n")


def test_a_signal_during_garbage_collection_is_not_lost():
    code = """
import gc, signal, sys, time
from esim_jax.cli import use
from esim_jax.cli.main import run_and_exit

def collect_and_wait(*arguments):
    gc.callbacks.append(lambda phase, _: phase == "stop" and signal.raise_signal(signal.SIGTERM))
    gc.collect()
    gc.callbacks.pop()
    time.sleep(30)

use.check_output = collect_and_wait
run_and_exit(["predict", "a", "b"])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGTERM, "interrupted\n")


def test_ctrl_c_during_a_compilation_does_not_crash(workdir):
    code = """
import os, signal, sys, threading
from jax._src import compiler
from esim_jax.cli.main import run_and_exit

def interrupted(*arguments, compile=compiler.backend_compile_and_load, **options):
    if "score_step" in str(arguments[1].operation.attributes["sym_name"]):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    return compile(*arguments, **options)

compiler.backend_compile_and_load = interrupted
run_and_exit(["predict", "--model", sys.argv[1]])
"""
    command = [sys.executable, "-c", code, workdir]
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=ROOT, env=environment, text=True, **pipes) as process:
        print(*PAIRS[0], sep="\t", file=process.stdin, flush=True)
        assert process.wait(100) == 130
        assert process.stderr.read().endswith("interrupted\n")


def test_a_pipe_is_answered_line_by_line_and_a_kill_leaves_nothing(esim, workdir, tmp_path):
    with spawn("predict", "--model", workdir, stdin=subprocess.PIPE) as process:
        for premise, hypothesis in PAIRS:
            print(premise, hypothesis, sep="\t", file=process.stdin, flush=True)
            assert json.loads(process.stdout.readline())["column_1"] == premise
        finish(process)
    with spawn(
        "predict", "--model", workdir, "--output", tmp_path / "a.csv", stdin=subprocess.PIPE
    ) as process:
        print(*PAIRS[0], sep="\t", file=process.stdin, flush=True)
        wait_for(lambda: any(tmp_path.iterdir()), process)
        process.terminate()
        assert process.wait(100) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
    (tmp_path / ".1234.partial").mkdir()  # as SIGKILL leaves it
    esim("export", "--model", workdir, "--output", tmp_path)
    assert (tmp_path / "manifest.json").exists()


@pytest.mark.parametrize("suffix", [".xlsx", ".csv"])
def test_a_spreadsheets_error_is_a_missing_text(suffix, tmp_path, caplog):
    rows = [("A man sings.", "#N/A", "yes"), ("A dog runs.", "It_x000D_ runs.", "#REF!")]
    frame = pandas.DataFrame(rows, columns=["premise", "hypothesis", "label"])
    path = tmp_path / f"a{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_csv)(path, index=False)
    (pair,) = load_pairs(path)
    assert (pair.premise, pair.label) == ("A dog runs.", "")
    assert ("_x000D_" in pair.hypothesis) == (suffix == ".csv")
    assert "1 rows are left out, since a text is missing" in caplog.text


@pytest.mark.parametrize("exists", [False, True])
def test_an_export_removes_what_a_killed_one_left(exists, tmp_path):
    target = tmp_path / "model"
    if exists:
        target.mkdir()
    code = """
import os, sys
from esim_jax.storage.staging import staged
with staged(sys.argv[1]) as folder:
    (folder / "weights").write_text("half")
    os.kill(os.getpid(), 9)
"""
    subprocess.run([sys.executable, "-c", code, target])
    assert list(tmp_path.rglob("*.partial"))
    with staged(tmp_path / "other") as live:
        with staged(target) as folder:
            (folder / "manifest.json").write_text("{}")
        assert list(tmp_path.rglob("*.partial")) == [live]


@pytest.mark.parametrize(
    "command", [["eval"], ["predict", "a", "b"], ["explain", "a", "b", "--output=a.png"]]
)
def test_on_a_tpu_vm_a_command_chooses_the_cpu_before_it_imports_jax(command, workdir):
    code = """
import os, sys
del os.environ["JAX_PLATFORMS"]
import esim_jax.runtime
esim_jax.runtime.has_tpu = lambda: True
class Watch:
    def find_spec(self, name, *_):
        if name == "jax":
            print(os.environ.get("JAX_PLATFORMS"), flush=True)
            os._exit(0)
sys.meta_path.insert(0, Watch())
from esim_jax.cli.main import main
main(sys.argv[1:])
"""
    assert run_python(code, *command, "--model", workdir) == "cpu\n"


def test_jax_and_orbax_are_both_capped():
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    listed = [Requirement(line.partition("#")[0]) for line in lines if line[:1].isalpha()]
    bounds = {requirement.name: requirement.specifier for requirement in listed}
    assert "0.13" not in bounds["jax"]
    assert "0.13" not in bounds["orbax-checkpoint"]
    assert "0.5.3" not in bounds["python-calamine"]  # which leaves _x000D_ in a text
