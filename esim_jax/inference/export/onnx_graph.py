"""ESIM as an ONNX graph with free batch size and lengths, built on ONNX's own LSTM operator."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from esim_jax.batch import SIDES
from esim_jax.config import ModelConfig
from esim_jax.model.matching import SCALE
from esim_jax.model.network import Params
from esim_jax.storage.spec import ModelSpec

_OPSET, _IR_VERSION = 17, 8
_ZERO, _FLOOR = np.float32(0), np.float32(-1e30)


class Graph:
    """Values are names. An array given as an input becomes a constant, stored once."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def input(self, name: str, kind: int, *shape: str | int) -> str:
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["pairs", *shape]))
        return name

    def serialised(self, output: str, width: int) -> bytes:
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["pairs", width])]
        model = helper.make_model(
            helper.make_graph(self.nodes, "esim", self.inputs, outputs, self.constants),
            producer_name="esim-jax",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())


class Sentence(NamedTuple):
    """The names of one side's padded inputs. Those that the model does not use are empty."""

    ids: str
    lengths: str
    vectors: str = ""
    words: str = ""
    rarity: str = ""


def build_onnx(spec: ModelSpec, params: Params) -> bytes:
    """From the inputs that `load_encoder` makes to `probabilities`."""
    g, sides, frozen = Graph(), [], spec.vocabulary.frozen_size
    for side in SIDES:
        ids = g.input(f"{side}_ids", TensorProto.INT32, side)
        sentence = Sentence(ids, g.input(f"{side}_lengths", TensorProto.INT32))
        if frozen:
            vectors = g.input(f"{side}_vectors", TensorProto.FLOAT, side, frozen)
            sentence = sentence._replace(vectors=vectors)
        if spec.config.model.has_match_features:
            words = g.input(f"{side}_words", TensorProto.INT32, side)
            rarity = g.input(f"{side}_rarity", TensorProto.FLOAT, side)
            sentence = sentence._replace(words=words, rarity=rarity)
        sides.append(sentence)
    scores = logits(g, spec, params, sides)
    return g.serialised(g("Softmax", scores, axis=-1, output="probabilities"), len(spec.labels))


def logits(g: Graph, spec: ModelSpec, params: Params, sides: Sequence[Sentence]) -> str:
    """`ESIM.infer`, stage by stage."""
    config, table = spec.config.model, g.constant(params["embedding"])
    hidden = config.hidden_size
    encode, compose = (_lstm_weights(g, params[name]) for name in ("encode", "compose"))
    enhance, classify, output = (
        (g.constant(params[name]["kernel"]), g.constant(params[name]["bias"]))
        for name in ("enhance", "classify", "output")
    )

    def dense(x: str, weights: tuple[str, str]) -> str:
        return g("Add", g("MatMul", x, weights[0]), weights[1])

    def bilstm(inputs: list[list[str]], weights: list[str]) -> list[str]:
        xs = [g("Concat", *filter(None, parts), axis=-1) for parts in inputs]
        return _bilstm(g, xs, [side.lengths for side in sides], weights, hidden)

    embedded, masks = [[g("Gather", table, side.ids), side.vectors] for side in sides], []
    encoded, fixed = bilstm(embedded, encode), [frozen or own for own, frozen in embedded]
    for side in sides:
        steps = g("Cast", g("Gather", g("Shape", side.ids), 1), to=TensorProto.INT32)
        positions = g("Range", np.int32(0), steps, np.int32(1))
        masks.append(g("Less", positions, g("Unsqueeze", side.lengths, [1])))

    inputs, matches = [], _matches(g, config, sides, masks, fixed)
    for own, side in enumerate(sides):
        x, other = encoded[own], encoded[1 - own]
        scores = g("MatMul", x, g("Transpose", other, perm=[0, 2, 1]))
        scores = g("Where", g("Unsqueeze", masks[1 - own], [1]), scores, _FLOOR)
        aligned = g("MatMul", g("Softmax", scores, axis=-1), other)
        enhanced = g("Concat", x, aligned, g("Sub", x, aligned), g("Mul", x, aligned), axis=-1)
        features = _features(g, config, side, matches[own])
        inputs.append([g("Relu", dense(enhanced, enhance)), *features])

    pooled = []
    for side, mask, composed in zip(sides, masks, bilstm(inputs, compose), strict=True):
        real = g("Unsqueeze", mask, [2])
        total = g("ReduceSum", g("Where", real, composed, _ZERO), [1], keepdims=0)
        count = g("Cast", g("Unsqueeze", side.lengths, [1]), to=TensorProto.FLOAT)
        largest = g("ReduceMax", g("Where", real, composed, _FLOOR), axes=[1], keepdims=0)
        pooled.append(g("Concat", g("Div", total, count), largest, axis=-1))

    orders = [pooled, pooled[::-1]] if config.symmetric else [pooled]
    hiddens = [g("Tanh", dense(g("Concat", *order, axis=-1), classify)) for order in orders]
    scores = dense(g("Mean", *hiddens), output)
    if not config.overlap_weight:
        return scores
    a, b = (
        _matching_share(g, side, own["exact"]) for side, own in zip(sides, matches, strict=True)
    )
    weights = np.float32(config.overlap_weight) * (np.arange(len(spec.labels)) == spec.positive)
    return g("Add", scores, g("Mul", g("Sqrt", g("Mul", a, b)), weights))


