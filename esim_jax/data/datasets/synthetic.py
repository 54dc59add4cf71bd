"""Synthetic pairs from a small seeded grammar, for the demo and the tests.

A scene has four attributes. The premise states three and the hypothesis one. The label is neutral
if the premise omits that one, and otherwise says whether the values agree. Each sentence is
distributed alike under all three labels, so a model must read both.
"""

import random
from collections.abc import Iterator

from esim_jax.data.labels import NLI_LABELS

SIZES = {"train": 6000, "dev": 600, "test": 600}

_SUBJECTS = ("man", "woman", "boy", "girl", "chef", "dancer", "farmer", "student")
_ATTRIBUTES = {
    "mood": ("happy", "tired", "nervous", "calm"),
    "clothes": ("in red", "in blue", "in green", "in black", "in white"),
    "action": ("running", "sleeping", "singing", "reading", "swimming"),
    "place": ("at the beach", "at the market", "near a lake", "on a stage", "near a school"),
}


def synthetic_split(split: str) -> Iterator[dict[str, str]]:
    """Yield a split's records, which are the same on every call. No pair is in two splits."""
    rng = random.Random(0)
    pairs: dict[tuple[str, str], str] = {}
    for name, size in SIZES.items():
        start = len(pairs)
        while len(pairs) < start + size:
            label = NLI_LABELS[len(pairs) % 3]
            pairs[_sentences(rng, label)] = label
        if name == split:
            for (premise, hypothesis), label in list(pairs.items())[start:]:
                yield {"sentence1": premise, "sentence2": hypothesis, "gold_label": label}
            return


def _sentences(rng: random.Random, label: str) -> tuple[str, str]:
    def pick(options: tuple[str, ...]) -> str:
        return options[int(rng.random() * len(options))]  # only random() is fixed across Pythons

    subject = pick(_SUBJECTS)
    topic = pick(tuple(_ATTRIBUTES))
    scene = {name: pick(values) for name, values in _ATTRIBUTES.items()}
    claim = scene[topic]
    if label == "contradiction":
        claim = pick(tuple(value for value in _ATTRIBUTES[topic] if value != claim))
    others = tuple(name for name in _ATTRIBUTES if name != topic)
    scene[topic if label == "neutral" else pick(others)] = ""
    words = ["A", scene["mood"], subject, scene["clothes"], "is", scene["action"], scene["place"]]
    return " ".join(filter(None, words)) + ".", f"The {subject} is {claim}."
