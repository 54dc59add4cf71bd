"""`esim predict`, `rank`, `explain` and `export`: the commands that use a trained model."""

import argparse
import itertools
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from esim_jax.cli import flags as shared
from esim_jax.cli.output import Rows, check_columns, check_output, json_value, write_predictions
from esim_jax.data.pairs import MAX_BLOCK_CHARACTERS, MAX_BLOCK_PAIRS, Pair, in_blocks
from esim_jax.errors import EsimError
from esim_jax.inference.results import Prediction, draw_explanation
from esim_jax.io import STDIN, display_name, write_bytes
from esim_jax.logs import ProgressBar, printable
from esim_jax.storage.folder import is_router, read_manifest, read_reading
from esim_jax.tables.candidates import candidates_in_file, read_lines
from esim_jax.tables.memory import FileNames
from esim_jax.tables.pairs import load_pairs


def add_predict_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True)
    add = parser.add_argument
    add("sentences", nargs="*", metavar="SENTENCE", help="a premise and a hypothesis")
    shared.add_data(parser, "files of pairs, or patterns; - or nothing for standard input")
    add("--output", metavar="FILE", help="write JSON Lines, or CSV or TSV by the extension")
    add("--json", action="store_true", help="print one pair's result as JSON")
    shared.add_parses(parser)
    shared.add_read_options(parser)


def predict(flags: argparse.Namespace) -> None:
    """Predict the label or grade of one pair, of a file of pairs, or of standard input."""
    check_output(flags.output, flags.data)
    is_one_pair = len(flags.sentences) == 2 and not flags.data
    if not is_one_pair and (flags.sentences or (not flags.data and sys.stdin.isatty())):
        raise EsimError("give either a premise and a hypothesis, each in quotes, or --data FILE")
    folders = shared.model_folders(flags)
    if is_one_pair:
        (pair,) = load_pairs([flags.sentences], labels="none")
        pairs = iter([pair._replace(parses=tuple(flags.parses))])
    else:
        files = FileNames(flags.data or [STDIN])
        reading = read_reading(folders[0])
        pairs = load_pairs(files, shared.read_options(flags), labels="none", reading=reading)
    first = check_columns(next(pairs))  # a bad file fails before the model is loaded
    model = shared.load_models(folders, flags)
    if is_router(folders[0]):
        from esim_jax.faq.router import route_blocks as predict_blocks
    else:
        from esim_jax.api.model import predict_blocks  # type: ignore[assignment]

    is_live = not is_one_pair and flags.data in ([], [STDIN])
    blocks = (as_they_arrive if is_live else in_blocks)(itertools.chain([first], pairs))
    rows = _with_progress(predict_blocks(model, blocks))
    if is_one_pair and not flags.json and not flags.output:
        ((_, result),) = rows
        print(_format_prediction(result))
    else:
        is_graded = bool(read_manifest(folders[0]).grade_range)
        write_predictions(rows, flags.output, is_graded=is_graded)


def add_rank_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=True, required=True)
    add = parser.add_argument
    add("queries", nargs="*", metavar="QUERY", help="with none, each line of standard input")
    about = "one text a line, or with --columns a table; - for standard input"
    add("--candidates", metavar="FILE", help=f"{about} (default: a router's own entries)")
    add("--top", type=int, metavar="K", help="show only the best K")
    add("--min-score", type=float, default=0, metavar="S", help="leave out what scores less")
    about = "with --top and over 1,000 candidates, score the nearest N (default: 200; 0 for all)"
    add("--shortlist", type=int, metavar="N", help=about)
    add("--json", action="store_true", help="print a JSON list for each query")
    shared.add_read_options(parser)


def rank(flags: argparse.Namespace) -> None:
    """Put candidates in order for a query, the best first."""
    if not flags.queries and (flags.candidates == STDIN or sys.stdin.isatty()):
        raise EsimError("give a query, in quotes")
    folders = shared.model_folders(flags)
    options = shared.read_options(flags)
    candidates = None
    if flags.candidates:
        candidates = candidates_in_file(flags.candidates, options, read_reading(folders[0]))
    if candidates == []:
        raise EsimError(f"{display_name(flags.candidates)} is empty; give one candidate a line")
    model = shared.load_models(folders, flags)
    limits = {"min_score": flags.min_score}
    if flags.shortlist is not None:
        limits["shortlist"] = flags.shortlist
    answers = {}
    if is_router(folders[0]):
        answers = model.answers
    elif len(flags.queries) == 1:
        from esim_jax.api.model import expect_one_query

        expect_one_query(model)
    for query in flags.queries or read_lines(STDIN, flags.encoding):
        ranked = model.rank(query, candidates, flags.top, **limits)
        rows = [item._asdict() for item in ranked]
        for row in rows:
            if row["text"] in answers:
                row["answer"] = answers[row["text"]]
        if flags.json:
            sys.stdout.buffer.write(json_value(rows) + b"\n")
        else:
            if len(flags.queries) != 1:
                print(printable(query))
            print(_format_ranking(rows))
        sys.stdout.flush()


