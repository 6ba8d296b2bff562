"""What a network's classifier reads, for many images, as fast as this machine allows."""

from collections.abc import Iterable

import onnxruntime
import torch
from torch import Tensor

from edgenas.arch.network import FLOAT_BYTES, Architecture
from edgenas.data.image_set import ImageSet
from edgenas.graph.write import network_to_onnx
from edgenas.training.machine import stop_if_asked, torch_device
from edgenas.training.module import Network
from edgenas.training.views import whole_batches

_CACHE_BYTES = 1 << 20


class Prefix:
    """A network's first blocks, with the weights as they are now. On a CPU, ONNX Runtime beats torch threefold."""

    def __init__(self, network: Network, blocks: int, size_px: int) -> None:
        self._network, self._blocks = network, blocks
        self._session = None
        if blocks and torch_device().type == "cpu":
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            options.log_severity_level = 3
            prefix = Architecture(size_px, network.architecture.blocks[:blocks])
            largest_bytes = FLOAT_BYTES * max(layer.output.elements for layer in prefix.layers())
            self._images_at_once = max(1, _CACHE_BYTES // largest_bytes)
            model = network_to_onnx(prefix, network.weights(), any_batch=True)
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        stop_if_asked()
        if self._session is None:
            return [images, *self._network.block_outputs(images)][self._blocks] if self._blocks else images
        batch = images.contiguous().numpy()
        maps = [
            self._session.run(None, {"image": batch[start : start + self._images_at_once]})[0]
            for start in range(0, len(batch), self._images_at_once)
        ]
        return torch.cat([torch.from_numpy(each) for each in maps]).contiguous(
            memory_format=torch.channels_last
        )


class FeatureReader:
    def __init__(self, network: Network) -> None:
        self.size_px = network.architecture.input_px
        self._body = Prefix(network, len(network.architecture.blocks) - 1, self.size_px)

    def read(self, batches: Iterable[Tensor]) -> Tensor:
        return torch.cat([self._body(batch).flatten(1) for batch in batches])

    def of(self, images: ImageSet) -> Tensor:
        return self.read(whole_batches(images, self.size_px))
