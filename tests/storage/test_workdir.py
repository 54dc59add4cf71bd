from esim_jax.io import locate
from esim_jax.storage.workdir import claim
from tests.helpers import snapshot


def test_a_live_workdir_refuses_a_trainer_and_serves_evaluation(esim, tiny, copy):
    (copy / "checkpoints" / "30.orbax-checkpoint-tmp").mkdir()
    with claim(locate(copy)):
        before = snapshot(copy)
        assert "another process is training" in esim(*tiny, "--workdir", copy, status=2).err
        assert esim("eval", "--model", copy, "--json").json["examples"] == 37
        assert snapshot(copy) == before
        assert (copy / "checkpoints" / "30.orbax-checkpoint-tmp").exists()


def test_other_files_are_never_cleared_or_overwritten(esim, tiny, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    (tmp_path / "config.json").write_text("mine")
    before = snapshot(tmp_path)
    assert "config.json would be overwritten" in esim(*tiny, "--workdir", tmp_path, status=2).err
    assert snapshot(tmp_path) == before
    (tmp_path / "config.json").unlink()
    esim(*tiny, "--workdir", tmp_path, "--config.train.max_steps=1")
    assert (tmp_path / "notes.txt").read_text() == "mine"
