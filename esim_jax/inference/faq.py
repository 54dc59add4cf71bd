"""Give an FAQ's questions every entry as a candidate, to score them as they will be asked."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from esim_jax.data.labels import NON_MATCH
from esim_jax.data.negatives import are_matches_alone
from esim_jax.data.pairs import Pair, sentence_key
from esim_jax.inference.scorer import Scorer
from esim_jax.inference.shortlist import SHORTLIST, nearest

log = logging.getLogger(__name__)


def with_entries(scorer: Scorer, pairs: Sequence[Pair], max_pairs: int) -> tuple[list[Pair], int]:
    """Add each entry that is not a question's answer as a non-match, if there are matches alone.

    Args:
        scorer: A model that knows its entries. The answers in `pairs` are entries too.
        pairs: Questions and their answers. One with an empty answer has no right entry.
        max_pairs: Beyond so many, each question gets only the entries that are nearest by vector.

    Returns:
        The pairs, and the number of entries, which is 0 if none were added.
    """
    spec = scorer.spec
    if not spec.vocabulary.entries or not are_matches_alone(pairs, spec.config.data.positive_label):
        return list(pairs), 0
    answered = [pair for pair in pairs if pair.hypothesis.strip() or not pair.label]
    texts = [*spec.vocabulary.entries, *(pair.hypothesis for pair in answered if pair.label)]
    entries = list({sentence_key(text): text for text in texts}.items())
    questions = {sentence_key(pair.premise): pair for pair in pairs if pair.label}
    known = {tuple(map(sentence_key, pair.texts)) for pair in answered if pair.label}
    count = max(SHORTLIST, max_pairs // len(questions))
    chosen: Iterator[Sequence[int]] = (range(len(entries)) for _ in questions)
    if count < len(entries) and spec.config.model.cosine:
        log.info(
            "each question is scored against the %d nearest of %d entries", count, len(entries)
        )
        candidates = scorer.vectors([text for _, text in entries], side=1)
        asked = scorer.vectors([pair.premise for pair in questions.values()], side=0)
        chosen = (np.sort(nearest(vector, candidates, count)).tolist() for vector in asked)
    added = []
    for (question, pair), indices in zip(questions.items(), chosen, strict=True):
        for key, text in map(entries.__getitem__, indices):
            if (question, key) not in known:
                fields = {**pair.fields, pair.roles.hypothesis: text} if pair.fields else {}
                fields.pop(pair.roles.label, None)
                added.append(pair._replace(hypothesis=text, label=NON_MATCH, fields=fields))
    return answered + added, len(entries)
