import shutil

import pytest


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("", None, "no such folder"),
        ("manifest.json", None, "has no manifest.json"),
        ("manifest.json", b"{", "damaged: manifest.json"),
        ("manifest.json", b'{"format_version": 99}', "newer format"),
        ("config.json", b"[]", "damaged: config.json"),
        ("config.json", b"{}", "damaged: config.json"),
        ("vocabulary.json", b"[]", "damaged: vocabulary.json"),
        ("weights.safetensors", b"cut", "damaged: weights.safetensors"),
        ("vectors.safetensors", None, "damaged: vectors.safetensors: it is missing"),
    ],
)
def test_a_bad_folder_says_what_is_wrong(esim, exported, name, content, cause):
    if not name:
        shutil.rmtree(exported)
    elif content is None:
        (exported / name).unlink()
    else:
        (exported / name).write_bytes(content)
    assert cause in esim("predict", "--model", exported, "a", "b", status=2).err
