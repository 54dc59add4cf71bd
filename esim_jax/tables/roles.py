"""Decide which column is which.

A column gets its role from the caller's option, from its name in training, from a known name, or
from being the only possibility. Anything else is refused.
"""

from dataclasses import replace
from typing import Any

from esim_jax.data.labels import USUAL_LABELS, normalize_label
from esim_jax.data.pairs import LabelKind, Reading, Roles
from esim_jax.data.soft_labels import probability_columns
from esim_jax.errors import EsimError
from esim_jax.tables import names
from esim_jax.tables.columns import (
    ROLES,
    Columns,
    holds_ids,
    holds_numbers,
    holds_phrases,
    holds_sentences,
    holds_words,
    parse_columns,
    recur,
)
from esim_jax.tables.names import is_id, is_unnamed, name_key


def find_roles(columns: Columns, kind: LabelKind, option: str, reading: Reading) -> Roles:
    """Return the roles of a table's columns."""
    chosen = _chosen(columns, kind, option)
    roles = Roles(**chosen)
    is_settled = bool(roles.premise and roles.hypothesis)
    if not roles.premise and not roles.hypothesis:
        roles = _as_trained(columns, kind, roles, reading)
    if kind == "relevance" and not roles.hypothesis and not roles.label:
        roles = _as_faq(columns, roles)
    if kind == "relevance" and name_key(roles.hypothesis) in names.INTENTS:
        roles = _with_answer(columns, roles, chosen)
    has_order = bool(roles.premise or roles.hypothesis)
    is_settled |= name_key(roles.hypothesis) in names.INTENTS
    if kind != "none" and "split" not in chosen:
        roles = replace(roles, split=roles.split or _named_split(columns))
    if kind == "relevance" and not roles.hypothesis and not columns.among(names.LABELS):
        roles = _with_named_candidates(columns, roles)
    if not roles.premise or not roles.hypothesis:
        roles = _with_texts(columns, kind, roles, reading)
    roles = replace(
        roles,
        premise_parse=roles.premise_parse or _parse_of(columns, roles.premise),
        hypothesis_parse=roles.hypothesis_parse or _parse_of(columns, roles.hypothesis),
    )
    names_the_label = name_key(roles.hypothesis) in names.LABEL_NAMES
    if kind != "none" and not (
        roles.label or roles.negatives or "label" in chosen or names_the_label
    ):
        label = _label(columns, kind, roles, is_settled, reading.labels_optional)
        roles = replace(roles, label=label)
    if kind == "relevance" and not roles.label:
        roles = replace(roles, not_labels=tuple(_unused(columns, roles)))
        if not has_order and not roles.negatives and not reading.labels_optional:
            roles = _with_entry_second(columns, roles)
    if len({roles.premise, roles.hypothesis, roles.label}) < 3:
        raise columns.refusal("one column has two roles")
    if kind != "none" and "split" not in chosen:
        _refuse_unnamed_split(columns, roles)
    return roles


def _chosen(columns: Columns, kind: LabelKind, option: str) -> dict[str, Any]:
    """Return the roles that the option gives. For a ranker, further texts are non-matches."""
    items = parse_columns(option)
    chosen: dict[str, Any] = {"negatives": ()}
    for position, (role, name) in enumerate(items):
        column = columns.resolve(name)
        is_further_text = position > 1 and holds_sentences(columns.filled.get(column, []))
        if not role and kind == "relevance" and is_further_text:
            role = "negative"
        if not role and position >= len(ROLES):
            raise EsimError("data.columns (--columns) has more columns than there are roles")
        role = role or ROLES[position]
        if role != "negative":
            chosen[role] = column
        elif column:
            chosen["negatives"] += (column,)
    return chosen


