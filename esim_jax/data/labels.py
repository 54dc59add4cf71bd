"""Labels: how they are spelt, which ones a model has, and how a file's map onto those."""

import bisect
import functools
import logging
import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence

from esim_jax.config import ReadOptions
from esim_jax.errors import EsimError
from esim_jax.text.tokenizers import normalize

log = logging.getLogger(__name__)

NLI_LABELS = ("entailment", "neutral", "contradiction")
USUAL_LABELS = {*NLI_LABELS, "-", "-1", "0", "1", "2", "yes", "no", "true", "false"}
UNLABELLED = ""
# The labels of pairs whose layout implies them.
NON_MATCH = "0"
MATCH = "1"
# What a spreadsheet shows for a value that its formula could not find.
SPREADSHEET_ERRORS = {"#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"}

_CUT_OPTION = "data.cut_scores (--cut-scores)"
_GRADES_ADVICE = (
    "To learn grades, use the config similarity (or rank, for relevance); to make classes of "
    f"them, set {_CUT_OPTION}"
)
_MEANS_A_MATCH = (
    "1", "yes", "true", "y", "t", "match", "matched", "same", "similar", "duplicate", "paraphrase",
    "equivalent", "relevant", "correct", "positive", "pos", "entailment", "是", "相似", "匹配",
)  # fmt: skip
_SPELLINGS = {
    "contradictory": "contradiction", "contradicts": "contradiction", "contradict": "contradiction",
    "entails": "entailment", "entailed": "entailment", "entail": "entailment",
}  # fmt: skip
_RARE = 100  # times fewer rows than the average label
_DIGITS = ("0", "1", "2")
_INITIALS = ("e", "n", "c")  # ANLI's
_NUMBER = re.compile(r"[-+]?\d{1,15}(?:[.,]\d*)?(?:e[-+]?\d{1,2})?")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+(?:e[-+]?\d+)?")


def normalize_label(value: object) -> str:
    """Return a label's one spelling: ` Entailment` is `entailment`, and `1.0` is `1`."""
    if value is None:
        return UNLABELLED
    label = normalize(str(value)).strip().casefold().replace("−", "-")
    if _NUMBER.fullmatch(label) and to_number(label).is_integer():
        return str(int(to_number(label)))
    return label


def is_number(text: str) -> bool:
    """Return whether text is a number, with a decimal point or a decimal comma."""
    return bool(_NUMBER.fullmatch(text) or _FRACTION.fullmatch(text))


def is_fraction(text: str) -> bool:
    """Return whether a normalised label is a number that is not whole."""
    return bool(_FRACTION.fullmatch(text))


def to_number(text: str) -> float:
    """Parse text for which `is_number` holds."""
    return float(text.replace(",", "."))


def are_numbers(labels: Sequence[str]) -> bool:
    """Return whether labels are all class numbers."""
    return all(label.isdecimal() for label in labels)


def parse_cuts(text: str) -> list[float]:
    """Parse `2,4` into the scores at which each class after the first begins."""
    cuts = [cut.strip() for cut in text.split(",")] if text else []
    if not all(map(is_number, cuts)):
        raise EsimError(f"{_CUT_OPTION} is {text!r}; give numbers, such as 2.5 or 2,4")
    return sorted(map(float, cuts))


def split_label_map(text: str) -> list[tuple[str, str]]:
    """Split `old=new,old=new` into its names, as they are written. An old one may have commas."""
    entries = re.findall("([^=]*)=([^=,]*)(?:,|$)", text)
    if ",".join(map("=".join, entries)) != text:
        raise EsimError(f"the label map {text!r} must have the form old=new,old=new")
    return entries


def parse_label_map(text: str) -> dict[str, str]:
    """Parse `old=new,old=new` into normalised labels."""
    return {normalize_label(old): normalize_label(new) for old, new in split_label_map(text)}


def label_reader(options: ReadOptions, class_names: Sequence[str] = ()) -> Callable[[str], str]:
    """Return a function from a label as it is written to the label that it stands for."""
    ignored = {
        "-",
        *map(normalize_label, SPREADSHEET_ERRORS),
        *map(normalize_label, options.ignore_labels.split(",")),
    }
    renamed = parse_label_map(options.map_labels)
    cuts = parse_cuts(options.cut_scores)
    names = {str(number): normalize_label(name) for number, name in enumerate(class_names)}
    if names:
        names["-1"] = UNLABELLED

    @functools.lru_cache(maxsize=256)
    def read(written: str) -> str:
        label = normalize_label(written)
        if cuts and is_number(label) and label not in ignored:
            label = str(bisect.bisect(cuts, to_number(label)))
        elif label not in renamed and label not in ignored:
            label = names.get(label, label)
        return renamed.get(label, UNLABELLED if label in ignored else label)

    return read


def choose_labels(name: str, counts: Mapping[str, int]) -> tuple[str, ...]:
    """Return the labels of a model that is trained on rows with these label counts."""
    labels = counts.keys() - {UNLABELLED}
    if labels == {"-1"} or hides_labels(labels):
        labels.discard("-1")
    if {_SPELLINGS.get(label, label) for label in labels} == set(NLI_LABELS):
        return NLI_LABELS
    if labels == {"-1", "0", "1"} and counts["-1"] * 2 < min(counts["0"], counts["1"]):
        raise EsimError(
            f"{name}: few rows have the label -1, beside 0 and 1. If it means no label, set "
            "data.ignore_labels=-1; if it is a class, rename it with data.map_labels=-1=NAME"
        )
    rows = sum(counts[label] for label in labels)
    _check_label_column(name, labels, rows)
    min_count = max(2, rows / len(labels) / _RARE)
    rare = {label for label in labels if counts[label] < min_count}
    if rare:
        log.warning(
            "%s: few rows have the label %s; if that is a slip, or a row of totals, leave them out "
            "with data.ignore_labels",
            name,
            _listed(rare),
        )
    return in_order(labels)


