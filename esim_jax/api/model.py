"""A trained model, as Python callers and the commands use it."""

import itertools
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float

from esim_jax.api.evaluation_data import labelled_pairs
from esim_jax.config import DType
from esim_jax.data.corpus import tokenize_side
from esim_jax.data.labels import parse_label_map
from esim_jax.data.pairs import Pair, in_blocks
from esim_jax.errors import EsimError
from esim_jax.inference.evaluation import Evaluation, evaluate, to_predictions
from esim_jax.inference.export.model_folder import export
from esim_jax.inference.ranking import at_least, check_request
from esim_jax.inference.results import Explanation, Prediction, Ranked
from esim_jax.inference.scorer import Scorer, score_blocks
from esim_jax.inference.shortlist import MAX_CANDIDATES_SCORED_WHOLE, SHORTLIST, Shortlist
from esim_jax.io import PathLike, display_name, write_bytes
from esim_jax.metrics import average, log_odds
from esim_jax.model.esim import ESIM
from esim_jax.model.network import Params
from esim_jax.storage.weights import read_model
from esim_jax.tables import memory
from esim_jax.tables.candidates import candidates_in_memory
from esim_jax.tables.pairs import Data, load_pairs, read_options
from esim_jax.text.trees import phrases

_ORDINARY_TOKENS = 158  # which, with BOS and EOS, fill the third bucket


