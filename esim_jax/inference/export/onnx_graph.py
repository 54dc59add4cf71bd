"""ESIM as an ONNX graph with free batch size and lengths, built on ONNX's own LSTM operator."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from esim_jax.batch import SIDES, UNKNOWN
from esim_jax.config import ModelConfig
from esim_jax.model.matching import COSINE_OFFSET, SCALE
from esim_jax.model.network import Params
from esim_jax.storage.spec import ModelSpec

_OPSET = 17
_IR_VERSION = 8
_ZERO = np.float32(0)
_FLOOR = np.float32(-1e30)


class Graph:
    """Builds an ONNX graph. Calling it adds a node, and returns the name of the node's output.

    An array that is given as a node's input becomes a constant. A graph inside another needs a
    `prefix` for its names.
    """

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []

    def constant(self, value: Any) -> str:
        """Add a constant, and return its name."""
        name = f"{self._prefix}c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = output or f"{self._prefix}{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def input(self, name: str, kind: int, *shape: str | int) -> str:
        """Add an input with a leading axis of pairs, and return its name."""
        self.inputs.append(helper.make_tensor_value_info(name, kind, ["pairs", *shape]))
        return name

    def serialised(self, output: str, width: int) -> bytes:
        """Check the graph, and return it as the bytes of an .onnx file."""
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["pairs", width])]
        model = helper.make_model(
            helper.make_graph(self.nodes, "esim", self.inputs, outputs, self.constants),
            producer_name="esim-jax",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())


class Sentences(NamedTuple):
    """The names of padded inputs, shaped [2, pairs, ...]. Those that the model lacks are empty.

    Both sides pass through the same nodes: one pair's time goes on reading each weight and starting
    each node. ONNX Runtime's quantiser also garbles weights that two LSTM nodes share.
    """

    ids: str
    lengths: str
    vectors: str = ""
    words: str = ""
    rarity: str = ""


def build_onnx(spec: ModelSpec, params: Params) -> bytes:
    """Build the graph from the inputs that `load_encoder` makes to `probabilities`."""
    g = Graph()
    frozen = spec.vocabulary.frozen_size
    sides = []
    for side in SIDES:
        inputs = {"ids": g.input(f"{side}_ids", TensorProto.INT32, side)}
        inputs["lengths"] = g.input(f"{side}_lengths", TensorProto.INT32)
        if frozen:
            inputs["vectors"] = g.input(f"{side}_vectors", TensorProto.FLOAT, side, frozen)
        if spec.config.model.has_match_features:
            inputs["words"] = g.input(f"{side}_words", TensorProto.INT32, side)
            inputs["rarity"] = g.input(f"{side}_rarity", TensorProto.FLOAT, side)
        sides.append(inputs)
    given = Sentences(
        **{name: _stacked(g, [inputs[name] for inputs in sides]) for name in sides[0]}
    )
    scores = logits(g, spec, params, given)
    return g.serialised(g("Softmax", scores, axis=-1, output="probabilities"), len(spec.labels))


def _stacked(g: Graph, xs: list[str]) -> str:
    """Stack two arrays on a new first axis, padded with zeros to the larger shape."""
    shapes = [g("Shape", x) for x in xs]
    largest = g("Max", *shapes)
    pads = (g("Concat", g("Mul", shape, 0), g("Sub", largest, shape), axis=0) for shape in shapes)
    padded = (g("Pad", x, pad) for x, pad in zip(xs, pads, strict=True))
    return g("Concat", *(g("Unsqueeze", x, [0]) for x in padded), axis=0)


def logits(g: Graph, spec: ModelSpec, params: Params, given: Sentences) -> str:
    """Add the nodes of `ESIM.infer`, stage by stage."""
    config = spec.config.model
    enhance, classify, output = (
        (g.constant(params[name]["kernel"]), g.constant(params[name]["bias"]))
        for name in ("enhance", "classify", "output")
    )

    def dense(x: str, weights: tuple[str, str]) -> str:
        return g("Add", g("MatMul", x, weights[0]), weights[1])

    seq_len = g("Cast", g("Gather", g("Shape", given.ids), 2), to=TensorProto.INT32)
    lengths = g("Unsqueeze", given.lengths, [2])
    mask = g("Less", g("Range", np.int32(0), seq_len, np.int32(1)), lengths)

    embedded = g("Gather", params["embedding"], given.ids)
    x = _bilstm(g, [embedded, given.vectors], given.lengths, params, "encode")

    other = _swapped(g, x)
    scores = g("MatMul", x, g("Transpose", other, perm=[0, 1, 3, 2]))
    scores = g("Where", g("Unsqueeze", _swapped(g, mask), [2]), scores, _FLOOR)
    aligned = g("MatMul", g("Softmax", scores, axis=-1), other)

    real_places, packed_places = _packing(g, mask)
    a, b = (g("GatherND", tokens, real_places) for tokens in (x, aligned))
    enhanced = g("Concat", a, b, g("Sub", a, b), g("Mul", a, b), axis=-1)
    enhanced = g("Gather", g("Relu", dense(enhanced, enhance)), packed_places)

    matches = _matches(g, config, given, mask, given.vectors or embedded)
    inputs = [enhanced, *_features(g, config, given, matches)]
    composed = _bilstm(g, inputs, given.lengths, params, "compose")

    real = g("Unsqueeze", g("Cast", mask, to=TensorProto.FLOAT), [3])
    total = g("ReduceSum", g("Mul", composed, real), [2], keepdims=0)
    mean = g("Div", total, g("Cast", lengths, to=TensorProto.FLOAT))
    floor = g("Mul", g("Sub", np.float32(1), real), _FLOOR)  # `Where` is slower on wide arrays
    largest = g("ReduceMax", g("Add", composed, floor), axes=[2], keepdims=0)
    pooled = g("Concat", mean, largest, axis=-1)

    orders = [pooled, _swapped(g, pooled)] if config.symmetric else [pooled]
    joined = (g("Flatten", g("Transpose", order, perm=[1, 0, 2])) for order in orders)
    scores = dense(g("Mean", *(g("Tanh", dense(x, classify)) for x in joined)), output)
    is_match = np.arange(len(spec.labels)) == spec.positive
    if config.cosine:
        shifted = g("Sub", _cosines(g, given, embedded, real), np.float32(COSINE_OFFSET))
        scores = g("Add", scores, g("Mul", shifted, params["cosine_scale"] * is_match))
    if not config.overlap_weight:
        return scores
    weights = np.float32(config.overlap_weight) * is_match
    return g("Add", scores, g("Mul", _overlap(g, given.rarity, matches["exact"]), weights))


def _cosines(g: Graph, given: Sentences, embedded: str, real: str) -> str:
    """Return the cosine of each pair's sentence vectors."""
    if given.vectors:
        is_unknown = g("Unsqueeze", g("Equal", given.ids, np.int32(UNKNOWN)), [3])
        embedded = g("Where", is_unknown, given.vectors, embedded)
    weights = g("Mul", g("Unsqueeze", g("Sqrt", given.rarity), [3]), real)
    total = g("ReduceSum", g("Mul", embedded, weights), [2], keepdims=0)
    products = g("ReduceProd", g("LpNormalization", total, axis=-1), axes=[0], keepdims=0)
    return g("ReduceSum", products, [1])


