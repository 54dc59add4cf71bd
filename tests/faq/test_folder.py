import shutil
import subprocess
import sys

import pandas
import pytest

import esim_jax
from esim_jax import EsimError
from esim_jax.faq import folder
from tests.helpers import FAQS, NO_TABLE, ROOT, snapshot

ASKED = "Are you open on Monday?"


@pytest.fixture(scope="module")
def exported(router, tmp_path_factory):
    path = tmp_path_factory.mktemp("exported")
    router.export(path)
    return path


def test_an_export_answers_alike_and_has_no_question_or_path(router, exported):
    copy = esim_jax.load(exported)
    assert copy.rank(ASKED) == router.rank(ASKED)
    assert copy.evaluate(FAQS / "test_empty_oos.csv") == router.evaluate(
        FAQS / "test_empty_oos.csv"
    )
    assert copy.explain(ASKED)[0] == router.explain(ASKED)[0]._replace(text=None)
    content = b"".join(snapshot(exported).values()).lower()
    secrets = [q for q in pandas.read_csv(FAQS / "rare.csv")["question"] if " " in q] + [str(FAQS)]
    assert [text for text in secrets if text.lower().encode() in content] == []
    assert {path.suffix for path in exported.iterdir()} == {".json", ".md", ".safetensors"}
    with pytest.raises(EsimError, match="give --data"):
        copy.evaluate()


def test_there_is_no_graph_and_the_error_has_the_way_on(esim, router_workdir, tmp_path):
    command = "export", "--model", router_workdir, "--output", tmp_path / "a"
    assert "examples/route.py" in esim(*command, "--format=cross-encoder", status=2).err
    assert not list(tmp_path.iterdir())


def test_the_example_serves_it_and_nothing_imports_jax(exported, tmp_path):
    code = """
import runpy, sys
from esim_jax.cli.main import main
script, model, run, data = sys.argv[1:]
sys.argv = [script, model]
runpy.run_path(script)
assert not main(["train", "--config=rank", "--config.vectors.path=", data, "--workdir", run])
assert not main(["eval", "--model", run]) + main(["rank", "--model", run, "hello"])
assert "jax" not in sys.modules
"""
    data = f"--config.data.train={FAQS / 'rare.csv'}"
    command = [sys.executable, "-c", code, ROOT / "examples" / "route.py", exported, tmp_path, data]
    printed = subprocess.check_output(command, input="When are you open?\nzzz\n", text=True)
    assert printed.startswith("opening_hours\n(no answer")


def test_a_fit_that_fails_while_writing_leaves_the_router_before(tmp_path, monkeypatch):
    before = esim_jax.fit(FAQS / "rare.csv", "faq", NO_TABLE, workdir=tmp_path).rank(ASKED)

    def fail(*_):
        raise EsimError("the disk is full")

    monkeypatch.setattr(folder.files, "write_manifest", fail)
    with pytest.raises(EsimError, match="full"):
        esim_jax.fit([FAQS / "rare.csv", FAQS / "more.csv"], "faq", NO_TABLE, workdir=tmp_path)
    assert esim_jax.load(tmp_path).rank(ASKED) == before
    with pytest.raises(EsimError, match="full"):
        esim_jax.load(tmp_path).export(tmp_path / "a" / "b")
    assert not list((tmp_path / "a").iterdir())


def test_a_damaged_file_is_named(exported, tmp_path):
    (arrays,) = shutil.copytree(exported, tmp_path / "a").glob("router-*")
    arrays.write_bytes(arrays.read_bytes()[:-1])
    with pytest.raises(EsimError, match=f"damaged: {arrays.name}"):
        esim_jax.load(tmp_path / "a")


def test_it_loads_from_the_hub(hub, router, exported):
    hub.models["me/router"] = exported
    assert esim_jax.load("hf://me/router").rank(ASKED) == router.rank(ASKED)
