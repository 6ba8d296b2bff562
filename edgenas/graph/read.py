"""Reduces anyone's ONNX CNN to the work that a runtime does once it has folded and fused what it can."""

from collections import Counter
from dataclasses import replace
from math import prod

import onnx.inliner

from edgenas.arch.ops import Shape
from edgenas.arch.work import Work
from edgenas.errors import UserError
from edgenas.graph.file import OnnxFile
from edgenas.graph.shapes import ShapedNode, Sizes, shaped_nodes

_KINDS = {
    "Conv": "conv",
    **dict.fromkeys(("Gemm", "MatMul"), "linear"),
    **dict.fromkeys(("Relu", "LeakyRelu"), "relu"),
    "Clip": "relu6",
    "HardSigmoid": "hard_sigmoid",
    "HardSwish": "hard_swish",
    "Swish": "silu",
    **dict.fromkeys(("Sigmoid", "Tanh", "Softmax", "LogSoftmax"), "sigmoid"),
    **dict.fromkeys(("Add", "Sub", "Sum"), "add"),
    **dict.fromkeys(("Mul", "Div"), "multiply"),
    "BatchNormalization": "batch_norm",
    **dict.fromkeys(("MaxPool", "AveragePool"), "pool"),
    **dict.fromkeys(("GlobalAveragePool", "GlobalMaxPool", "ReduceMean"), "global_pool"),
    **dict.fromkeys(("Concat", "Split", "Slice", "Gather", "Transpose", "Pad"), "copy"),
    # These only relabel a tensor. A cast is at the ends of an fp16 graph, where a table's overhead has it.
    **dict.fromkeys(("Flatten", "Reshape", "Squeeze", "Unsqueeze", "Identity", "Dropout", "Cast"), "free"),
}
_SELF_GATED = {"sigmoid": "silu", "hard_sigmoid": "hard_swish"}


def read_work(file: OnnxFile) -> list[Work]:
    if file.model.functions:
        file = replace(file, model=onnx.inliner.inline_local_functions(file.model))
    _check_ops(file)
    readers = Counter(name for node in file.model.graph.node for name in node.input)
    feeds_conv = {node.input[0] for node in file.model.graph.node if node.op_type == "Conv"}
    works: dict[str, Work] = {}  # by the tensor that each makes
    sources: dict[str, str] = {}
    from_conv: set[str] = set()
    for shaped in shaped_nodes(file):
        node, live = shaped.node, shaped.live_inputs
        kind, output = _KINDS[node.op_type], node.output[0]
        # A table prices each of our own blocks without knowing what feeds it.
        block = output.partition("/")[0] + "/" if file.model.producer_name == "edgenas" else ""
        after_conv = any(name in from_conv and name.startswith(block) for name in live)
        affine = len(live) == 1 and kind in ("add", "multiply", "batch_norm")
        folds = affine and after_conv and readers[live[0]] == 1
        if kind == "conv" or folds or (kind in ("add", "free") and after_conv):
            from_conv.add(output)
        pads_conv = (
            node.op_type == "Pad"
            and output in feeds_conv
            and shaped.attribute("mode", b"constant") == b"constant"
        )
        if kind == "free" or folds or pads_conv:
            continue
        gate = next(
            (name for name in live if sources.get(name) in live and works[name].kind in _SELF_GATED), None
        )
        if node.op_type == "Mul" and gate:
            del sources[gate]
            works[output] = (first := works.pop(gate))._replace(kind=_SELF_GATED[first.kind])
        else:
            works[output] = _work(file, shaped, "batch_norm" if affine else kind, after_conv)
            sources[output] = live[0]
    if not works:
        raise UserError(f"{file.path} computes nothing from its input.")
    return list(works.values())


def _check_ops(file: OnnxFile) -> None:
    live = {file.image_input.name}
    unknown: Counter[str] = Counter()
    for node in file.model.graph.node:
        branches = any(each.HasField("g") for each in node.attribute)
        if branches or (node.op_type != "Shape" and not live.isdisjoint(node.input)):
            live.update(node.output)
            if node.op_type not in _KINDS or node.domain not in ("", "ai.onnx"):
                unknown[node.op_type] += 1
    if unknown:
        raise unpriceable(file, ", ".join(f"{name} ({count})" for name, count in unknown.items()))


def unpriceable(file: OnnxFile, ops: str) -> UserError:
    return UserError(
        f"{file.path} has ops that the table cannot price: {ops}. Time it with `edgenas validate` instead."
    )


def _as_map(sizes: Sizes) -> Shape:
    _, channels, *rest = sizes if len(sizes) > 1 else (1, prod(sizes))
    return Shape(channels, prod(rest[:-1]), prod(rest[-1:]))


def _work(file: OnnxFile, shaped: ShapedNode, kind: str, after_conv: bool) -> Work:
    node, sizes = shaped.node, shaped.sizes
    source, output = sizes[shaped.live_inputs[0]], sizes[node.output[0]]
    work = Work(node.name or node.output[0], kind, _as_map(source), _as_map(output), after_conv=after_conv)
    if kind in ("conv", "linear") and shaped.live_inputs != node.input[:1]:
        raise unpriceable(file, f"{node.op_type} whose weights depend on the image")
    match kind:
        case "conv":
            filters = sizes[node.input[1]]
            return work._replace(taps=prod(filters[2:]), groups=source[1] // filters[1])
        case "pool":
            kernel = shaped.attribute("kernel_shape")
            assert isinstance(kernel, list)
            return work._replace(taps=prod(kernel), kind="global_pool" if work.output.pixels == 1 else kind)
        case "linear":
            rows = prod(output[:-1])  # a dense layer on every pixel is a 1x1 convolution
            maps = Shape(source[-1], rows, 1), Shape(output[-1], rows, 1)
            return work._replace(kind="conv" if rows > 1 else kind, source=maps[0], output=maps[1])
        case "copy" if node.op_type == "Split":
            return work._replace(output=work.source)
        case _:
            return work
