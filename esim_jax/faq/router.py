"""A fitted FAQ, as Python callers and the commands use it."""

import logging
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
import scipy  # its parts are slow to import, and load on first use
from jaxtyping import Float

from esim_jax.data.labels import MATCH, NON_MATCH
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.errors import EsimError
from esim_jax.faq import evaluation
from esim_jax.faq.folder import export_index, read_index
from esim_jax.faq.index import Index, Names
from esim_jax.faq.questions import text_key
from esim_jax.faq.ridge import blocks
from esim_jax.inference.ranking import at_least, check_request
from esim_jax.inference.results import Prediction, Ranked
from esim_jax.io import PathLike, display_name, write_bytes
from esim_jax.logs import some
from esim_jax.tables import memory
from esim_jax.tables.candidates import candidates_in_memory
from esim_jax.tables.pairs import Data, load_pairs, read_options

log = logging.getLogger(__name__)


class Example(NamedTuple):
    """An example that is near to a question."""

    text: str | None  # an exported router has none
    entry: str  # "" if it is out of scope
    similarity: float


class _Candidates(NamedTuple):
    """Texts to rank. Each has a column among the entries' scores, followed by the new names'."""

    texts: list[str]
    columns: np.ndarray
    new_names: Names
    rivals: np.ndarray | bool = True  # which entries the new names compete with