def _swapped(g: Graph, x: str) -> str:
    """Exchange the two sentences of each pair."""
    return g("Gather", x, [1, 0])


def _packing(g: Graph, mask: str) -> tuple[str, str]:
    """Return where the real tokens are, and each token's place among them."""
    is_real = g("Reshape", g("Cast", mask, to=TensorProto.INT64), [-1])
    places = g("Sub", g("CumSum", is_real, 0), 1)
    return g("Transpose", g("NonZero", mask)), g("Reshape", places, g("Shape", mask))


def _bilstm(g: Graph, parts: list[str], lengths: str, params: Params, name: str) -> str:
    """Run a BiLSTM on each side in turn, so that short queries are not padded to long answers.

    A single pair's two sentences go through together, which reads the weights only once.
    """
    x = g("Concat", *filter(None, parts), axis=-1)
    turns = g("Min", g("Shape", lengths, start=1), [2])
    x = g("Reshape", x, g("Concat", turns, [-1, 0, 0], axis=0))
    lengths = g("Reshape", lengths, g("Concat", turns, [-1], axis=0))
    x = g("Transpose", x, perm=[0, 2, 1, 3])
    y = g("Scan", x, lengths, body=_lstm_graph(params[name], name), num_scan_inputs=2)
    y = g("Transpose", y, perm=[0, 3, 1, 2, 4])  # turns, sentences, seq_len, directions, hidden
    width = 2 * len(params[name]["forward"]["recurrent_kernel"])
    return g("Reshape", y, [2, -1, 0, width])


