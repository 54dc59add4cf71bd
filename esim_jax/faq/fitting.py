"""Fit a router in a workdir: for the config `faq`, and for `rank` when its data is an FAQ."""

import logging
from collections.abc import Iterator
from pathlib import Path

from esim_jax.config import Config, Files, ReadOptions
from esim_jax.config_loading import flatten, freeze, load_shipped_config
from esim_jax.data.labels import require_positive
from esim_jax.data.pairs import Pair, Reading, Roles
from esim_jax.data.soft_labels import probability_columns
from esim_jax.errors import EsimError
from esim_jax.faq.questions import is_match, read_faq, text_key
from esim_jax.io import display_name, expand, is_among, list_folder
from esim_jax.logs import some
from esim_jax.storage.folder import CHECKPOINTS, REFIT_ADVICE, is_router, read_config
from esim_jax.storage.workdir import claim
from esim_jax.tables.columns import recur
from esim_jax.tables.pairs import load_pairs
from esim_jax.tables.table import Tables

log = logging.getLogger(__name__)

_MIN_PAIRS_FOR_A_NETWORK = 100

# Of `data`, the keys that are about a network's tokens and its dev split.
_NETWORK_DATA_KEYS = ("data.tokenizer", "data.min_count", "data.max_tokens", "data.holdout")


def fit_if_faq(config: Config, workdir: Path, tables: Tables, *, has_code: bool) -> bool:
    """Fit a router if that is what a config and its data ask for, and return whether so.

    Args:
        config: Of the task `faq` or `rank`.
        workdir: Where to keep the router.
        tables: Tables in memory, by the name that stands for each in the config.
        has_code: Whether the caller gave a network or an optimiser.
    """
    has_a_run = bool(list_folder(workdir / CHECKPOINTS))
    settings = _network_settings(config)
    if config.task == "faq":
        _check_request(config, workdir, settings, has_code=has_code, has_a_run=has_a_run)
    elif has_code or has_a_run or not _leaves_the_choice(config):
        return False
    rows = []
    for pair in read_files(config, config.data.train, tables):
        is_non_match = pair.hypothesis.strip() and not is_match(pair, config.data.positive_label)
        if is_non_match and config.task == "rank" and (pair.label or _is_taught(pair)):
            return False
        rows.append(pair)
    if config.task == "rank":
        answers = [text_key(pair.hypothesis) for pair in rows if pair.hypothesis.strip()]
        is_small = len(answers) < _MIN_PAIRS_FOR_A_NETWORK and not settings
        if not any(pair.label for pair in rows) or not (recur(answers) or is_small):
            return False
        config = _handed_over(config, settings)
    name = display_name(*(tables[f].name if f in tables else f for f in config.data.train))
    _fit(name, rows, config, workdir, tables)
    return True


def read_files(
    config: Config, files: Files, tables: Tables, roles: tuple[Roles, ...] = ()
) -> Iterator[Pair]:
    """Yield the rows of an FAQ's files."""
    for name in files:
        for source in [tables[name]] if name in tables else expand([name]):
            yield from load_pairs(
                source, config.data, labels="relevance", reading=Reading(roles=roles)
            )


def _fit(name: str, rows: list[Pair], config: Config, workdir: Path, tables: Tables) -> None:
    # scikit-learn is slow to import, and a run of `rank` that is no FAQ should not wait for it.
    from esim_jax.faq.checks import check_faq
    from esim_jax.faq.evaluation import left_out, on_new_questions
    from esim_jax.faq.folder import write_index
    from esim_jax.faq.learning import learn

    faq = read_faq(_rows_to_learn(name, rows, config), config.data, config.data.positive_label)
    check_faq(name, faq)
    roles = tuple(dict.fromkeys(pair.roles for pair in rows))
    dev = list(read_files(config, config.data.dev, tables, roles))
    with claim(workdir):
        _check_replaceable(workdir, config)
        index = learn(faq, config, roles)
        write_index(workdir, index)
    if recur([entry for question in faq.questions for entry in question.entries]):
        report = left_out(index).metrics()
        log.info(
            "leaving each question out, top 1 is %.3f, and TF-IDF over each entry's questions has "
            "%.3f. Expect less on questions that are unlike the file's",
            report["top_1"],
            report["lexical_baseline"]["top_1"],
        )
    else:
        log.info("most entries have one question, which cannot be spared to test them; add more")
    if dev:
        report = on_new_questions(index, "the dev data", dev, ReadOptions()).metrics()
        log.info("on %d dev questions, top 1 is %.3f", report["queries"], report["top_1"] or 0)
    log.info("%s is finished", workdir)


def _rows_to_learn(name: str, rows: list[Pair], config: Config) -> list[Pair]:
    """Return the training rows that give a question its entry, or say that it has none."""
    positive = config.data.positive_label
    labels = sorted({pair.label for pair in rows if pair.label and pair.hypothesis.strip()})
    if len(labels) > 1:
        require_positive(labels, positive, f"{name}, as an FAQ with labels,")
    training = [pair for pair in rows if pair.split not in ("dev", "test")]
    if len(training) < len(rows):
        log.info("%s: %d rows marked dev or test are not learnt", name, len(rows) - len(training))
    return [pair for pair in training if is_match(pair, positive) or not pair.hypothesis.strip()]


def _is_taught(pair: Pair) -> bool:
    return bool(probability_columns(tuple(pair.fields)))


def _network_settings(config: Config) -> list[str]:
    """Return the keys that differ from the task's own config, and mean nothing to a router."""
    shipped = flatten(load_shipped_config(config.task))
    changed = [key for key, value in flatten(config).items() if value != shipped.get(key)]
    return [key for key in changed if not _applies(key)]


def _applies(key: str) -> bool:
    is_about_the_data = key.startswith("data.") and key not in _NETWORK_DATA_KEYS
    return is_about_the_data or key in ("seed", "vectors.path", "vectors.max_words")


def _leaves_the_choice(config: Config) -> bool:
    """Return whether a config of `rank` names no teacher, no start and no tree model."""
    is_open = "train.init_from" in config.auto and config.model.trees == "none"
    return is_open and bool(config.data.train) and not config.train.teacher


def _handed_over(config: Config, settings: list[str]) -> Config:
    log.info(
        "this is an FAQ, so the config faq fits a router. To train a network all the same, name "
        "its start: --config.train.init_from=builtin:nli, or = for none"
    )
    if settings:
        log.warning("a router has no network, so these do not apply: %s", ", ".join(settings))
    return freeze("faq", {key: value for key, value in flatten(config).items() if _applies(key)})


def _check_request(
    config: Config, workdir: Path, settings: list[str], *, has_code: bool, has_a_run: bool
) -> None:
    if config.train.init_from:
        raise EsimError(f"a router is not fine-tuned. {REFIT_ADVICE}")
    if settings or has_code:
        given = ", ".join(settings) or "network= or optimizer="
        raise EsimError(f"a router has no network; leave out {given}, or use the config rank")
    if not config.data.train:
        raise EsimError("there is nothing to train on; set --config.data.train=FILE")
    if has_a_run:
        raise EsimError(f"{workdir} holds a network's run; choose another --workdir")


def _check_replaceable(workdir: Path, config: Config) -> None:
    """Refuse to replace a router, unless the new one has all of its files."""
    if not is_router(workdir):
        return
    files = config.data.train
    lost = [f for f in read_config(workdir).data.train if f not in files and not is_among(f, files)]
    if lost:
        raise EsimError(
            f"{workdir} holds a router of other questions ({some(lost, 200)}); give those too, "
            "or choose another --workdir"
        )
    log.info("replacing the router in %s", workdir)