class Router:
    """Finds the entry of an FAQ that answers a question. `load` and `fit` return one.

    It is no neural network, and imports no JAX. It is safe to call from several threads. Its
    methods take data and read options as those of `Model` do. A pickle holds what an export does.

    Example:
        >>> faq = [("Where is my parcel?", "tracking"), ("Has it been sent?", "tracking")]
        >>> faq += [("When do you open?", "hours"), ("Are you open today?", "hours")]
        >>> router = esim_jax.fit(faq, "faq", {"vectors.path": ""}, verbose=False)
        >>> router.rank("Are you open on Sunday?", top_k=1)[0].text
        'hours'
    """

    labels = (NON_MATCH, MATCH)  # of `predict`

    def __init__(self, index: Index) -> None:
        self._index = index
        self._own = _Candidates(index.entries, np.arange(len(index.entries)), index.names([]))
        self._last: tuple[list[str], _Candidates, list[int]] = [], self._candidates([]), []

    @property
    def entries(self) -> list[str]:
        """The entries' names, in the order of the FAQ's file."""
        return list(self._index.entries)

    @property
    def answers(self) -> Mapping[str, str]:
        """The answer of each entry that has one apart from its name."""
        return MappingProxyType(self._index.answers)

    def rank(
        self,
        query: str,
        candidates: Data = None,
        top_k: int | None = None,
        *,
        min_score: float = 0,
        shortlist: int = 0,
        **options: str,
    ) -> list[Ranked]:
        """Put entries in order for a question.

        Args:
            query: The question.
            candidates: The entries to offer; by default all. One that the router lacks is found
                by its name alone, and one that is given twice is ranked once.
            top_k: How many to return; by default all.
            min_score: Leave out the entries that score less, which may be all of them.
            shortlist: As for `Model.rank`. A router needs none, and scores every candidate.
            **options: `columns` names a table's column.

        Returns:
            Tuples of `index`, `text` and `score`, the best first. A score is the probability that
            the entry is right, and is 0 for a question that the router cannot read.
        """
        check_request(query, top_k, min_score)
        offered, places = self._offered(candidates, options)
        odds = self._log_odds([query], offered)[0]
        if not self._index.encoder.can_read(query):
            log.warning("no answer: the question is empty, or in a script that the FAQ lacks")
        odds[np.isnan(odds)] = -np.inf
        best = np.argsort(-odds, kind="stable")[:top_k].tolist()
        scores = scipy.special.expit(odds).tolist()
        return at_least(min_score, (Ranked(places[i], offered.texts[i], scores[i]) for i in best))

    def score(self, data: Data, **options: str) -> Float[np.ndarray, "pairs"]:
        """Return the probability that each pair's entry answers its question; NaN if unreadable."""
        parts = map(self._pair_scores, in_blocks(self._read(data, options)))
        return np.concatenate([np.empty(0), *parts])

    def predict(self, pairs: Data, **options: str) -> list[Prediction]:
        """Return `score` as a `Prediction` for each pair: `1` for a match, and otherwise `0`."""
        return list(map(_prediction, self.score(pairs, **options).tolist()))

    def predict_proba(self, pairs: Data, **options: str) -> Float[np.ndarray, "pairs 2"]:
        """Return the probabilities of `predict`, as an array."""
        scores = np.nan_to_num(self.score(pairs, **options), nan=0.5)
        return np.stack([1 - scores, scores], axis=1)

    def embed(self, texts: Data, **options: str) -> Float[np.ndarray, "texts width"]:
        """Return each text's unit sentence vector. That of an unreadable text is zero."""
        encoder = self._index.encoder
        if not encoder.table.width:
            raise EsimError("this router has no sentence vectors; fit one with vectors.path set")
        given = candidates_in_memory(texts, read_options(options), self._index.reading)
        vectors = np.empty((len(given), encoder.table.width), np.float32)
        for rows in blocks(len(given)):
            vectors[rows] = encoder(given[rows]).vectors
        vectors[[not encoder.can_read(text) for text in given]] = 0
        return vectors

    def evaluate(
        self, data: Data = None, *, by: str | Sequence[str] = (), **options: str
    ) -> dict[str, Any]:
        """Score the router, by question.

        Args:
            data: Questions and their entries. By default the router's own, each left out in turn.
            by: Columns, for each value of which the scores are given too.
            **options: Read options. `map_labels="NAME="` puts an entry's questions out of scope.

        Returns:
            The object that `esim eval --json` prints.
        """
        columns = [by] if isinstance(by, str) else by
        if data is None:
            return evaluation.left_out(self._index).report(columns)
        given = read_options(options)
        pairs = load_pairs(data, given, labels="relevance", reading=self._index.reading)
        name = display_name(*memory.file_names(data)) or memory.NAME
        return evaluation.on_new_questions(self._index, name, pairs, given).report(columns)

    def explain(self, query: str, entry: str | None = None, *, top_k: int = 5) -> list[Example]:
        """Return the example questions that are nearest to a question: of any entry, or of one."""
        check_request(query, top_k, 0)
        index = self._index
        targets = index.ridge.targets[: len(index.question_hashes)]
        similarities = index.examples(index.encoder([query]))[0]
        rows = np.arange(targets.shape[0])
        if entry is not None:
            column = index.find(entry)
            if column is None:
                raise EsimError(f"there is no entry {entry[:60]!r}; it has {some(index.entries)}")
            rows = targets[:, [column]].nonzero()[0]
        return [
            Example(
                index.questions[row].text if index.questions else None,
                " | ".join(index.entries[column] for column in targets[[row]].indices),
                float(similarities[row]),
            )
            for row in rows[np.argsort(-similarities[rows], kind="stable")[:top_k]]
        ]

    def export(
        self,
        path: PathLike,
        format: str = "folder",
        *,
        max_vectors: int | None = None,
        int8: bool = False,
    ) -> None:
        """Write the router as a new folder, without the text of its questions.

        The arguments are those of `Model.export`. Its table is in 8 bits with or without `int8`.
        """
        if format != "folder":
            raise EsimError(
                "a router has no ONNX graph; export it without --format. That folder is served "
                "by esim_jax.load, which does not import JAX for it: see examples/route.py"
            )
        if max_vectors is not None:
            raise EsimError("a router keeps only the rows that it needs; leave out --max-vectors")
        export_index(self._index, path)

    def warm_up(self, max_tokens: int | None = None) -> None:
        """Build the look-up tables now, so that the first question does not have to."""
        self._log_odds([""], self._own)

    def __reduce__(self) -> tuple[Any, ...]:
        with tempfile.TemporaryDirectory() as folder:
            export_index(self._index, folder)
            return _from_files, ({file.name: file.read_bytes() for file in Path(folder).iterdir()},)

    def _read(self, data: Data, options: Mapping[str, str]) -> Iterator[Pair]:
        return load_pairs(data, read_options(options), labels="none", reading=self._index.reading)

    def _offered(
        self, candidates: Data, options: Mapping[str, str]
    ) -> tuple[_Candidates, Sequence[int]]:
        """Return the distinct candidates, and where each first came. The last ones are kept."""
        if candidates is None:
            return self._own, range(len(self._own.texts))
        given = candidates_in_memory(candidates, read_options(options), self._index.reading)
        known, offered, places = self._last  # read once, since another thread may replace it
        if known != given:
            first: dict[str, int] = {}
            for place, text in enumerate(given):
                first.setdefault(text_key(text), place)
            places = [place for key, place in first.items() if key]
            offered = self._candidates([given[place] for place in places])
            offered = offered._replace(rivals=np.isin(self._own.columns, offered.columns))
            self._log_differences(offered)
            self._last = list(given), offered, places
        return offered, places

    def _log_differences(self, offered: _Candidates) -> None:
        entries = self._index.entries
        columns = offered.columns.tolist()
        new = [text for text, c in zip(offered.texts, columns, strict=True) if c >= len(entries)]
        if new:
            message = "%d candidates have no examples, and are found by their names alone: %s"
            log.warning(message, len(new), some(new))
        absent = [entries[column] for column in sorted(set(range(len(entries))) - set(columns))]
        if absent:
            log.info("%d entries are not among the candidates: %s", len(absent), some(absent))

    def _candidates(self, texts: list[str]) -> _Candidates:
        found = list(map(self._index.find, texts))
        new = [text for text, column in zip(texts, found, strict=True) if column is None]
        new_columns = iter(range(len(self._index.entries), len(self._index.entries) + len(new)))
        columns = [next(new_columns) if column is None else column for column in found]
        return _Candidates(texts, np.array(columns, int), self._index.names(new))

    def _log_odds(self, questions: Sequence[str], offered: _Candidates) -> np.ndarray:
        """Return questions × candidates, with NaN for a question that cannot be read."""
        index = self._index
        asked = index.encoder(questions)
        scores = index.scores(asked)
        odds = index.log_odds(scores, scores)
        if offered.new_names.likeness.size:
            # An entry that is not offered must not hold down a new name, which may be its own.
            rivals = scores * offered.rivals
            of_names = index.name_scores(asked, rivals, offered.new_names)
            odds = np.hstack([odds, index.log_odds(of_names, rivals)])
        odds = odds[:, offered.columns]
        odds[[not index.encoder.can_read(question) for question in questions]] = np.nan
        return odds

    def _pair_scores(self, pairs: Sequence[Pair]) -> np.ndarray:
        odds = np.empty(len(pairs))
        for rows in blocks(len(pairs)):
            sides = np.array([pair.texts for pair in pairs[rows]], object).T
            questions, asked = np.unique(sides[0], return_inverse=True)
            texts, offered = np.unique(sides[1], return_inverse=True)
            odds[rows] = self._log_odds(list(questions), self._candidates(list(texts)))[
                asked, offered
            ]
        return np.asarray(scipy.special.expit(odds))


def route_blocks(
    router: Router, pair_blocks: Iterable[list[Pair]]
) -> Iterator[list[tuple[Pair, Prediction]]]:
    """Yield each block's pairs with their predictions, as soon as it is scored."""
    for block in pair_blocks:
        yield list(zip(block, map(_prediction, router._pair_scores(block).tolist()), strict=True))


def _prediction(score: float) -> Prediction:
    if np.isnan(score):
        return Prediction(None, {NON_MATCH: 0.5, MATCH: 0.5}, unreadable=True)
    return Prediction(MATCH if score > 0.5 else NON_MATCH, {NON_MATCH: 1 - score, MATCH: score})


def _from_files(files: dict[str, bytes]) -> Router:
    """Unpickle a router. Pickles hold this function's name, so it must keep it."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            write_bytes(Path(folder, name), content)
        return Router(read_index(folder))
