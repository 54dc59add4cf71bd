"""Fit an index to an FAQ."""

import dataclasses
import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from esim_jax.calibration import Calibration
from esim_jax.config import Config
from esim_jax.config_loading import freeze
from esim_jax.data.pairs import Roles
from esim_jax.faq.confidence import fit_confidence
from esim_jax.faq.features import MAX_CHARACTERS, Kernel, fit_encoder
from esim_jax.faq.index import Index, as_words, hashes_of
from esim_jax.faq.questions import Faq, Question, text_key
from esim_jax.faq.ridge import blocks, fit_ridge, two_best
from esim_jax.faq.table import load_table
from esim_jax.storage.folder import SHIPPED_FOLDER
from esim_jax.text import pretrained

log = logging.getLogger(__name__)

MAX_QUESTIONS = 20_000  # time is cubic in them, and memory square
_MAX_NAMES = 2000  # with more entries, their names are no examples
_SAMPLE_TEXTS = 2000


def learn(faq: Faq, config: Config, roles: tuple[Roles, ...]) -> Index:
    """Fit the regression and its calibration to every question. Nothing here is random."""
    questions = _even_sample(faq.questions)
    examples = [*questions, *_names_as_examples(faq, questions)]
    texts = [example.text[:MAX_CHARACTERS] for example in examples]
    config = _with_table(config, texts[: len(questions)])
    table = load_table(config.vectors, [*texts, *faq.entries])
    encoder = fit_encoder(table, texts)
    kernel = Kernel(encoder(texts))
    ridge, unknown = fit_ridge(kernel, _targets(examples, faq.entries))
    index = Index(
        config=config,
        roles=roles,
        entries=faq.entries,
        answers=faq.answers,
        encoder=encoder,
        examples=kernel,
        ridge=ridge,
        calibration=Calibration(1, 0),
        question_hashes=hashes_of(questions),
        questions=questions,
    )
    return dataclasses.replace(index, calibration=_calibration(index, questions, unknown))


def _even_sample(questions: list[Question]) -> list[Question]:
    """Keep at most `MAX_QUESTIONS`, taking from each entry in turn."""
    if len(questions) <= MAX_QUESTIONS:
        return questions
    log.warning("keeping an even sample of %d of %d questions", MAX_QUESTIONS, len(questions))
    taken: Counter[tuple[str, ...]] = Counter()
    turns = np.empty(len(questions), int)
    for row in np.argsort(hashes_of(questions)):
        entries = tuple(questions[row].entries)
        turns[row] = taken[entries]
        taken[entries] += 1
    return [questions[row] for row in np.sort(np.argsort(turns, kind="stable")[:MAX_QUESTIONS])]


def _names_as_examples(faq: Faq, questions: Sequence[Question]) -> list[Question]:
    """Return the name of each entry that has questions, as one more of them."""
    if len(faq.entries) > _MAX_NAMES:
        return []
    learnt = {entry for question in questions for entry in question.entries}
    asked = {text_key(question.text) for question in questions}
    names = [Question(as_words(entry), [entry]) for entry in faq.entries if entry in learnt]
    return [name for name in names if text_key(name.text) not in asked]


def _with_table(config: Config, texts: Sequence[str]) -> Config:
    path = pretrained.BY_TEXT if "vectors.path" in config.auto else config.vectors.path
    sample = texts[:: len(texts) // _SAMPLE_TEXTS + 1]
    return freeze(config, {"vectors.path": pretrained.resolve(path, sample, str(SHIPPED_FOLDER))})


def _targets(examples: Sequence[Question], entries: Sequence[str]) -> csr_array:
    """Return examples × entries. A row sums to 1, or to 0 if it is out of scope."""
    column_of = {entry: column for column, entry in enumerate(entries)}
    counts = np.array([len(example.entries) for example in examples])
    rows = np.arange(len(examples)).repeat(counts)
    columns = [column_of[entry] for example in examples for entry in example.entries]
    shares = (1 / counts[rows]).astype(np.float32)
    return csr_array((shares, (rows, columns)), (len(examples), len(entries)))


def _calibration(index: Index, questions: Sequence[Question], unknown: np.ndarray) -> Calibration:
    """Calibrate by leave-one-out. An entry's only question cannot be spared, and says nothing."""
    best = np.empty((len(questions), 2))
    chosen = np.empty(len(questions), int)
    for rows in blocks(len(questions)):
        scores = index.left_out_scores(rows)
        best[rows] = two_best(scores)
        chosen[rows] = scores.argmax(axis=1)
    is_right = np.array(
        [index.entries[c] in q.entries for c, q in zip(chosen, questions, strict=True)]
    )
    sizes = Counter(entry for question in questions for entry in question.entries)
    is_fair = np.array([all(sizes[entry] > 1 for entry in q.entries) for q in questions])
    return fit_confidence(best[is_fair], is_right[is_fair], unknown)