class Model:
    """A trained model, or the average of several. `load` and `fit` return one.

    It is safe to call from several threads, and can be pickled.

    Its methods take data as a path or pattern, a list of tuples or dicts, or a table: pandas,
    Polars, Arrow, NumPy or a Hugging Face `Dataset`. Columns and labels are read as in training,
    where that fits. Their `**options` are the read options, such as `columns="a,b,c"`.

    Example:
        >>> model = esim_jax.load()
        >>> model.labels
        ('entailment', 'neutral', 'contradiction')
    """

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self._scorers = list(scorers)
        self._spec = scorers[0].spec
        self._shortlist = Shortlist(scorers[0])
        self._is_ready_to_rank = False

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels, in the order of `predict_proba`'s columns."""
        return self._spec.labels

    @property
    def module(self) -> ESIM:
        """The Flax module.

        Example:
            >>> model, encoder = esim_jax.load(), esim_jax.load_encoder()
            >>> inputs = encoder.encode([("A dog runs.", "An animal moves.")])
            >>> logits = model.module.apply({"params": model.params}, **inputs).logits
            >>> model.labels[logits[0].argmax()]
            'entailment'
        """
        return self._only_scorer("Model.module").network

    @property
    def params(self) -> Params:
        """A copy of the module's float32 weights, as nested dicts of NumPy arrays."""
        return self._only_scorer("Model.params").host_params()

    def predict(self, pairs: Data, **options: str) -> list[Prediction]:
        """Predict each pair's label.

        Args:
            pairs: The data. A tuple is a premise and a hypothesis; for a model that was trained
                on parses, the two binary parses follow.
            **options: Read options.

        Returns:
            A `Prediction` for each row, in order.

        Example:
            >>> esim_jax.load().predict([("A dog runs.", "An animal moves.")])[0].prediction
            'entailment'
        """
        blocks = in_blocks(self._read(pairs, options))
        return [result for block in predict_blocks(self, blocks) for _, result in block]

    def predict_proba(self, pairs: Data, **options: str) -> Float[np.ndarray, "pairs labels"]:
        """Predict each label's probability.

        Args:
            pairs: The data.
            **options: Read options.

        Returns:
            An array with a row for each pair, and a column for each of `labels`.

        Example:
            >>> esim_jax.load().predict_proba([("A dog runs.", "An animal moves.")]).shape
            (1, 3)
        """
        return np.exp(self._scored(self._read(pairs, options))[0])

    def score(self, data: Data, **options: str) -> Float[np.ndarray, "pairs"]:
        """Predict one number for each pair, with a model of grades or of matches.

        Args:
            data: The pairs.
            **options: Read options.

        Returns:
            The grade on the training data's scale, or the probability of a match. It is NaN for
            an unreadable pair.

        Example:
            >>> matcher.score([("A calm chef is reading.", "The calm chef is reading.")]).shape
            (1,)
        """
        target = self._spec.target.as_match()
        log_probabilities, unreadable = self._scored(self._read(data, options))
        return np.where(unreadable, np.nan, target.score(log_probabilities))

    def rank(
        self,
        query: str,
        candidates: Data = None,
        top_k: int | None = None,
        *,
        min_score: float = 0,
        shortlist: int = SHORTLIST,
        **options: str,
    ) -> list[Ranked]:
        """Put candidates in order for a query.

        The first call compiles for every later one whose sentences have up to 158 tokens.

        Args:
            query: The first text of each pair.
            candidates: A list of texts, or a table with a column of them.
            top_k: How many to return; by default all.
            min_score: Leave out the candidates that score less, which may be all of them.
            shortlist: With `top_k` and over 1,000 candidates, score only so many: the nearest by
                sentence vector. With 0, or without `model.cosine`, all are scored.
            **options: `columns` names a table's column.

        Returns:
            Tuples of `index`, `text` and `score`, the best first. The score is as in `score`. An
            unreadable pair comes last, with a score of 0.

        Example:
            >>> ranked = matcher.rank("A calm chef is reading.", ["A boy.", "The chef is reading."])
            >>> sorted(candidate.index for candidate in ranked)
            [0, 1]
        """
        target = self._spec.target.as_match()
        check_request(query, top_k, min_score, target.grade_range.high if target.grade_range else 1)
        if shortlist < 0:
            raise EsimError(f"shortlist is {shortlist}; it must be at least 0")
        texts = self._candidates(candidates, options)
        if not self._is_ready_to_rank:  # so that no later query waits for the compiler
            for scorer in self._scorers:
                scorer.warm_up_blocks(min(_ORDINARY_TOKENS, scorer.spec.config.data.max_tokens))
            self._is_ready_to_rank = True
        chosen: Sequence[int] = range(len(texts))
        is_long = len(texts) > MAX_CANDIDATES_SCORED_WHOLE
        if top_k and shortlist and is_long and self._spec.config.model.cosine:
            chosen = self._shortlist.choose(query, texts, max(shortlist, top_k))
        pairs = (Pair(query, texts[i]) for i in chosen)
        log_probabilities, unreadable = self._scored(pairs, few_shapes=True)
        scores = np.where(unreadable, 0, target.score(log_probabilities)).tolist()
        order = np.lexsort((-log_odds(log_probabilities, target.positive), unreadable)).tolist()
        ranked = (Ranked(chosen[i], texts[chosen[i]], scores[i]) for i in order[:top_k])
        return at_least(min_score, ranked)

    def embed(self, texts: Data, **options: str) -> Float[np.ndarray, "texts width"]:
        """Return each text's unit vector, whose dot product with another's is their cosine.

        Args:
            texts: A list of texts, or a table with a column of them.
            **options: `columns` names a table's column.

        Returns:
            An array with a row for each text. That of an unreadable text is zero.

        Example:
            >>> rows = [(f"Is item {n} here?", f"Item {n // 2}", n % 2) for n in range(20)]
            >>> settings = {"vectors.path": "", "model.hidden_size": 2, "train.max_steps": 1}
            >>> ranker = esim_jax.fit(rows, "rank", settings, verbose=False)
            >>> vectors = ranker.embed(["Is item 3 here?", "Item 3"])
            >>> round(float(vectors[0] @ vectors[0]), 3)
            1.0
        """
        scorer = self._only_scorer("embed")
        if not self._spec.config.model.cosine:
            raise EsimError(
                "this model has no sentence vectors; train one with model.cosine, as rank has"
            )
        given = candidates_in_memory(texts, read_options(options), self._spec.reading)
        vectors = scorer.vectors(given, side=1)
        vectors[[not self._spec.vocabulary.can_read(text) for text in given]] = 0
        return vectors

    def evaluate(
        self,
        data: Data,
        *,
        by: str | Sequence[str] = (),
        map_predictions: str | Mapping[str, str] = "",
        **options: str,
    ) -> dict[str, Any]:
        """Score the model on labelled pairs.

        Args:
            data: The pairs. A tuple is a premise, a hypothesis and a label.
            by: Columns, for each value of which the metrics are given too.
            map_predictions: `old=new,old=new`, or a dict, to rename or merge the model's labels.
            **options: Read options.

        Returns:
            The object that `esim eval --json` prints.

        Example:
            >>> pairs = [("A dog runs.", "An animal moves.", "entailment")]
            >>> esim_jax.load().evaluate(pairs)["accuracy"]
            1.0
        """
        columns = [by] if isinstance(by, str) else by
        if not isinstance(map_predictions, str):
            map_predictions = ",".join(f"{old}={new}" for old, new in map_predictions.items())
        pairs = labelled_pairs(data, read_options(options), self._spec)
        name = display_name(*memory.file_names(data)) or memory.NAME
        members = [f"model {i + 1}" for i in range(len(self._scorers))]
        return evaluate_pairs(self, name, list(pairs), map_predictions, columns, members)[0]

    def explain(
        self, premise: str, hypothesis: str, *, parses: tuple[str, str] = ("", "")
    ) -> Explanation:
        """Show how the model aligns two sentences.

        Args:
            premise: The first sentence.
            hypothesis: The second.
            parses: Their binary parses, for a model that was trained on parses.

        Returns:
            The prediction, the tokens and the attention weights.

        Example:
            >>> esim_jax.load().explain("A dog runs.", "It moves.").hypothesis
            ['<s>', 'it', 'moves', '.', '</s>']
        """
        scorer = self._only_scorer("explain")
        config = self._spec.config
        (pair,) = self._read([(premise, hypothesis, *parses)], {})
        ((_, prediction),) = next(predict_blocks(self, [[pair]]))
        batcher = self._spec.batcher([pair])
        output = scorer.first_output(batcher)
        sides = []
        for side in 0, 1:
            tokens, tree, _ = tokenize_side(pair, side, config, self._spec.vocabulary)
            units = phrases(tokens, tree) if tree else tokens
            sides.append(["<s>", *units, "</s>"] if config.model.has_bos_eos else units)
        a, b = map(len, sides)
        return Explanation(
            prediction,
            premise=sides[0],
            hypothesis=sides[1],
            premise_attention=output.premise_attention[0, :a, :b],
            hypothesis_attention=output.hypothesis_attention[0, :b, :a],
            unknown=frozenset(itertools.compress(batcher.corpus.words, batcher.unknown)),
        )

    def export(
        self,
        path: PathLike,
        format: str = "folder",
        *,
        max_vectors: int | None = None,
        int8: bool = False,
    ) -> None:
        """Write the model as a self-contained folder, as `esim export` does.

        Args:
            path: A new or empty folder.
            format: `folder`; `onnx`, which adds a graph; or `cross-encoder`, which adds what
                reranker runtimes load.
            max_vectors: Keep only so many frozen vectors, and those of the training words.
            int8: Store the weights in 8 bits, and add a graph that computes so.

        Example:
            >>> matcher.export("my-matcher")
            >>> esim_jax.load("my-matcher").labels == matcher.labels
            True
        """
        scorer = self._only_scorer("export")
        export(scorer.spec, scorer.host_params(), path, format, max_vectors, int8)

    def warm_up(self, max_tokens: int | None = None) -> None:
        """Compile every shape now, so that no later call has to.

        Args:
            max_tokens: Compile only for sentences up to this length.

        Example:
            >>> matcher.warm_up(max_tokens=20)
        """
        for scorer in self._scorers:
            longest = max_tokens or scorer.spec.config.data.max_tokens
            scorer.warm_up(longest)
            if scorer.spec.positive is not None:
                scorer.warm_up_blocks(longest)
        self._is_ready_to_rank = True

    def __reduce__(self) -> tuple[Any, ...]:
        folders = []
        for scorer in self._scorers:
            with tempfile.TemporaryDirectory() as folder:
                Model([scorer]).export(folder)
                folders.append({file.name: file.read_bytes() for file in Path(folder).iterdir()})
        networks = (scorer.spec.network for scorer in self._scorers)
        return _from_files, (folders, self._scorers[0].dtype, next(filter(None, networks), None))

    def _read(self, data: Data, options: Mapping[str, str]) -> Iterator[Pair]:
        return load_pairs(data, read_options(options), labels="none", reading=self._spec.reading)

    def _candidates(self, candidates: Data, options: Mapping[str, str]) -> list[str]:
        if candidates is not None:
            return candidates_in_memory(candidates, read_options(options), self._spec.reading)
        if not self._spec.vocabulary.entries:
            raise EsimError("give candidates (--candidates): only an FAQ's router has its own")
        return self._spec.vocabulary.entries

    def _scored(
        self, pairs: Iterable[Pair], *, few_shapes: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the pairs' log-probabilities, and which pairs are unreadable."""
        scores = [np.empty((0, len(self.labels)))]
        unreadable = [np.empty(0, bool)]
        for block in score_blocks(self._scorers, in_blocks(pairs), few_shapes=few_shapes):
            scores.append(average(block.members))
            unreadable.append(block.unreadable)
        return np.concatenate(scores), np.concatenate(unreadable)

    def _only_scorer(self, subject: str) -> Scorer:
        if len(self._scorers) > 1:
            raise EsimError(
                f"{subject} needs one network, and this model has several; load each by itself"
            )
        return self._scorers[0]


def read_models(paths: Sequence[PathLike], dtype: DType, network: type | None) -> Model:
    """Read a model, or the members of an ensemble."""
    scorers = [Scorer(*read_model(one, network), dtype=dtype) for one in paths]
    first = scorers[0].spec
    for other_path, scorer in zip(paths, scorers, strict=True):
        if set(scorer.spec.labels) != set(first.labels):
            raise EsimError(
                f"models must agree on labels to be averaged: {paths[0]} has "
                f"{', '.join(first.labels)}, and {other_path} has {', '.join(scorer.spec.labels)}"
            )
        if scorer.spec.target.grade_range != first.target.grade_range:
            raise EsimError(
                f"models must agree on the range of grades to be averaged: {paths[0]} has "
                f"{first.target.grade_range}, and {other_path} has {scorer.spec.target.grade_range}"
            )
    return Model(scorers)


def expect_one_query(model: Model) -> None:
    """Have `rank` compile only what its one query needs."""
    model._is_ready_to_rank = True


def predict_blocks(
    model: Model, blocks: Iterable[list[Pair]]
) -> Iterator[list[tuple[Pair, Prediction]]]:
    """Yield each block's pairs with their predictions, as soon as it is scored."""
    spec = model._spec
    for block in score_blocks(model._scorers, blocks):
        scores = average(block.members)
        results = to_predictions(spec.target, scores, block.truncated, block.unreadable)
        yield list(zip(block.pairs, results, strict=True))


def evaluate_pairs(
    model: Model,
    name: str,
    pairs: Sequence[Pair],
    map_predictions: str = "",
    by: Sequence[str] = (),
    member_names: Sequence[str] = (),
) -> tuple[dict[str, Any], Evaluation | None]:
    """Return the report on pairs that have been read, and the details if they have labels."""
    renamed = parse_label_map(map_predictions)
    report, evaluation = evaluate(model._scorers, name, pairs, renamed=renamed, by=by)
    if evaluation:
        report |= evaluation.report(by, member_names)
    if model._spec.vocabulary.entries:
        report["entries"] = len(model._spec.vocabulary.entries)
    return report, evaluation


def _from_files(
    folders: list[dict[str, bytes]], dtype: DType = "float32", network: type | None = None
) -> Model:
    """Unpickle a model. Pickles hold this function's name, so it must keep it."""
    with tempfile.TemporaryDirectory() as scratch:
        for index, files in enumerate(folders):
            for name, content in files.items():
                write_bytes(Path(scratch, str(index), name), content)
        paths = [Path(scratch, str(index)) for index in range(len(folders))]
        return read_models(paths, dtype, network)
