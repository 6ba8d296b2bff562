"""Writes ONNX straight from the graph, with batch norm folded into the convolutions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgenas.arch import ops
from edgenas.arch.network import Architecture, PlacedBlock
from edgenas.graph.weights import Array, Weights, timing_weights

# JetPack 4's TensorRT 8.2 parses nothing newer.
OPSET = 13
IR_VERSION = 7

type Precision = Literal["fp32", "fp16"]
type _Value = tuple[str, ops.Shape]


def network_to_onnx(
    architecture: Architecture,
    weights: Weights | None = None,
    metadata: Mapping[str, object] | None = None,
    precision: Precision = "fp32",
) -> bytes:
    """Without `weights`, the file is only good for timing. Input and output are float32 at any precision."""
    writer = _Writer(weights or timing_weights(architecture.weight_shapes), precision)
    name, shape = architecture.evaluate(writer.input("image", architecture.input_shape), writer.apply)
    return writer.finish(name, shape, "logits", metadata or {})


def block_to_onnx(placed: PlacedBlock, precision: Precision = "fp32") -> bytes:
    writer = _Writer(timing_weights(placed.weight_shapes), precision)
    inputs = [writer.input(f"input{index}", shape) for index, shape in enumerate(placed.inputs)]
    name, shape = placed.block.evaluate(inputs, writer.apply)
    return writer.finish(name, shape, "output", {})


class _Writer:
    def __init__(self, weights: Weights, precision: Precision) -> None:
        self.weights = weights
        self.half = precision == "fp16"
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, Array] = {}

    def input(self, name: str, shape: ops.Shape) -> _Value:
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, *shape]))
        if self.half:
            name = self._node("Cast", f"{name}/half", [name], to=onnx.TensorProto.FLOAT16)
        return name, shape

    def apply(self, path: str, op: ops.Op, inputs: list[_Value]) -> _Value:
        names = [name for name, _ in inputs]
        shape = ops.output_shape(op, [shape for _, shape in inputs])
        return self._emit(path, op, names, shape), shape

    def finish(self, last: str, shape: ops.Shape, output: str, metadata: Mapping[str, object]) -> bytes:
        sizes = [1, shape.channels] if self.nodes[-1].op_type == "Gemm" else [1, *shape]
        if self.half:
            self._node("Cast", f"{last}/float", [last], to=onnx.TensorProto.FLOAT)
        self.nodes[-1].output[0] = output
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, sizes)
        model = helper.make_model(
            helper.make_graph(self.nodes, "edgenas", self.inputs, [result]),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="edgenas",
        )
        dtype = np.float16 if self.half else np.float32
        for name, array in self.constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array.astype(dtype, copy=False), name))
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        serialised: bytes = model.SerializeToString()
        return serialised

    def _node(self, op_type: str, name: str, inputs: Sequence[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, array: Array | float) -> str:
        self.constants[name] = np.asarray(array, np.float32)
        return name

    def _stored(self, path: str, *roles: str) -> list[str]:
        return [self._constant(f"{path}/{role}", self.weights[f"{path}/{role}"]) for role in roles]

    def _emit(self, path: str, op: ops.Op, inputs: list[str], shape: ops.Shape) -> str:
        match op:
            case ops.Conv():
                weight, bias = ops.folded(op, path, self.weights)
                arrays = [self._constant(f"{path}/weight", weight)]
                if bias is not None:
                    arrays.append(self._constant(f"{path}/bias", bias))
                window = _window(op) | {"group": op.groups, "dilations": [op.dilation] * 2}
                return self._node("Conv", path, inputs + arrays, **window)
            case ops.Linear():
                flat = self._node("Flatten", f"{path}/flat", inputs)
                return self._node("Gemm", path, [flat, *self._stored(path, "weight", "bias")], transB=1)
            case ops.BatchNorm():
                arrays = self._stored(path, "scale", "shift", "mean", "variance")
                return self._node("BatchNormalization", path, inputs + arrays, epsilon=ops.NORM_EPSILON)
            case ops.Activation():
                return self._activation(path, op.function, inputs[0])
            case ops.Pool():
                return self._node(f"{op.reduction.title()}Pool", path, inputs, **_window(op))
            case ops.GlobalPool():
                return self._node("GlobalAveragePool", path, inputs)
            case ops.Add():
                return self._node("Add" if len(inputs) == 2 else "Sum", path, inputs)
            case ops.Multiply():
                return self._node("Mul", path, inputs)
            case ops.Concat():
                return self._node("Concat", path, inputs, axis=1)
            case ops.Zero():
                zeros = self._constant(f"{path}/zeros", np.zeros((1, *shape), np.float32))
                return self._node("Identity", path, [zeros])

    def _activation(self, path: str, function: ops.Nonlinearity, source: str) -> str:
        match function:
            case "relu":
                return self._node("Relu", path, [source])
            case "relu6":
                return self._node("Clip", path, [source, self._constant("zero", 0), self._constant("six", 6)])
            case "sigmoid":
                return self._node("Sigmoid", path, [source])
            case "hard_sigmoid":
                return self._node("HardSigmoid", path, [source], alpha=1 / 6, beta=0.5)
            case "hard_swish" | "silu":
                # HardSwish itself needs opset 14.
                gate = self._activation(
                    f"{path}/gate", "sigmoid" if function == "silu" else "hard_sigmoid", source
                )
                return self._node("Mul", path, [source, gate])


def _window(op: ops.Conv | ops.Pool) -> dict[str, object]:
    return {"kernel_shape": [op.kernel] * 2, "strides": [op.stride] * 2, "pads": [op.padding] * 4}