def _lstm_graph(layer: Params, name: str) -> onnx.GraphProto:
    g = Graph(f"{name}/")
    x = helper.make_tensor_value_info(f"{name}/x", TensorProto.FLOAT, [None] * 3)
    lengths = helper.make_tensor_value_info(f"{name}/lengths", TensorProto.INT32, [None])
    y = helper.make_tensor_value_info(f"{name}/y", TensorProto.FLOAT, [None] * 4)
    size = len(layer["forward"]["recurrent_kernel"])
    inputs = x.name, *_lstm_weights(g, layer), lengths.name
    g("LSTM", *inputs, output=y.name, direction="bidirectional", hidden_size=size)
    return helper.make_graph(g.nodes, name, [x, lengths], [y], g.constants)


def _matches(
    g: Graph, config: ModelConfig, given: Sentences, mask: str, fixed: str
) -> dict[str, str]:
    """Return those of the `exact` and `soft` match features that the model uses."""
    if not config.has_match_features:
        return {}

    def crossed(operator: str, x: str) -> str:
        return g(operator, g("Unsqueeze", x, [3]), g("Unsqueeze", _swapped(g, x), [2]))

    both = crossed("And", g("And", g("Greater", given.rarity, _ZERO), mask))
    similar = {}
    if config.exact_match or config.overlap_weight:
        similar["exact"] = g("Cast", crossed("Equal", given.words), to=TensorProto.FLOAT)
    if config.soft_match:
        unit = g("LpNormalization", fixed, axis=-1)
        others = g("Transpose", _swapped(g, unit), perm=[0, 1, 3, 2])
        similar["soft"] = g("Relu", g("MatMul", unit, others))
    return {
        name: g("ReduceMax", g("Where", both, x, _ZERO), axes=[3], keepdims=0)
        for name, x in similar.items()
    }


def _features(
    g: Graph, config: ModelConfig, given: Sentences, matches: dict[str, str]
) -> list[str]:
    used = {"exact": config.exact_match, "soft": config.soft_match, "rarity": config.rarity}
    chosen = [(matches | {"rarity": given.rarity})[name] for name in used if used[name]]
    scaled = (g("Mul", g("Sub", x, np.float32(0.5)), np.float32(SCALE)) for x in chosen)
    return [g("Unsqueeze", x, [3]) for x in scaled]


def _overlap(g: Graph, rarity: str, exact: str) -> str:
    """Return the geometric mean of the sides' matching shares. The padding's rarity is 0."""
    total = g("Add", g("ReduceSum", rarity, [2]), np.float32(1e-9))
    shares = g("Div", g("ReduceSum", g("Mul", exact, rarity), [2]), total)
    return g("Sqrt", g("ReduceProd", shares, axes=[0], keepdims=0))


def _lstm_weights(g: Graph, layer: Params) -> list[str]:
    def both_directions(name: str) -> np.ndarray:
        i, f, c, o = np.split(
            np.stack([layer[direction][name].T for direction in ("forward", "backward")]), 4, 1
        )
        return np.concatenate([i, o, f, c], axis=1)  # ONNX's order of gates

    bias = both_directions("bias")
    weights = both_directions("input_kernel"), both_directions("recurrent_kernel")
    return [g.constant(x) for x in (*weights, np.concatenate([bias, np.zeros_like(bias)], axis=1))]
