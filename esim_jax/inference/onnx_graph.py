"""ESIM as an ONNX graph with free batch size and lengths, built on ONNX's own LSTM operator."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from esim_jax.inference.encoder import SIDES
from esim_jax.model.network import Params

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    """Values are names. An array given as an input becomes a constant, stored once."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self.constant(x) for x in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output


def build_onnx(params: Params, frozen_size: int) -> bytes:
    g = _Graph()
    table = g.constant(params["embedding"])
    encode, compose = (_lstm_weights(g, params[name]) for name in ("encode", "compose"))
    enhance, classify, output = (
        (g.constant(params[name]["kernel"]), g.constant(params[name]["bias"]))
        for name in ("enhance", "classify", "output")
    )
    hidden = len(params["classify"]["bias"])

    def dense(x: str, weights: tuple[str, str]) -> str:
        return g("Add", g("MatMul", x, weights[0]), weights[1])

    def bilstm(x: str, weights: list[str], side: str) -> str:
        x = g("Transpose", x, perm=[1, 0, 2])
        y = g("LSTM", x, *weights, f"{side}_lengths", direction="bidirectional", hidden_size=hidden)
        return g("Reshape", g("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, 2 * hidden])

    encoded, masks, inputs = [], [], []
    for side in SIDES:
        inputs.append(_value(f"{side}_ids", TensorProto.INT32, side))
        inputs.append(_value(f"{side}_lengths", TensorProto.INT32))
        x = g("Gather", table, f"{side}_ids")
        if frozen_size:
            inputs.append(_value(f"{side}_vectors", TensorProto.FLOAT, side, frozen_size))
            x = g("Concat", x, f"{side}_vectors", axis=-1)
        encoded.append(bilstm(x, encode, side))
        steps = g("Cast", g("Gather", g("Shape", f"{side}_ids"), 1), to=TensorProto.INT32)
        positions = g("Range", np.int32(0), steps, np.int32(1))
        masks.append(g("Less", positions, g("Unsqueeze", f"{side}_lengths", [1])))

    pooled, floor = [], np.float32(-1e30)
    for own, side in enumerate(SIDES):
        x, other = encoded[own], encoded[1 - own]
        scores = g("MatMul", x, g("Transpose", other, perm=[0, 2, 1]))
        scores = g("Where", g("Unsqueeze", masks[1 - own], [1]), scores, floor)
        aligned = g("MatMul", g("Softmax", scores, axis=-1), other)
        enhanced = g("Concat", x, aligned, g("Sub", x, aligned), g("Mul", x, aligned), axis=-1)
        composed = bilstm(g("Relu", dense(enhanced, enhance)), compose, side)
        real = g("Unsqueeze", masks[own], [2])
        total = g("ReduceSum", g("Where", real, composed, np.float32(0)), [1], keepdims=0)
        count = g("Cast", g("Unsqueeze", f"{side}_lengths", [1]), to=TensorProto.FLOAT)
        largest = g("ReduceMax", g("Where", real, composed, floor), axes=[1], keepdims=0)
        pooled += [g("Div", total, count), largest]

    logits = dense(g("Tanh", dense(g("Concat", *pooled, axis=-1), classify)), output)
    result = g("Softmax", logits, axis=-1, output="probabilities")
    outputs = [_value(result, TensorProto.FLOAT, len(params["output"]["bias"]))]
    model = helper.make_model(
        helper.make_graph(g.nodes, "esim", inputs, outputs, g.constants),
        producer_name="esim-jax",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _value(name: str, kind: int, *shape: str | int) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["pairs", *shape])


def _lstm_weights(g: _Graph, layer: Params) -> list[str]:
    def both_ways(name: str) -> np.ndarray:
        i, f, c, o = np.split(
            np.stack([layer[way][name].T for way in ("forward", "backward")]), 4, 1
        )
        return np.concatenate([i, o, f, c], axis=1)  # ONNX's order of gates

    bias = both_ways("bias")
    weights = both_ways("input_kernel"), both_ways("recurrent_kernel")
    return [g.constant(x) for x in (*weights, np.concatenate([bias, np.zeros_like(bias)], axis=1))]
