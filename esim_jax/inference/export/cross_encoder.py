"""The graph that reranker runtimes load: from a tokenised pair to logits."""

import numpy as np
from onnx import TensorProto

from esim_jax.batch import BOS, EOS, RESERVED
from esim_jax.inference.export.onnx_graph import Graph, Sentences, logits
from esim_jax.model.network import Params
from esim_jax.storage.spec import ModelSpec
from esim_jax.text.subwords import Subwords


def build_cross_encoder(spec: ModelSpec, params: Params) -> bytes:
    """Build the graph. A model of matches or grades has one logit: the log-odds of a match."""
    assert isinstance(spec.vocabulary.tokenizer, Subwords)
    g = Graph()
    tokenizer = spec.vocabulary.tokenizer.tokenizer
    ids, mask, types = (
        g.input(name, TensorProto.INT64, "tokens")
        for name in ("input_ids", "attention_mask", "token_type_ids")
    )
    # The id that ends a sentence is the last. It also stands for an empty sentence's one token.
    end = max(tokenizer.get_vocab().values())
    pieces = [tokenizer.id_to_token(i) or "" for i in range(end)]
    entry_words = spec.vocabulary.entry_words
    lexicon, _ = spec.vocabulary.look_up([*pieces, "", *entry_words.values()])
    used = {
        "ids": True,
        "vectors": spec.vocabulary.frozen,
        "rarity": spec.config.model.has_match_features,
    }
    real = g("And", g("Equal", mask, 1), g("Less", ids, end))
    sides = g("And", real, g("Equal", types, [[[0]], [[1]]]))
    words, lengths = _sentences(g, spec, ids, sides, end)
    looked_up = {name: g("Gather", getattr(lexicon, name), words) for name in used if used[name]}
    scores = logits(g, spec, params, Sentences(lengths=lengths, words=words, **looked_up))
    if spec.positive is None or len(spec.labels) != 2:
        return g.serialised(g("Identity", scores, output="logits"), len(spec.labels))
    match, other = (g("Gather", scores, [i], axis=1) for i in (spec.positive, 1 - spec.positive))
    return g.serialised(g("Sub", match, other, output="logits"), 1)


def _sentences(g: Graph, spec: ModelSpec, ids: str, in_side: str, end: int) -> tuple[str, str]:
    """Return the tokens that `in_side` marks, as left-aligned lexicon rows, and the lengths."""
    bos_eos = int(spec.config.model.has_bos_eos)
    in_side = g("Cast", in_side, to=TensorProto.INT32)
    count = g("Cast", g("ReduceSum", in_side, [2]), to=TensorProto.INT64)
    kept = g("Clip", count, 1, spec.config.data.max_tokens)
    has_entries = bool(spec.vocabulary.entry_words)
    longest = g("Add", g("ReduceMax", kept, keepdims=0), bos_eos + has_entries)
    positions = g("Range", -bos_eos, longest, 1)
    last = g("Sub", g("Gather", g("Shape", ids), 1), 1)
    index = g("Clip", g("Add", g("ArgMax", in_side, axis=2), positions), 0, last)
    tokens = g("GatherElements", g("Expand", ids, [2, 1, 1]), index, axis=2)
    tokens = g("Where", g("Less", positions, count), tokens, end)
    if has_entries:
        entry, is_entry = _entry(g, spec, tokens, positions, kept)
        is_its_place = g("And", is_entry, g("Equal", positions, kept))
        tokens = g("Where", is_its_place, g("Add", entry, end + 1), tokens)
        kept = g("Add", kept, g("Cast", is_entry, to=TensorProto.INT64))
    words = g("Add", tokens, RESERVED)
    if bos_eos:
        words = g("Where", g("Equal", positions, kept), EOS, words)
        words = g("Where", g("Less", positions, 0), BOS, words)
    lengths = g("Cast", g("Add", g("Squeeze", kept, [2]), 2 * bos_eos), to=TensorProto.INT32)
    return words, lengths


def _entry(g: Graph, spec: ModelSpec, tokens: str, positions: str, kept: str) -> tuple[str, str]:
    """Return which FAQ entry each second sentence is, and whether it is one, by hashing its ids."""
    assert isinstance(spec.vocabulary.tokenizer, Subwords)
    to_id = spec.vocabulary.tokenizer.tokenizer.token_to_id
    # Small enough that a sum is exact even as a double, in which some runtimes add integers.
    factors = np.random.default_rng(0).integers(1, 1 << 23, (spec.config.data.max_tokens + 3, 2))
    spellings = [
        [(to_id(piece) or 0) + 1 for piece in pieces] for pieces in spec.vocabulary.entry_words
    ]
    known = np.array([ids @ factors[1 : len(ids) + 1] for ids in spellings])
    is_text = g("And", g("GreaterOrEqual", positions, 0), g("Less", positions, kept))
    ids = g("Where", is_text, g("Add", tokens, 1), 0)
    products = g("Mul", g("Unsqueeze", ids, [3]), g("Gather", factors, g("Add", positions, 1)))
    same = g("Cast", g("Equal", g("ReduceSum", products, [2]), known), to=TensorProto.INT32)
    same = g("ReduceMin", same, axes=[3], keepdims=0)  # both hashes
    is_entry = g("Greater", g("ReduceMax", same, axes=[2]), np.int32(0))
    return g("ArgMax", same, axis=2), g("And", is_entry, [[[False]], [[True]]])
