from esim_jax.config_loading import freeze
from tests.helpers import FAULTS, loaded


def test_pairs_with_two_labels_are_counted(caplog):
    path = FAULTS / "conflicts.csv"
    loaded(
        freeze(
            "custom",
            {"data.train": path, "data.dev": FAULTS / "minus-one.csv", "data.ignore_labels": "-1"},
        )
    )
    assert "train: 12 pairs have more than one label" in caplog.text
