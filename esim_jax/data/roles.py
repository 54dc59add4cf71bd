"""Decide which column is which.

The first that applies decides: the caller's option, the roles of training, known names, and then
the content. A guess at a label or a match comes with a warning.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from esim_jax.data import content, names
from esim_jax.data.columns import Columns
from esim_jax.data.labels import COMMON_LABELS, is_number, normalize_label
from esim_jax.data.names import COLUMNS_OPTION, MATCH_NAME, NEGATIVE_NAME, is_id, name_key
from esim_jax.data.pairs import Roles
from esim_jax.errors import EsimError

# What a caller needs. With "relevance", the layout may imply the labels: two texts are a match,
# and a query may have further columns, or lists, of matches and non-matches.
LabelKind = Literal["none", "classes", "grades", "relevance"]

# A text's place, if its name gives one. The others keep the table's order.
_PLACES = {-1: "premise|query|question|anchor|前提|问题", 1: "hypo|假设", 2: "^(hard)?neg"}
_MORE_PLACES = {-1: "evidence", 1: "claim"}
_RANK_FORM = "QUERY,CANDIDATE,LABEL, or QUERY,MATCH if every row matches, or QUERY,MATCH,NON_MATCH"


class RoleFinder:
    """Finds the roles of one table's columns, and collects `warnings` about its guesses.

    With `legacy`, it chooses as format version 2 did, so that an old run finds the same pairs.
    """

    def __init__(self, columns: Columns, kind: LabelKind, *, legacy: bool = False) -> None:
        self._columns = columns
        self._kind = kind
        self._legacy = legacy
        self._reads_lists = kind == "relevance" and not legacy
        self.warnings: list[str] = []

    def find(self, option: str, trained: Sequence[Roles] = (), *, is_pair: bool = False) -> Roles:
        """Return every role. `is_pair` says that the table is two texts, whatever they hold."""
        columns = self._columns
        roles = self._chosen(option)
        is_settled = self._kind == "relevance" and roles.premise and roles.hypothesis
        if not roles.premise and not roles.hypothesis:
            roles = self._with_trained(roles, trained)
        roles = self._with_known_names(roles)
        if self._kind == "relevance" and not (is_settled or roles.label or self._legacy):
            roles = self._with_named_candidates(roles)
        if not roles.premise or not roles.hypothesis:
            roles = self._with_texts(roles, is_pair)
        self._refuse_ids([roles.premise, roles.hypothesis])
        has_teacher = names.probability_columns(tuple(columns.values))
        has_labels = roles.label or roles.negatives or has_teacher or is_settled
        if self._kind != "none" and not has_labels:
            roles = replace(roles, label=self._label_by_content(roles))
        if len({roles.premise, roles.hypothesis, roles.label}) < 3:
            raise columns.unclear("one column has two roles")
        if self._reads_lists and roles.label and roles.hypothesis in columns.lists:
            raise EsimError(
                f"{columns.table_name}: {roles.hypothesis!r} holds lists, and {roles.label!r} is a "
                "label; give one candidate and its label a row, for example with pandas' explode"
            )
        if self._kind == "relevance" and not roles.label:
            roles = replace(roles, not_labels=tuple(columns.unused(roles)))
        return replace(
            roles,
            premise_parse=roles.premise_parse or columns.parse_of(roles.premise),
            hypothesis_parse=roles.hypothesis_parse or columns.parse_of(roles.hypothesis),
        )

    def _chosen(self, option: str) -> Roles:
        chosen = names.parse_columns(option)
        roles = [role or (*names.ROLE_ORDER, "")[min(i, 7)] for i, (role, _) in enumerate(chosen)]
        columns = [self._columns.resolve(column) for _, column in chosen]
        label = columns[roles.index("label")] if "label" in roles else ""
        if self._kind == "relevance" and label and self._holds_sentences(label):
            for i in range(roles.index("label"), len(roles)):
                if roles[i] == "label" or not (chosen[i].role or self._legacy):
                    roles[i] = "negative"
        if "" in roles:
            raise EsimError(f"{COLUMNS_OPTION} has more columns than there are roles")
        single = {r: c for r, c in zip(roles, columns, strict=True) if r != "negative"}
        negatives = tuple(c for r, c in zip(roles, columns, strict=True) if r == "negative" and c)
        return replace(Roles(negatives=negatives), **single)  # type: ignore[arg-type]

    def _with_trained(self, roles: Roles, trained: Sequence[Roles]) -> Roles:
        """Give columns the roles that they had in training, if its two texts are here."""
        columns = self._columns
        for known in trained:
            texts = columns.named(known.premise), columns.named(known.hypothesis)
            # A position says less than a name, so such a column must also hold sentences.
            if not all(c and (self._holds_sentences(c) or not names.is_unnamed(c)) for c in texts):
                continue
            roles = replace(roles, premise=texts[0], hypothesis=texts[1])
            if self._kind == "none" or roles.label or roles.negatives:
                return roles
            return replace(
                roles,
                label=columns.named(known.label),
                more_matches=tuple(filter(None, map(columns.named, known.more_matches))),
                negatives=tuple(filter(None, map(columns.named, known.negatives))),
                not_labels=tuple(map(columns.named, known.not_labels)),
            )
        return roles

    def _with_known_names(self, roles: Roles) -> Roles:
        columns = self._columns
        known = names.SENTENCE_NAMES[:-1] if self._legacy else names.SENTENCE_NAMES
        pair = next((pair for pair in known if all(map(columns.has, pair))), known[0])
        premise, hypothesis = (
            "" if c in roles.by_column() else c for c in map(columns.named, pair)
        )
        label = roles.label
        if not label and self._kind == "grades":
            label = columns.named_grade()
        if not label and self._kind != "none":
            label = columns.named_label()
        if not label and self._kind == "relevance" and not (self._legacy or roles.hypothesis):
            label = columns.named_grade()
        return replace(
            roles,
            premise=roles.premise or premise,
            hypothesis=roles.hypothesis or hypothesis,
            label=label,
            split=roles.split or columns.split(),
        )

    def _with_named_candidates(self, roles: Roles) -> Roles:
        """Take the columns or lists whose names say that they are matches or non-matches."""
        unused = self._columns.unused(roles, lists=self._columns.lists)
        texts = [c for c, v in unused.items() if self._holds_sentences(c) or content.holds_words(v)]
        texts = [
            c for c in texts if self._holds_sentences(c) or not content.holds_labels(unused[c])
        ]
        texts += [c for c in self._columns.lists if not any(self._columns.values[c])]
        matches = [c for c in texts if MATCH_NAME.search(name_key(c)) and not is_id(c)]
        negatives = [c for c in texts if NEGATIVE_NAME.search(name_key(c)) and not is_id(c)]
        if matches and not roles.hypothesis:
            roles = replace(roles, hypothesis=matches.pop(0))
        return replace(
            roles,
            more_matches=(*roles.more_matches, *matches),
            negatives=(*roles.negatives, *negatives),
        )

    def _with_texts(self, roles: Roles, is_pair: bool) -> Roles:
        """Find the missing sentence columns by their content."""
        given = list(filter(None, (roles.premise, roles.hypothesis)))
        texts = self._text_columns(roles, given)
        if is_pair:
            texts = [column for column in self._columns.values if column not in given]
        are_numbered = len({name_key(column)[:-1] for column in texts}) == 1  # q1 and q2
        if are_numbered:
            texts.sort(key=name_key)
        texts.sort(key=self._place)
        count = len(given + texts)
        if count == 3 and self._kind == "relevance" and not (roles.label or roles.negatives):
            if not (self._legacy or are_numbered):
                cause = "it has three texts, and no name says that one is a non-match"
                raise self._columns.unclear(cause, _RANK_FORM)
            roles = replace(roles, negatives=(texts.pop(),))
            self._guessed(f"{texts[-1]!r} is the match and {roles.negatives[0]!r} a non-match")
        elif count != 2:
            self._refuse_ids([c for c in self._columns.values if is_id(c) and count == 0])
            cause = "cannot tell which columns hold the two sentences"
            if self._kind != "relevance" and (count > 2 or self._columns.lists):
                cause += " (triplets and lists are for training and evaluating the config rank)"
            raise self._columns.unclear(cause)
        roles = replace(roles, premise=roles.premise or texts[0])
        return replace(roles, hypothesis=roles.hypothesis or texts[-1])

    def _place(self, column: str) -> int:
        hints = [*_PLACES.items()] if self._legacy else [*_PLACES.items(), *_MORE_PLACES.items()]
        return sum(place for place, hint in hints if re.search(hint, name_key(column)))

    def _text_columns(self, roles: Roles, given: list[str]) -> list[str]:
        """Return the columns of sentences or queries, or of single words if those are too few."""
        values = self._columns.values
        unused = {
            c: v for c, v in self._columns.unused(roles).items() if not names.label_column((c,))
        }
        texts = [c for c in unused if content.holds_sentences(unused[c]) and "_parse" not in c]
        rest = [c for c in unused if not content.holds_sentences(unused[c]) and not is_id(c)]
        beside = [values[column] for column in given + texts]
        first = next(iter(values), "")
        texts += [c for c in rest if content.holds_queries(values[c], beside, c == first)]
        if len(given + texts) < 2 and self._reads_lists:
            lists = self._columns.lists - roles.by_column().keys()
            texts += [c for c in lists if self._holds_sentences(c)]
        if len(given + texts) < 2:
            words = [c for c in rest if content.holds_words(unused[c])]
            texts += [c for c in words if roles.label or not content.holds_labels(unused[c])]
        return [column for column in values if column in texts]

    def _label_by_content(self, roles: Roles) -> str:
        unused = self._columns.unused(roles)
        skipped = {"prediction", *roles.not_labels}
        unused = {c: v for c, v in unused.items() if not is_id(c) and c not in skipped}
        labels = [
            c for c, v in unused.items() if content.holds_labels(v) and max(map(len, v)) <= 64
        ]
        if self._kind == "grades":
            labels = [c for c, values in unused.items() if content.holds_numbers(values)]
            # Grades such as "80%" get an error later, which names the row.
            labels = labels or [c for c in unused if name_key(c) in names.GRADE_NAMES]
        elif self._kind == "relevance":  # an FAQ's categories are no labels
            kinds = {c: set(map(normalize_label, unused[c])) - {""} for c in labels}
            labels = [c for c in labels if len(kinds[c]) == 2 or kinds[c] <= COMMON_LABELS]
            if labels and not self._legacy:  # a column of grades would be as good a guess
                labels = [c for c, v in unused.items() if c in labels or content.holds_numbers(v)]
        elif not labels:  # grades, whose error comes later, with advice
            labels = [c for c, v in unused.items() if all(map(is_number, v)) and "." in "".join(v)]
        if len(labels) > 1:  # pandas writes its index first, and a short one looks like labels
            labels = [c for c in labels if unused[c] != list(map(str, range(len(unused[c]))))]
        labels = labels or [c for c in unused if name_key(c) == "quality"]  # MRPC's
        if len(labels) > 1:
            raise self._columns.unclear(f"{' and '.join(labels[:4])} could each be the label")
        if not labels and self._kind != "relevance":
            raise self._columns.unclear("found no label column, which training and scoring need")
        if not labels:
            return self._no_label(roles, unused)
        if name_key(labels[0]) not in ("quality", *names.GRADE_NAMES):
            self._guessed(f"{labels[0]!r} is the label")
        return labels[0]

    def _no_label(self, roles: Roles, unused: dict[str, list[str]]) -> str:
        """Accept that every row is a match, unless a column could say otherwise."""
        if self._legacy:
            return ""
        grade = self._columns.named_grade()
        if grade in unused:
            return grade
        queries = self._columns.values[roles.premise]
        lists = self._columns.lists - {*roles.by_column(), *roles.not_labels}
        unused |= {c: v for c, v in self._columns.unused(roles, lists=lists).items() if c in lists}
        for column, filled in unused.items():
            cells = self._columns.values[column]
            is_ticked = len(set(filled)) == 1 and len(filled) < len(cells)
            varies = len(set(zip(queries, cells, strict=True))) > len(set(queries))
            is_named_so = names.JUDGEMENT_NAME.search(name_key(column))
            is_judgement = (varies or is_named_so) and content.holds_labels(filled)
            if content.holds_numbers(filled) or is_ticked or is_judgement:
                raise self._columns.unclear(f"{column!r} may say which rows match", _RANK_FORM)
        ignored = [*unused, *sorted(lists)]
        if ignored:
            self._guessed(f"every row is a match, whatever {ignored[0]!r} says")
        return ""

    def _refuse_ids(self, columns: Sequence[str]) -> None:
        ids = [c for c in columns if is_id(c) and not self._holds_sentences(c)]
        if len(ids) >= 2 and not self._legacy:
            raise EsimError(
                f"{self._columns.table_name}: {ids[0]!r} and {ids[1]!r} hold ids, not texts; join "
                "each id to its text first, for example with pandas.merge"
            )

    def _holds_sentences(self, column: str) -> bool:
        return content.holds_sentences(list(filter(str.strip, self._columns.values[column])))

    def _guessed(self, guess: str) -> None:
        name = self._columns.table_name
        self.warnings.append(f"{name}: guessing that {guess}; set {COLUMNS_OPTION} to be sure")