def _as_trained(columns: Columns, kind: LabelKind, roles: Roles, reading: Reading) -> Roles:
    """Give columns the roles that they had in training, if its two texts are here."""
    for known in reading.roles:
        texts = columns.among([known.premise, known.hypothesis])
        # A position says less than a name, so such a column must also hold text.
        if len(texts) < 2 or any(
            is_unnamed(c) and not holds_words(columns.filled[c]) for c in texts
        ):
            continue
        roles = replace(roles, premise=texts[0], hypothesis=texts[1])
        if kind == "none" or roles.label or roles.negatives:
            return roles
        return replace(
            roles,
            label=columns.named(known.label),
            more_matches=tuple(columns.among(known.more_matches)),
            negatives=tuple(columns.among(known.negatives)),
            not_labels=tuple(columns.among(known.not_labels)),
        )
    return roles


def _as_faq(columns: Columns, roles: Roles) -> Roles:
    """Take a column of questions and one of intents, unless another text is plainly the second."""
    questions = [roles.premise] if roles.premise else columns.among(names.QUESTIONS)
    intents = columns.among(names.INTENTS)
    if len(questions) != 1 or not intents:
        return roles
    faq = replace(roles, premise=questions[0], hypothesis=intents[0])
    unused = _unused(columns, faq)
    others = [c for c in unused if name_key(c) not in {*names.ANSWERS, *names.REMARKS}]
    if any(holds_sentences(columns.filled[column]) for column in others):
        return roles
    is_labelled = columns.among([*names.LABELS, *names.GRADES])
    return roles if is_labelled and name_key(intents[0]) not in names.LABEL_NAMES else faq


def _with_answer(columns: Columns, roles: Roles, chosen: dict[str, Any]) -> Roles:
    """Give the entries of an FAQ their column of answers, if there is one."""
    answers = [c for c in columns.among(names.ANSWERS) if c not in roles.by_column()]
    return replace(roles, answer=answers[0]) if answers and "answer" not in chosen else roles


def _with_entry_second(columns: Columns, roles: Roles) -> Roles:
    """Make the column that recurs an FAQ's entries, where only the file's order put it first."""
    first, second = roles.premise, roles.hypothesis
    is_named = set(names.words_of(first)) & names.QUERIES or columns.lists
    if is_named or not recur(columns.values[first]) or recur(columns.values[second]):
        return roles
    if holds_phrases(columns.filled[first]):
        cause = (
            f"{first!r} recurs, so it could hold an FAQ's entries, or queries of several matches"
        )
        raise columns.refusal(cause, [second, first], [first, second])
    return replace(roles, premise=second, hypothesis=first)


def _with_named_candidates(columns: Columns, roles: Roles) -> Roles:
    """Take the columns or lists whose names say that they are matches or non-matches."""
    texts = [
        column
        for column in _unused(columns, roles)
        if holds_sentences(columns.filled[column]) or column in columns.lists
    ]
    matches = [c for c in texts if set(names.words_of(c)[:1]) & set(names.MATCHES)]
    negatives = [c for c in texts if name_key(c).startswith(names.NON_MATCHES)]
    return replace(
        roles,
        hypothesis=matches[0] if matches else "",
        more_matches=tuple(matches[1:]),
        negatives=(*roles.negatives, *negatives),
    )