def add_explain_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=False)
    parser.add_argument("premise", help="the first sentence, or a router's question")
    parser.add_argument("hypothesis", nargs="?", help="the second sentence, or a router's entry")
    parser.add_argument("--output", metavar="FILE", help="a .png or .svg")
    shared.add_parses(parser)


def explain(flags: argparse.Namespace) -> None:
    """Draw how a model aligns two sentences, or list a router's nearest examples."""
    folders = shared.model_folders(flags, several=False)
    if is_router(folders[0]):
        from esim_jax.cli import faq

        faq.explain(flags, shared.load_models(folders, flags))
        return
    if flags.hypothesis is None or not flags.output:
        raise EsimError("give a premise and a hypothesis, each in quotes, and --output FILE")
    from esim_jax.inference.plots import picture_format  # Matplotlib is slow to import

    file_format = picture_format(flags.output)
    model = shared.load_models(folders, flags)
    explanation = model.explain(flags.premise, flags.hypothesis, parses=tuple(flags.parses))
    write_bytes(flags.output, draw_explanation(explanation, file_format))
    print(_format_prediction(explanation.prediction))


def add_export_flags(parser: argparse.ArgumentParser) -> None:
    shared.add_model(parser, several=False, required=True)
    add = parser.add_argument
    add("--output", required=True, metavar="DIR", help="a new or empty folder")
    about = "onnx adds model.onnx; cross-encoder adds what reranker runtimes load"
    add("--format", choices=["folder", "onnx", "cross-encoder"], default="folder", help=about)
    add("--int8", action="store_true", help="store weights in 8 bits; add a graph that computes so")
    about = "keep only the N most frequent frozen vectors, and those of the training words"
    add("--max-vectors", type=int, metavar="N", help=about)


def export(flags: argparse.Namespace) -> None:
    """Write a model as one self-contained folder."""
    os.environ["JAX_PLATFORMS"] = "cpu"  # an accelerator may be busy, and is of no use here
    model = shared.load_models(shared.model_folders(flags, several=False), flags)
    model.export(flags.output, flags.format, max_vectors=flags.max_vectors, int8=flags.int8)


def as_they_arrive(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    """Yield blocks of whatever pairs came in while the block before was being scored."""
    waiting: queue.Queue[Pair | BaseException | None] = queue.Queue(MAX_BLOCK_PAIRS)

    def read() -> None:
        characters = 0
        try:
            for pair in pairs:
                waiting.put(pair)
                characters += pair.size
                if characters > MAX_BLOCK_CHARACTERS:  # long rows must not fill the memory
                    waiting.join()
                    characters = 0
            waiting.put(None)
        except BaseException as error:
            waiting.put(error)

    threading.Thread(target=read, daemon=True).start()
    while True:
        items = [waiting.get() for _ in range(max(waiting.qsize(), 1))]
        for _ in items:
            waiting.task_done()
        block = [item for item in items if isinstance(item, Pair)]
        if block:
            yield block
        if isinstance(items[-1], BaseException):
            raise items[-1]
        if items[-1] is None:
            return


def _format_ranking(rows: list[dict[str, Any]]) -> str:
    if not any(row["score"] for row in rows):  # an unreadable query scores 0 throughout
        return "  no answer"
    lines = []
    for row in rows:
        answer = f": {row['answer']}" if "answer" in row else ""
        lines.append(f"  {row['score']:.3f}  {printable(row['text'] + answer)}")
    return "\n".join(lines)


def _format_prediction(result: Prediction) -> str:
    if result.prediction is None:
        return "no answer: the model cannot read this script"
    if result.score is not None:
        return f"{result.score:.3f}"
    ranked = sorted(result.probabilities.items(), key=lambda item: -item[1])
    lines = [f"  {share:.3f}  {printable(label)}" for label, share in ranked]
    return "\n".join([printable(result.prediction), *lines])


def _with_progress(blocks: Iterable[list[tuple[Pair, Prediction]]]) -> Rows:
    with ProgressBar("Predicting", "pairs") as progress:
        for block in blocks:
            yield from block
            sys.stdout.flush()
            progress.update(len(block))
