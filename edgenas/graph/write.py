"""Writes ONNX straight from the graph, with batch norm folded into the convolutions."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from edgenas.arch import ops
from edgenas.arch.network import Architecture, PlacedBlock
from edgenas.graph.rounding import activation_grid, weight_steps
from edgenas.graph.weights import Array, Weights, timing_weights

# JetPack 4's TensorRT 8.2 parses nothing newer.
OPSET = 13
IR_VERSION = 7

type Precision = Literal["fp32", "fp16", "int8"]
type _Value = tuple[str, ops.Shape]


def network_to_onnx(
    architecture: Architecture,
    weights: Weights | None = None,
    metadata: Mapping[str, object] | None = None,
    precision: Precision = "fp32",
    any_batch: bool = False,
) -> bytes:
    """Without `weights`, the file is only good for timing. Input and output are float32 at any precision."""
    writer = _Writer(
        weights or timing_weights(architecture.weight_shapes), precision, "batch" if any_batch else 1
    )
    name, shape = architecture.evaluate(writer.input("image", architecture.input_shape), writer.apply)
    return writer.finish(name, shape, "logits", metadata or {})


def block_to_onnx(placed: PlacedBlock, precision: Precision = "fp32") -> bytes:
    writer = _Writer(timing_weights(placed.weight_shapes), precision)
    inputs = [writer.input(f"input{index}", shape) for index, shape in enumerate(placed.inputs)]
    name, shape = placed.block.evaluate(inputs, writer.apply)
    return writer.finish(name, shape, "output", {})


class _Writer:
    def __init__(self, weights: Weights, precision: Precision, batch: int | str = 1) -> None:
        self.batch = batch
        self.weights = weights
        self.half = precision == "fp16"
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, NDArray[Any]] = {}
        self.steps: dict[str, float] = {}  # of each rounded tensor
        self.symmetric = False

    def input(self, name: str, shape: ops.Shape) -> _Value:
        self.inputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [self.batch, *shape]))
        if self.half:
            name = self._node("Cast", f"{name}/half", [name], to=onnx.TensorProto.FLOAT16)
        return name, shape

    def apply(self, path: str, op: ops.Op, inputs: list[_Value]) -> _Value:
        names = [name for name, _ in inputs]
        shape = ops.output_shape(op, [shape for _, shape in inputs])
        return self._emit(path, op, names, shape), shape

    def finish(self, last: str, shape: ops.Shape, output: str, metadata: Mapping[str, object]) -> bytes:
        sizes = [shape.channels] if self.nodes[-1].op_type == "Gemm" else shape
        if self.half:
            self._node("Cast", f"{last}/float", [last], to=onnx.TensorProto.FLOAT)
        self.nodes[-1].output[0] = output
        result = helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, [self.batch, *sizes])
        model = helper.make_model(
            helper.make_graph(self.nodes, "edgenas", self.inputs, [result]),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="edgenas",
        )
        for name, array in self.constants.items():
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        serialised: bytes = model.SerializeToString()
        return serialised

    def _node(self, op_type: str, name: str, inputs: Sequence[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _constant(self, name: str, array: Array | float, dtype: type | None = None) -> str:
        self.constants[name] = np.asarray(array, dtype or (np.float16 if self.half else np.float32))
        return name

    def _stored(self, path: str, *roles: str) -> list[str]:
        return [self._constant(f"{path}/{role}", self.weights[f"{path}/{role}"]) for role in roles]

    def _emit(self, path: str, op: ops.Op, inputs: list[str], shape: ops.Shape) -> str:
        match op:
            case ops.Conv():
                weight, bias = ops.folded(op, path, self.weights)
                if op.kind == "int8_conv":
                    arrays = self._int8_filters(path, weight, bias, self.steps[inputs[0]])
                else:
                    arrays = [self._constant(f"{path}/weight", weight)]
                    arrays += [] if bias is None else [self._constant(f"{path}/bias", bias)]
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
            case ops.Quantise():
                self.symmetric = op.form == "symmetric"
                grid = activation_grid(op, path, self.weights)
                self.steps[path] = grid.step
                zero = (0, np.int8) if self.symmetric else (-grid.lowest, np.uint8)
                scale = [self._constant(f"{path}/step", grid.step), self._constant(f"{path}/zero", *zero)]
                return self._rounded(path, inputs[0], scale)

    def _rounded(self, path: str, source: str, scale: list[str], **axis: int) -> str:
        whole = self._node("QuantizeLinear", f"{path}/whole", [source, *scale], **axis)
        return self._node("DequantizeLinear", path, [whole, *scale], **axis)

    def _int8_filters(self, path: str, weight: Array, bias: Array | None, input_step: float) -> list[str]:
        """TensorRT wants float weights behind a QDQ pair and a float bias. A CPU wants both as integers."""
        bias = np.zeros(len(weight), np.float32) if bias is None else bias
        # A dead filter's step must still let its bias fit in 32 bits.
        steps = np.maximum(weight_steps(np.abs(weight).max((1, 2, 3))), np.abs(bias) / input_step / 2**30)
        scale = [self._constant(f"{path}/steps", steps), self._constant(f"{path}/zeros", 0 * steps, np.int8)]
        if self.symmetric:
            rounded = self._rounded(
                f"{path}/filters", self._constant(f"{path}/weight", weight), scale, axis=0
            )
            return [rounded, self._constant(f"{path}/bias", bias)]
        whole_weight = self._constant(
            f"{path}/weight", (weight / steps[:, None, None, None]).round(), np.int8
        )
        whole_bias = self._constant(f"{path}/bias", (bias / steps / input_step).round(), np.int32)
        bias_steps = self._constant(f"{path}/bias_steps", steps * input_step)
        return [
            self._node("DequantizeLinear", f"{path}/filters", [whole_weight, *scale], axis=0),
            self._node("DequantizeLinear", f"{path}/biases", [whole_bias, bias_steps], axis=0),
        ]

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
