"""Finds the shape of every tensor in an ONNX graph, at batch 1, without running its convolutions."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edgenas.errors import UserError
from edgenas.graph.file import OnnxFile

# Constants up to this size may be shapes or paddings, whose values matter. Larger ones are weights.
_SMALL = 64

type Sizes = tuple[int, ...]


@dataclass(frozen=True)
class ShapedNode:
    """A node that depends on the image. `live_inputs` are the inputs that do."""

    node: onnx.NodeProto
    live_inputs: list[str]
    sizes: dict[str, Sizes]

    def attribute(self, name: str, default: object = None) -> object:
        return next(
            (helper.get_attribute_value(each) for each in self.node.attribute if each.name == name), default
        )


def _sizes(kind: onnx.TypeProto) -> Sizes:
    tensor = kind.tensor_type
    if not tensor.HasField("shape") or not all(each.HasField("dim_value") for each in tensor.shape.dim):
        raise ValueError("its size depends on the data")
    return tuple(each.dim_value for each in tensor.shape.dim)


def shaped_nodes(file: OnnxFile) -> Iterator[ShapedNode]:
    """Exporters compute shapes and paddings inside the graph, so small constants are worked out on the way."""
    model = file.model
    opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}
    image = file.image_input
    kinds = {
        each.name: helper.make_tensor_type_proto(each.data_type, each.dims)
        for each in model.graph.initializer
    }
    kinds[image.name] = helper.make_tensor_type_proto(
        image.type.tensor_type.elem_type, [1, *file.input_shape]
    )
    values = {
        each.name: each
        for each in model.graph.initializer
        if prod(each.dims) <= _SMALL and each.data_location != onnx.TensorProto.EXTERNAL
    }
    live = {image.name}
    for node in model.graph.node:
        inputs, outputs = list(filter(None, node.input)), list(filter(None, node.output))
        try:
            schema = onnx.defs.get_schema(node.op_type, opsets[""])
            known = {name: values[name] for name in inputs if name in values}
            kinds |= onnx.shape_inference.infer_node_outputs(
                schema,
                node,
                {name: kinds[name] for name in inputs},
                known,
                opset_imports=list(model.opset_import),
            )
            sizes = {name: _sizes(kinds[name]) for name in inputs + outputs[:1]}
            if node.op_type != "Shape" and not live.isdisjoint(inputs):
                yield ShapedNode(node, [name for name in inputs if name in live], sizes)
                live.update(outputs)
            elif prod(sizes[outputs[0]]) <= _SMALL and (
                node.op_type == "Shape" or len(known) == len(set(inputs))
            ):
                values |= _evaluate(node, opsets, known, sizes)
        except Exception as error:  # onnx's checker, inference and evaluator share no base class
            raise UserError(
                f"{file.path}: cannot size the {node.op_type} op '{node.name}': {error}"
            ) from error


def _evaluate(
    node: onnx.NodeProto, opsets: dict[str, int], known: dict[str, onnx.TensorProto], sizes: dict[str, Sizes]
) -> dict[str, onnx.TensorProto]:
    if node.op_type == "Constant" and node.attribute[0].name == "value":
        return {node.output[0]: node.attribute[0].t}
    if node.op_type == "Identity":
        return {node.output[0]: known[node.input[0]]}
    from onnx.reference import ReferenceEvaluator  # slow to import, and most files never get here

    feeds = {name: numpy_helper.to_array(tensor) for name, tensor in known.items()}
    if node.op_type == "Shape":
        feeds[node.input[0]] = np.broadcast_to(np.float32(0), sizes[node.input[0]])
    # Given a bare node, the evaluator would take it for the newest opset's.
    inputs = [helper.make_empty_tensor_value_info(name) for name in feeds]
    outputs = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], "constant", inputs, outputs)
    results = ReferenceEvaluator(graph, opsets=opsets).run(None, feeds)
    return {
        name: numpy_helper.from_array(np.asarray(each), name)
        for name, each in zip(node.output, results, strict=True)
    }
