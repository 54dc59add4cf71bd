"""Fit a router to an FAQ, beside the classifiers that a support desk would try first.

python -m benchmarks.faq --train faq_train.csv --dev faq_dev.csv

Each model is then fitted again without every fourth entry. Those entries' questions are first
out of scope, and are then offered their entry by its name alone.
"""

import argparse
import csv
import functools
import statistics
import tempfile
import time
import timeit
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import esim_jax
from benchmarks.recipes import esim
from esim_jax.calibration import calibration_error
from esim_jax.metrics import roc_auc
from esim_jax.tables.pairs import load_pairs

Rows = Sequence[tuple[str, str]]  # questions and their entries
# From questions and entries to scores, questions × entries. An entry that it cannot score has -inf.
Scorer = Callable[[list[str], list[str]], np.ndarray]

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def router(rows: Rows) -> Scorer:
    """Run the whole command, with no option but the file."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "faq.csv")
        with file.open("w", encoding="utf-8", newline="") as stream:
            csv.writer(stream).writerows([("question", "intent"), *rows])
        esim(
            "train", "--config=faq", "--workdir", Path(folder, "run"), f"--config.data.train={file}"
        )
        fitted = esim_jax.load(Path(folder, "run"))

    def score(questions: list[str], entries: list[str]) -> np.ndarray:
        scores = np.empty((len(questions), len(entries)))
        for row, question in zip(scores, questions, strict=True):
            for ranked in fitted.rank(question, entries):
                row[ranked.index] = ranked.score
        return scores

    return score


def svm(rows: Rows) -> Scorer:
    """Fit a linear SVM on TF-IDF of words and characters."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(random_state=0))
    model.fit(*zip(*rows, strict=True))
    return lambda questions, entries: _by_entry(
        model.decision_function(questions), model.classes_, entries
    )


def minilm(rows: Rows) -> Scorer:
    """Fit logistic regression on a frozen transformer's sentence vectors."""
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    tokenizer = transformers.AutoTokenizer.from_pretrained(_MINILM)
    encoder = transformers.AutoModel.from_pretrained(_MINILM).eval().requires_grad_(False)

    def embed(texts: Sequence[str]) -> np.ndarray:
        parts = []
        for first in range(0, len(texts), 64):
            inputs = tokenizer(list(texts[first : first + 64]), padding=True, return_tensors="pt")
            states = encoder(**inputs).last_hidden_state * inputs["attention_mask"][..., None]
            parts.append(torch.nn.functional.normalize(states.sum(1)).numpy())
        return np.concatenate(parts)

    texts, labels = zip(*rows, strict=True)
    model = LogisticRegression(C=100, max_iter=1000).fit(embed(texts), labels)
    return lambda questions, entries: _by_entry(
        model.predict_proba(embed(questions)), model.classes_, entries
    )


def _by_entry(scores: np.ndarray, classes: np.ndarray, entries: list[str]) -> np.ndarray:
    columns = dict(zip(classes, scores.T, strict=True))
    return np.stack([columns.get(e, np.full(len(scores), -np.inf)) for e in entries], axis=1)


def measure(fit: Callable[[Rows], Scorer], train: Rows, dev: Rows) -> dict[str, float]:
    """Fit all entries, and again without a quarter of them. An empty entry is out of scope."""
    entries = sorted({entry for _, entry in train})
    questions = [question for question, _ in dev]
    gold = np.array([entries.index(entry) if entry else -1 for _, entry in dev])
    started = time.perf_counter()
    score = fit(train)
    result = {"Seconds to fit": time.perf_counter() - started}
    scores = score(questions, entries)
    is_right = scores.argmax(axis=1) == gold
    best = scores.max(axis=1)
    result["Top 1"] = is_right[gold >= 0].mean()
    result["Milliseconds a query"] = milliseconds(score, questions, entries)
    if (gold < 0).any():
        result["Out of scope, ROC AUC"] = roc_auc(gold >= 0, best) or np.nan
    if best.min() >= 0:
        result["Calibration error"] = calibration_error(is_right, best)

    is_new = np.arange(len(entries)) % 4 == 0
    left_out = set(np.array(entries)[is_new])
    scores = fit([row for row in train if row[1] not in left_out])(questions, entries)[gold >= 0]
    gold = gold[gold >= 0]
    known = np.where(is_new, -np.inf, scores)
    result["Entries left out, ROC AUC"] = roc_auc(~is_new[gold], known.max(axis=1)) or np.nan
    is_right = scores.argmax(axis=1) == gold
    result["Names alone, top 1"] = is_right[is_new[gold]].mean()
    lost = (known.argmax(axis=1) == gold) & ~is_right
    result["Their cost to the others"] = lost[~is_new[gold]].mean()
    return result


def milliseconds(score: Scorer, questions: list[str], entries: list[str]) -> float:
    """Return the median time for one question."""
    calls = (functools.partial(score, [question], entries) for question in questions[:100])
    return 1000 * statistics.median(timeit.timeit(call, number=1) for call in calls)


def rows_of(path: str) -> Rows:
    """Return a file's questions, each with its right entry or with none."""
    pairs = load_pairs(path, labels="relevance")
    return [pair.texts for pair in pairs if pair.label == "1" or not pair.hypothesis]


def main() -> None:
    models = {"router": router, "svm": svm, "minilm": minilm}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--train", required=True)
    parser.add_argument("--dev", required=True)
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    flags = parser.parse_args()
    train = [row for row in rows_of(flags.train) if row[1]]
    dev = rows_of(flags.dev)
    for name in flags.models:
        for key, value in measure(models[name], train, dev).items():
            print(f"{name}: {key}: {value:.4g}", flush=True)


if __name__ == "__main__":
    main()