def _with_texts(columns: Columns, kind: LabelKind, roles: Roles, reading: Reading) -> Roles:
    """Find the texts that have no role yet: a known pair of names, or the only possibility."""
    given = list(filter(None, (roles.premise, roles.hypothesis)))
    pairs = [pair for pair in map(columns.among, names.PAIRS) if len(pair) == 2]
    pairs = [pair for pair in pairs if set(given) <= set(pair)]
    label = columns.among([*names.LABELS, *names.GRADES])[:1]
    if len(pairs) > 1:
        readings = [pair + label for pair in pairs]
        raise columns.refusal("several pairs of columns could be the two texts", *readings)
    texts = [c for c in pairs[0] if c not in given] if pairs else _texts(columns, kind, roles)
    if len(given + texts) != 2:
        ids = list(filter(is_id, columns.values))
        if len(ids) > 1 and not texts:
            raise EsimError(
                f"{columns.table_name}: {ids[0]!r} and {ids[1]!r} hold ids, not texts; join each "
                "id to its text first, for example with pandas.merge"
            )
        readings = [(given + texts)[:2] + label] if len(given + texts) > 2 else []
        if kind == "relevance" and readings and not label:
            readings.append(given + texts)  # a query, its match, and non-matches
        raise columns.refusal("cannot tell which two columns hold the texts", *readings)
    if not given and not pairs:
        texts = _in_order(columns, texts, label, reading, ranks=kind == "relevance")
    roles = replace(roles, premise=roles.premise or texts[0])
    return replace(roles, hypothesis=roles.hypothesis or texts[-1])


def _texts(columns: Columns, kind: LabelKind, roles: Roles) -> list[str]:
    """Return the unused columns of sentences and, if those are too few, of shorter texts."""
    unused = [c for c in _unused(columns, roles) if "_parse" not in c]
    labels = columns.among(names.LABELS)
    sentences = [c for c in unused if c not in labels and _are_texts(columns.filled[c])]
    if len(sentences) + bool(roles.premise) + bool(roles.hypothesis) > 1:
        return sentences
    is_pair = len(unused) == 2
    texts = []
    for column in unused:
        values = columns.filled[column]
        if column in labels:  # alone beside an FAQ's questions, labels are its entries
            are_entries = not set(map(normalize_label, values)) <= USUAL_LABELS
            is_text = is_pair and kind == "relevance" and are_entries
        else:
            has_the_name = bool(names.TEXTS & set(names.words_of(column)))
            could_be_text = is_pair or has_the_name or not recur(values) or holds_phrases(values)
            is_text = could_be_text and holds_words(values)
        if column in sentences or is_text:
            texts.append(column)
    return texts


def _are_texts(values: list[str]) -> bool:
    """Return whether values are sentences, or short queries: some label is always one word."""
    return holds_sentences(values) or (bool(values) and all(" " in x.strip() for x in values))


def _in_order(
    columns: Columns, texts: list[str], label: list[str], reading: Reading, *, ranks: bool
) -> list[str]:
    """Order two texts by their names. Only where that does not matter, keep the file's order."""
    ranks = ranks or reading.ranks

    def place(column: str) -> int:
        words = set(names.words_of(column))
        if any(name_key(column) == name_key(roles.premise) for roles in reading.roles):
            return -4
        if any(name_key(column) == name_key(roles.hypothesis) for roles in reading.roles):
            return 4
        if words & names.HYPOTHESES or column in label:
            return 2
        if words & names.QUERIES:
            return -3
        if words & names.PREMISES:
            return -2
        if words & names.PASSAGES:
            return 1 if ranks else -1
        return 0

    if all(map(is_unnamed, texts)):
        return texts
    if place(texts[0]) != place(texts[1]):
        return sorted(texts, key=place)
    first, second = sorted(texts, key=name_key)
    ends = name_key(first)[-1:] + name_key(second)[-1:]
    if name_key(first)[:-1] == name_key(second)[:-1] and ends in ("01", "12", "ab"):
        return [first, second]
    if reading.is_ordered:
        cause = "the order of the two texts matters to this model, and their names do not give it"
        raise columns.refusal(cause, texts + label, texts[::-1] + label)
    return texts


