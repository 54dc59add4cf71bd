"""Train `rank` on an FAQ, beside the classifiers that a support desk would try first.

python -m benchmarks.faq --train clinc_train.tsv --dev clinc_dev.tsv.gz

Each model is then trained again without every fourth entry, whose questions are out of scope.
"""

import argparse
import functools
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC

import esim_jax
from benchmarks.recipes import esim, print_means
from esim_jax.inference.calibration import calibration_error
from esim_jax.inference.metrics import roc_auc
from esim_jax.runtime import prepare_process
from esim_jax.tables.pairs import load_pairs

Rows = Sequence[tuple[str, str]]  # questions and their entries
# From questions and entries to scores, questions × entries. An entry that it cannot score has -inf.
Scorer = Callable[[list[str], list[str]], np.ndarray]

_MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def ours(rows: Rows, seed: int) -> Scorer:
    """Run the command, with no option but the file and the seed."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "faq.tsv")
        file.write_text("".join(f"{q}\t{a}\n" for q, a in [("question", "answer"), *rows]))
        flags = f"--config.data.train={file}", f"--config.seed={seed}"
        esim("train", "--config=rank", "--workdir", Path(folder, "run"), *flags)
        model = esim_jax.load(Path(folder, "run"))

    def score(questions: list[str], entries: list[str]) -> np.ndarray:
        return model.score([(q, e) for q in questions for e in entries]).reshape(len(questions), -1)

    return score


def svm(rows: Rows, seed: int) -> Scorer:
    """Fit a linear SVM on TF-IDF of words and characters."""
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    characters = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    model = make_pipeline(make_union(words, characters), LinearSVC(random_state=seed))
    model.fit(*zip(*rows, strict=True))
    return lambda questions, entries: _by_entry(
        model.decision_function(questions), model.classes_, entries
    )


def minilm(rows: Rows, seed: int) -> Scorer:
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
    """Train on all entries, and again without a quarter of them."""
    entries = sorted({entry for _, entry in [*train, *dev]})
    questions = [question for question, _ in dev]
    gold = np.array([entries.index(entry) for _, entry in dev])
    started = time.perf_counter()
    score = fit(train)
    result = {"Seconds": time.perf_counter() - started}
    result["Top 1"] = np.mean(score(questions, entries).argmax(axis=1) == gold)

    is_new = np.arange(len(entries)) % 4 == 0
    left_out = set(np.array(entries)[is_new])
    scores = fit([row for row in train if row[1] not in left_out])(questions, entries)
    known = np.where(is_new, -np.inf, scores)
    in_scope = ~is_new[gold]
    result["Out of scope, ROC AUC"] = roc_auc(in_scope, known.max(axis=1)) or np.nan
    is_right = (known.argmax(axis=1) == gold)[in_scope]
    best = known.max(axis=1)[in_scope]
    result["Calibration error"] = calibration_error(is_right, best) if best.min() >= 0 else np.nan
    result["New entries, top 1"] = np.mean((scores.argmax(axis=1) == gold)[~in_scope])
    return result


def matches(path: str) -> Rows:
    """Return a file's questions, each with its right entry."""
    return [pair.texts for pair in load_pairs(path, labels="relevance") if pair.label == "1"]


def main() -> None:
    models = {"rank": ours, "svm": svm, "minilm": minilm}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--train", required=True)
    parser.add_argument("--dev", required=True)
    parser.add_argument("--models", nargs="+", choices=models, default=list(models))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    flags = parser.parse_args()
    prepare_process()
    train, dev = matches(flags.train), matches(flags.dev)
    for name in flags.models:
        seeds = flags.seeds if name == "rank" else flags.seeds[:1]  # the others have no randomness
        runs = [measure(functools.partial(models[name], seed=s), train, dev) for s in seeds]
        print_means(name, runs)


if __name__ == "__main__":
    main()
