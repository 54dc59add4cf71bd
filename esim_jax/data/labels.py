"""Labels: one spelling for each, a model's set, and how a file's labels map onto it."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence

from esim_jax.data.words.tokens import normalize
from esim_jax.errors import EsimError

log = logging.getLogger(__name__)

NLI_LABELS = ("entailment", "neutral", "contradiction")
COMMON_LABELS = {*NLI_LABELS, "-", "-1", "0", "1", "2", "yes", "no", "true", "false"}
UNLABELLED = ""
CUT_OPTION = "data.cut_scores (--cut-scores)"
NON_MATCH, MATCH = "0", "1"  # where a file's layout implies the labels

_MEANS_A_MATCH = (
    "1", "yes", "true", "y", "t", "match", "same", "similar", "duplicate", "paraphrase",
    "equivalent", "relevant", "correct", "positive", "pos", "entailment", "是", "相似", "匹配",
)  # fmt: skip
_SPELLINGS = {
    "contradictory": "contradiction", "contradicts": "contradiction", "contradict": "contradiction",
    "entails": "entailment", "entailed": "entailment", "entail": "entailment",
}  # fmt: skip
_CUT_ADVICE = f"Cut them into classes with {CUT_OPTION}"
_RARE = 100  # times fewer rows than the average label
_DIGITS = ("0", "1", "2")
_INITIALS = ("e", "n", "c")  # ANLI's
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d*)?(?:e[-+]?\d{1,2})?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:e[-+]?\d+)?")


def normalize_label(value: object) -> str:
    """` Entailment` is `entailment`, and `1.0` is `1`."""
    label = "" if value is None else normalize(str(value)).strip().casefold().replace("−", "-")
    if _NUMBER.fullmatch(label) and (number := float(label.replace(",", "."))).is_integer():
        return str(int(number))
    return label


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text) or _FRACTION.fullmatch(text))


def parse_cuts(text: str) -> list[float]:
    """The scores at which each class after the first begins."""
    cuts = [cut.strip() for cut in text.split(",")] if text else []
    if not all(map(is_number, cuts)):
        raise EsimError(f"{CUT_OPTION} is {text!r}; give numbers, such as 2.5 or 2,4")
    return sorted(map(float, cuts))


def parse_label_map(text: str) -> dict[str, str]:
    """`old=new,old=new`."""
    entries = [entry.split("=") for entry in text.split(",")] if text else []
    if any(len(entry) != 2 for entry in entries):
        raise EsimError(f"the label map {text!r} must have the form old=new,old=new")
    return {normalize_label(old): normalize_label(new) for old, new in entries}


def choose_labels(name: str, counts: Mapping[str, int]) -> tuple[str, ...]:
    """The label set of a model that is trained on rows with these labels."""
    found = counts.keys() - {UNLABELLED}
    if found in ({"-1"}, {"-1", *_DIGITS}):
        found.remove("-1")
    if (usual := {_SPELLINGS.get(label, label) for label in found}) == set(NLI_LABELS):
        return in_order(usual)
    if found == {"-1", "0", "1"} and counts["-1"] * 2 < min(counts["0"], counts["1"]):
        log.warning(
            "%s: few rows have the label -1; if it means none, set data.ignore_labels=-1", name
        )
    rows = sum(counts[label] for label in found)
    if not found:
        cause = "no row has a label;"
    elif len(found) == 1:
        cause = f"every row has the label {_listed(found)};"
    elif fractions := [label for label in found if _FRACTION.fullmatch(label)]:
        cause = f"it holds fractional scores, such as {min(fractions)}. {_CUT_ADVICE}, or"
    elif len(found) > 5 and len(found) * 2 > rows:
        cause = f"most rows have a new value ({len(found):,} in {rows:,} rows);"
    else:
        if rare := {label for label in found if counts[label] < max(2, rows / len(found) / _RARE)}:
            log.warning(
                "%s: few rows have the label %s; if that is a slip, or a row of totals, leave them "
                "out with data.ignore_labels",
                *(name, _listed(rare)),
            )
        return in_order(found)
    raise EsimError(f"{name}: this is not a label column: {cause} choose it with data.columns")


def positive_index(labels: Sequence[str], chosen: str) -> int | None:
    """Which of two labels means a match, if that is plain or `chosen`."""
    if chosen and normalize_label(chosen) in labels:
        return labels.index(normalize_label(chosen))
    found = [index for index, label in enumerate(labels) if label in _MEANS_A_MATCH]
    graded = any(
        label.isdecimal() and label not in _DIGITS[:2] for label in labels
    )  # 1 and 2, or 1 and 5
    plain = len(labels) <= 2 and len(found) == 1 and not graded
    return found[0] if plain and not chosen else None


def require_positive(labels: Sequence[str], chosen: str, purpose: str) -> int:
    if len(labels) != 2:
        raise EsimError(
            f"{purpose} needs two labels, a match and a non-match, not {_listed(labels)}"
        )
    if (index := positive_index(labels, chosen)) is None:
        raise EsimError(
            f"{purpose} needs to know which of {_listed(labels)} means a match; train with "
            "data.positive_label set to it"
        )
    return index


def in_order(labels: Collection[str]) -> tuple[str, ...]:
    """The order of a model's logits."""
    if set(labels) <= set(NLI_LABELS):
        return tuple(label for label in NLI_LABELS if label in labels)
    numeric = all(map(_NUMBER.fullmatch, labels))
    return tuple(sorted(labels, key=float) if numeric else sorted(labels))


def match_labels(name: str, found: Sequence[str], known: Sequence[str]) -> list[int]:
    """The index in `known` of each label in `found`, or -1 for rows that are left out."""
    index = {label: i for i, label in enumerate(known)}
    present = set(found) - {UNLABELLED}
    if "-1" not in index and (present == {"-1"} or set(_DIGITS) <= present | index.keys()):
        present.discard("-1")
    usual = {_SPELLINGS.get(label, label): i for label, i in index.items()}
    spelt = {label: _SPELLINGS.get(label, label) for label in present}
    index = {label: usual[spelt[label]] for label in present if spelt[label] in usual} | index
    if set(known) == set(NLI_LABELS):
        for aliases, fits in (_DIGITS, present.__eq__), (_INITIALS, present.__le__):
            if present and fits(set(aliases)):
                log.info("%s: taking %s as %s", name, ", ".join(aliases), ", ".join(NLI_LABELS))
                index = {a: index[label] for a, label in zip(aliases, NLI_LABELS, strict=True)}
    if not present:
        raise EsimError(f"{name}: no row has a label, so there is nothing to score; use predict")
    if not present <= index.keys() and any(map(_FRACTION.fullmatch, present)):
        raise EsimError(f"{name} holds fractional scores. {_CUT_ADVICE}")
    if not present <= index.keys():
        raise EsimError(
            f"{name} has the labels {_listed(present)}, and the model has {_listed(known)}; rename "
            "the file's with data.map_labels (--map-labels old=new,...), or the model's with "
            "--map-predictions"
        )
    return [index[label] if label in present else -1 for label in found]


def are_numbers(labels: Sequence[str]) -> bool:
    return all(label.isdecimal() for label in labels)


def _listed(labels: Sequence[str] | set[str]) -> str:
    shown = [repr(label[:30]) for label in sorted(labels)[:10]]
    return ", ".join(shown) + (", ..." if len(labels) > 10 else "")