def _label(
    columns: Columns, kind: LabelKind, roles: Roles, is_settled: bool, optional: bool
) -> str:
    """Return the label's column, or "" where there need be none."""
    texts = [roles.premise, roles.hypothesis]
    unused = _unused(columns, roles)
    labels = [c for c in columns.among(names.LABELS) if c not in texts]
    grades = [c for c in columns.among(names.GRADES) if c in unused]
    scores = [c for c in columns.among(names.SCORES) if c in unused]
    others = [c for c in unused if name_key(c) not in names.REMARKS and columns.filled[c]]

    def refusal(cause: str, candidates: list[str]) -> EsimError:
        readings = [[*texts, column] for column in candidates[:3]]
        if kind == "relevance" or optional:
            cause += ". With the two texts alone, " + (
                "the pairs are unlabelled" if optional else "every row is a match"
            )
            readings.append(texts)
        return columns.refusal(cause, *readings)

    if kind == "grades":
        others = [c for c in others if holds_numbers(columns.filled[c]) or c in scores]
        named = grades + [c for c in labels if c in others]
        named = named + scores if named else []
    elif labels:
        named = _distinct_labels(columns, labels)
    elif is_settled and (kind == "relevance" or optional):
        return ""
    else:
        named = grades + scores if grades else []
    if len(named) > 1:
        raise refusal(f"{' and '.join(named)} could each be the label", named)
    if named:
        return named[0]
    if kind == "grades" and labels and not others:
        return labels[0]  # what is wrong with its values is said later, with the line
    others = [c for c in others if not (is_unnamed(c) and holds_ids(columns.filled[c]))]
    others = [c for c in others if c not in roles.not_labels]
    has_no_header = all(map(is_unnamed, columns.values))
    if len(others) == 1 and not holds_sentences(columns.filled[others[0]]):
        # An FAQ's score rates its entries. Relevance needs several candidates for a query.
        queries = columns.values[roles.premise]
        rates_entries = kind == "relevance" and len(set(queries)) == len(queries)
        if has_no_header or (others == scores and not rates_entries):
            return others[0]
    if probability_columns(tuple(columns.values)):
        return ""
    if len(others) > 1:
        raise refusal(f"{' and '.join(others[:4])} could each be the label", others)
    if kind != "relevance" and not optional:
        raise refusal("found no label column, which training and scoring need", others or unused)
    if others:
        raise refusal(f"{others[0]!r} may say which rows match, and is no label's name", others)
    return ""


def _distinct_labels(columns: Columns, labels: list[str]) -> list[str]:
    """Return the first column with a label's name, and those that disagree with it."""
    first, *others = labels
    distinct = [first]
    for other in others if name_key(first) != names.GOLD_LABEL else ():
        rows = zip(columns.values[first], columns.values[other], strict=True)
        both = {(normalize_label(a), normalize_label(b)) for a, b in rows if a and b}
        if not len(both) == len({a for a, _ in both}) == len({b for _, b in both}):
            distinct.append(other)
    return distinct


def _named_split(columns: Columns) -> str:
    splits = [column for column in columns.among(names.SPLITS) if column not in columns.lists]
    return splits[0] if splits else ""


def _refuse_unnamed_split(columns: Columns, roles: Roles) -> None:
    """Refuse a column of nothing but `train`, `dev` and `test`, whose name is not a split's."""
    for column in _unused(columns, roles):
        marks = {names.SPLIT_MARKS.get(name_key(cell)) for cell in columns.filled[column]}
        if {"train"} < marks and None not in marks and not roles.split:
            cause = f"{column!r} may mark rows as train, dev or test. Nothing after split= says no"
            raise columns.refusal(cause, [f"split={column}"], ["split="])


def _parse_of(columns: Columns, column: str) -> str:
    return columns.named(f"{column}_binary_parse") or columns.named(f"{column}_parse")


def _unused(columns: Columns, roles: Roles) -> list[str]:
    """Return the columns that have no role, and are neither ids nor empty."""
    taken = {*roles.by_column(), *probability_columns(tuple(columns.values))}
    if "column_1" in columns.values and "column_2" not in columns.values:
        taken.add("column_1")  # pandas gives its index no name
    return [
        column
        for column, values in columns.filled.items()
        if column not in taken and not is_id(column) and (values or column in columns.lists)
    ]
