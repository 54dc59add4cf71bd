import esim_jax


def test_a_picture_keeps_dollar_signs_and_markup_as_text(esim, workdir, tmp_path, monkeypatch):
    from esim_jax.inference.plots import draw_confusion

    draw_confusion(["$\\nope$", "<b>--></b>"], [[1, 0], [0, 1]], tmp_path / "labels.svg")
    assert "<b>" not in (tmp_path / "labels.svg").read_text()
    monkeypatch.setattr("esim_jax.inference.plots.FONT_PREFIXES", ())
    result = esim("explain", "--model", workdir, "It is $5.", "他", "--output", tmp_path / "a.png")
    assert "fonts-noto-cjk" in result.err
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert (
        ".png or .svg"
        in esim("explain", "--model", workdir, "a", "b", "--output=a.doc", status=2).err
    )


def test_an_explanation_draws_itself(workdir):
    assert esim_jax.load(workdir).explain("A qqq", "man")._repr_png_().startswith(b"\x89PNG")
