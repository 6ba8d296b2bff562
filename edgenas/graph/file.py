"""Opens an ONNX file, ours or anyone's."""

import json
from contextlib import suppress
from dataclasses import dataclass
from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from edgenas.arch.ops import Shape
from edgenas.errors import UserError
from edgenas.graph.write import Precision

_LARGEST_BYTES = 1 << 30


@dataclass(frozen=True)
class OnnxFile:
    path: Path
    model: onnx.ModelProto

    @property
    def metadata(self) -> dict[str, object]:
        """The properties that hold JSON."""
        values = {}
        for each in self.model.metadata_props:
            with suppress(ValueError, RecursionError):
                values[each.key] = json.loads(each.value)
        return values

    @property
    def precision(self) -> Precision:
        """The lowest in its graph."""
        graph = self.model.graph
        if any(node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") for node in graph.node):
            return "int8"
        half = any(each.data_type == onnx.TensorProto.FLOAT16 for each in graph.initializer)
        return "fp16" if half else "fp32"

    @property
    def image_input(self) -> onnx.ValueInfoProto:
        # Old files list their weights as inputs too.
        constants = {each.name for each in self.model.graph.initializer}
        inputs = [each for each in self.model.graph.input if each.name not in constants]
        if len(inputs) != 1 or len(inputs[0].type.tensor_type.shape.dim) != 4:
            raise UserError(
                f"{self.path} is not an image model: it needs one input, [batch, channels, height, width]."
            )
        return inputs[0]

    @property
    def input_shape(self) -> Shape:
        batch, *sizes = (each.dim_value for each in self.image_input.type.tensor_type.shape.dim)
        if min(sizes) < 1:
            raise UserError(
                f"{self.path} leaves its image size open. Export it with a fixed height and width."
            )
        if batch > 1:
            raise UserError(
                f"{self.path} takes batches of {batch}. Export it with a batch of 1, or a dynamic one."
            )
        return Shape(*sizes)


def _weight_bytes(tensor: onnx.TensorProto) -> int:
    return prod(tensor.dims) * onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).itemsize


def open_onnx(path: Path, with_weights: bool = True) -> OnnxFile:
    """`with_weights` also reads any that are kept in files beside it, as torch's exporter leaves them."""
    try:
        if path.exists() and not path.is_file():  # a pipe or a device may have no end
            raise UserError(f"{path} is not a regular file. Give the path of an .onnx file.")
        if path.stat().st_size > _LARGEST_BYTES:
            raise UserError(f"{path} is over the limit of 1 GiB for a model.")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if with_weights:
            if sum(map(_weight_bytes, model.graph.initializer)) > _LARGEST_BYTES:
                raise UserError(f"The weights of {path} are over the limit of 1 GiB for a model.")
            onnx.load_external_data_for_model(model, str(path.parent))
    except OSError as error:
        raise UserError(
            f"Cannot read {error.filename or path}: {error.strerror}. Give the path of an .onnx file."
        ) from error
    except onnx.checker.ValidationError as error:
        raise UserError(f"The weights of {path} cannot be read: {error}") from error
    except DecodeError, ValueError, KeyError:
        model = onnx.ModelProto()
    if not model.graph.node:
        raise UserError(
            f"{path} is not an ONNX model. Give a file from `edgenas export` or `torch.onnx.export`."
        )
    return OnnxFile(path, model)