def _check_label_column(name: str, labels: Collection[str], rows: int) -> None:
    fractions = list(filter(is_fraction, labels))
    if not labels:
        cause = "no row has a label"
    elif len(labels) == 1:
        cause = f"every row has the label {_listed(labels)}"
    elif fractions:
        cause = f"it holds fractional scores, such as {min(fractions)}"
    elif len(labels) > 5 and len(labels) * 2 > rows:
        cause = f"most rows have a new value ({len(labels):,} in {rows:,} rows)"
    else:
        return
    advice = "Choose the right one with data.columns"
    if fractions or _look_graded(labels):
        advice += f". {_GRADES_ADVICE}"
    raise EsimError(f"{name}: this is not a label column: {cause}. {advice}")


def positive_index(labels: Sequence[str], positive_label: str) -> int | None:
    """Return which of two labels means a match: `positive_label`, or else one such as `yes`."""
    if positive_label:
        wanted = normalize_label(positive_label)
        return labels.index(wanted) if wanted in labels else None
    matches = [index for index, label in enumerate(labels) if label in _MEANS_A_MATCH]
    # Beside 2 or 5, the label 1 may well be the lowest grade.
    has_higher = any(label.isdecimal() and label not in ("0", "1") for label in labels)
    if len(labels) <= 2 and len(matches) == 1 and not has_higher:
        return matches[0]
    return None


def require_positive(labels: Sequence[str], positive_label: str, purpose: str) -> int:
    """Return which label means a match, or raise an error that says what `purpose` needs."""
    if len(labels) != 2:
        advice = "Train on two, merged with data.map_labels, or predict each label's probability"
        advice = _GRADES_ADVICE if _look_graded(labels) else advice
        raise EsimError(
            f"{purpose} needs two labels, a match and a non-match, not {_listed(labels)}. {advice}"
        )
    index = positive_index(labels, positive_label)
    if index is None:
        raise EsimError(
            f"{purpose} needs to know which of {_listed(labels)} means a match; train with "
            "data.positive_label set to it"
        )
    return index


def in_order(labels: Collection[str]) -> tuple[str, ...]:
    """Sort labels into the order of a model's logits."""
    if set(labels) <= set(NLI_LABELS):
        return tuple(label for label in NLI_LABELS if label in labels)
    if all(map(_NUMBER.fullmatch, labels)):
        return tuple(sorted(labels, key=to_number))
    return tuple(sorted(labels))


def as_model_labels(labels: Collection[str], model_labels: Sequence[str]) -> dict[str, int]:
    """Return the index among a model's labels of each label that stands for one of them."""
    aliases = _DIGITS if set(labels) == set(_DIGITS) else _INITIALS
    if set(model_labels) == set(NLI_LABELS) and set(labels) <= set(aliases):
        log.info("taking %s as %s", ", ".join(aliases), ", ".join(NLI_LABELS))
        return {label: model_labels.index(NLI_LABELS[aliases.index(label)]) for label in labels}
    by_spelling = {_SPELLINGS.get(label, label): i for i, label in enumerate(model_labels)}
    spelt = {label: by_spelling.get(_SPELLINGS.get(label, label)) for label in labels}
    index = {label: i for label, i in spelt.items() if i is not None}
    return index | {label: i for i, label in enumerate(model_labels) if label in labels}


def match_labels(name: str, labels: Sequence[str], model_labels: Sequence[str]) -> list[int]:
    """Return each label's index among a model's, or -1 if its rows are to be left out."""
    present = set(labels) - {UNLABELLED}
    if "-1" not in model_labels and (present == {"-1"} or hides_labels({*present, *model_labels})):
        present.discard("-1")
    if not present:
        raise no_labels(name)
    index = as_model_labels(present, model_labels)
    if present <= index.keys():
        return [index.get(label, -1) for label in labels]
    if any(map(is_fraction, present)):
        raise EsimError(f"{name} holds fractional scores, and the model has none. {_GRADES_ADVICE}")
    advice = f". {_GRADES_ADVICE}" if _look_graded(present) else ""
    unknown = sorted(present - index.keys())[:10]
    example = shlex.quote(",".join(f"{label[:60]}={model_labels[0]}" for label in unknown))
    raise EsimError(
        f"{name} has the labels {_listed(present)}, and the model has {_listed(model_labels)}; "
        f"rename the file's with data.map_labels, as in --map-labels {example}, or in eval the "
        f"model's with --map-predictions{advice}"
    )


def hides_labels(labels: Collection[str]) -> bool:
    """Return whether -1 means no label, as it does beside 0, 1 and 2 and no other negative."""
    others = set(labels) - {"-1", UNLABELLED}
    return set(_DIGITS) <= others and not any(label.startswith("-") for label in others)


def no_labels(name: str) -> EsimError:
    """Return the error for data that must have labels, and has none."""
    return EsimError(f"{name}: no row has a label, so there is nothing to score; use predict")


def _look_graded(labels: Collection[str]) -> bool:
    return len(labels) > 2 and all(map(is_number, labels))


def _listed(labels: Collection[str]) -> str:
    shown = [repr(label[:30]) for label in sorted(labels)[:10]]
    if len(labels) > 10:
        shown.append("...")
    return ", ".join(shown)