def _bilstm(
    g: Graph, xs: list[str], lengths: list[str], weights: list[str], hidden: int
) -> list[str]:
    """Both sentences in one node.

    For one pair, reading the weights is most of the time. And ONNX Runtime's quantiser garbles
    weights that two LSTM nodes share.
    """
    shapes = [g("Shape", x) for x in xs]
    longest = g("Max", *shapes)
    pads = (g("Concat", [0, 0, 0], g("Sub", longest, shape), axis=0) for shape in shapes)
    both = g("Concat", *(g("Pad", *own) for own in zip(xs, pads, strict=True)), axis=0)
    inputs = g("Transpose", both, perm=[1, 0, 2]), *weights, g("Concat", *lengths, axis=0)
    y = g("LSTM", *inputs, direction="bidirectional", hidden_size=hidden)
    y = g("Reshape", g("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, 2 * hidden])
    a, b = (g("Shape", x, end=2) for x in xs)
    return [g("Slice", y, [0, 0], a), g("Slice", y, g("Mul", b, [1, 0]), g("Mul", b, [2, 1]))]


def _matches(
    g: Graph, config: ModelConfig, sides: Sequence[Sentence], masks: list[str], fixed: list[str]
) -> list[dict[str, str]]:
    """For each side, those of `exact` and `soft` that the model uses."""
    if not config.has_match_features:
        return [{}, {}]
    counts = [g("And", g("Greater", s.rarity, _ZERO), m) for s, m in zip(sides, masks, strict=True)]
    both, similar = g("And", g("Unsqueeze", counts[0], [2]), g("Unsqueeze", counts[1], [1])), {}
    if config.exact_match or config.overlap_weight:
        same = g("Equal", g("Unsqueeze", sides[0].words, [2]), g("Unsqueeze", sides[1].words, [1]))
        similar["exact"] = g("Cast", same, to=TensorProto.FLOAT)
    if config.soft_match:
        a, b = (g("LpNormalization", x, axis=-1) for x in fixed)
        similar["soft"] = g("Relu", g("MatMul", a, g("Transpose", b, perm=[0, 2, 1])))
    similar = {name: g("Where", both, x, _ZERO) for name, x in similar.items()}
    return [
        {name: g("ReduceMax", x, axes=[2 - side], keepdims=0) for name, x in similar.items()}
        for side in (0, 1)
    ]


def _features(g: Graph, config: ModelConfig, side: Sentence, matches: dict[str, str]) -> list[str]:
    used = {"exact": config.exact_match, "soft": config.soft_match, "rarity": config.rarity}
    chosen = [(matches | {"rarity": side.rarity})[name] for name in used if used[name]]
    scaled = (g("Mul", g("Sub", x, np.float32(0.5)), np.float32(SCALE)) for x in chosen)
    return [g("Unsqueeze", x, [2]) for x in scaled]


def _matching_share(g: Graph, side: Sentence, exact: str) -> str:
    """The padding's rarity is 0."""
    total = g("Add", g("ReduceSum", side.rarity, [1]), np.float32(1e-9))
    return g("Div", g("ReduceSum", g("Mul", exact, side.rarity), [1]), total)


def _lstm_weights(g: Graph, layer: Params) -> list[str]:
    def both_ways(name: str) -> np.ndarray:
        i, f, c, o = np.split(
            np.stack([layer[way][name].T for way in ("forward", "backward")]), 4, 1
        )
        return np.concatenate([i, o, f, c], axis=1)  # ONNX's order of gates

    bias = both_ways("bias")
    weights = both_ways("input_kernel"), both_ways("recurrent_kernel")
    return [g.constant(x) for x in (*weights, np.concatenate([bias, np.zeros_like(bias)], axis=1))]
