import jax
import numpy as np
import optax
import pytest

from esim_jax import EsimError
from esim_jax.model.subclasses import are_alike
from esim_jax.storage.folder import read_spec
from esim_jax.training.own_optimizer import choose_optimizer
from tests.helpers import assert_same_run, final_state, metrics


def test_adam_as_ones_own_optimiser_trains_as_the_default_does(fit_tiny, workdir, tmp_path):
    fit_tiny({"train.max_steps": 6}, workdir=tmp_path, optimizer=optax.adam(1.0))
    found, expected = ([record["loss"] for record in metrics(x)[:6]] for x in (tmp_path, workdir))
    assert found == pytest.approx(expected, abs=1e-4)


def test_another_optimiser_trains_and_resumes(fit_tiny, workdir, tmp_path):
    def optimizer():
        labels = lambda params: {name: name == "output" for name in params}  # noqa: E731
        parts = {False: optax.sgd(1.0, momentum=0.9), True: optax.adamw(1.0)}
        return optax.multi_transform(parts, labels)

    given = optimizer()
    fit_tiny(workdir=tmp_path / "whole", optimizer=given)
    fit_tiny({"train.max_steps": 5}, workdir=tmp_path / "stopped", optimizer=given)
    fit_tiny(workdir=tmp_path / "stopped", optimizer=optimizer())
    assert_same_run(tmp_path / "stopped", tmp_path / "whole")
    assert "trace" in str(jax.tree.structure(final_state(tmp_path / "whole")[0]["optimizer"]))
    assert metrics(tmp_path / "whole")[-1]["loss"] != metrics(workdir)[-1]["loss"]
    for other in None, optax.sgd(1.0):
        with pytest.raises(EsimError, match="another optimiser"):
            fit_tiny(workdir=tmp_path / "whole", optimizer=other)


@pytest.mark.parametrize(
    "other",
    [
        optax.adamw(1.0, weight_decay=1e-4),
        optax.adam(1.0, b1=0.85),
        optax.adam(optax.piecewise_constant_schedule(1.0, {5000: 0.1})),
    ],
    ids=["decay", "momentum", "schedule"],
)
def test_optimisers_of_one_shape_are_told_apart(workdir, other):
    spec, params = read_spec(workdir), {"embedding": np.ones((4, 3))}
    prints = [
        choose_optimizer(spec, x, params)[1] for x in (optax.adam(1.0), optax.adam(1.0), other)
    ]
    assert [are_alike(prints[0], own) for own in prints[1:]] == [True, False]


def test_what_is_no_optimiser_is_refused(fit_tiny):
    with pytest.raises(EsimError, match="at a learning rate of 1"):
        fit_tiny(optimizer="adam")
