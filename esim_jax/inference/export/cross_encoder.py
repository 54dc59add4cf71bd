"""The graph that reranker runtimes load: from a tokenised pair to logits."""

from onnx import TensorProto

from esim_jax.data.words.vocabulary import END, RESERVED, START
from esim_jax.inference.export.onnx_graph import Graph, Sentence, logits
from esim_jax.model.network import Params
from esim_jax.storage.spec import ModelSpec


def build_cross_encoder(spec: ModelSpec, params: Params) -> bytes:
    """A model with a label that means a match has one logit, the log-odds of that."""
    assert spec.vocabulary.subwords
    g, tokenizer = Graph(), spec.vocabulary.subwords.tokenizer
    ids, mask, types = (
        g.input(name, TensorProto.INT64, "tokens")
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    # The id that ends a sentence is the last. It also stands for an empty sentence's one token.
    end = max(tokenizer.get_vocab().values())
    lexicon, _ = spec.vocabulary.look_up(
        [tokenizer.id_to_token(i) or "" for i in range(end)] + [""]
    )
    used = {
        "ids": True,
        "vectors": spec.vocabulary.frozen,
        "rarity": spec.config.model.has_match_features,
    }
    columns = {name: g.constant(getattr(lexicon, name)) for name, needed in used.items() if needed}
    real, sides = g("And", g("Equal", mask, 1), g("Less", ids, end)), []
    for side in 0, 1:
        words, lengths = _sentence(g, spec, ids, g("And", real, g("Equal", types, side)), end)
        found = {name: g("Gather", column, words) for name, column in columns.items()}
        sides.append(Sentence(lengths=lengths, words=words, **found))
    scores = logits(g, spec, params, sides)
    if spec.positive is None or len(spec.labels) != 2:
        return g.serialised(g("Identity", scores, output="logits"), len(spec.labels))
    match, other = (g("Gather", scores, [i], axis=1) for i in (spec.positive, 1 - spec.positive))
    return g.serialised(g("Sub", match, other, output="logits"), 1)


def _sentence(g: Graph, spec: ModelSpec, ids: str, own: str, end: int) -> tuple[str, str]:
    """The tokens that `own` marks, moved to the front, as rows of the lexicon, and their number."""
    markers, own = int(spec.config.model.markers), g("Cast", own, to=TensorProto.INT32)
    count = g("Cast", g("ReduceSum", own, [1]), to=TensorProto.INT64)
    kept = g("Clip", count, 1, spec.config.data.max_tokens)
    positions = g("Range", -markers, g("Add", g("ReduceMax", kept, keepdims=0), markers), 1)
    last = g("Sub", g("Gather", g("Shape", ids), 1), 1)
    index = g("Clip", g("Add", g("ArgMax", own, axis=1), positions), 0, last)
    tokens = g("Where", g("Less", positions, count), g("GatherElements", ids, index, axis=1), end)
    words = g("Add", tokens, RESERVED)
    if markers:
        words = g("Where", g("Equal", positions, kept), END, words)
        words = g("Where", g("Less", positions, 0), START, words)
    lengths = g("Cast", g("Add", g("Squeeze", kept, [1]), 2 * markers), to=TensorProto.INT32)
    return words, lengths
