"""What a network's classifier reads, for many images, as fast as this machine allows."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import onnxruntime
import torch
from torch import Tensor

from edgenas.data.image_set import ImageSet
from edgenas.graph.write import network_to_onnx
from edgenas.training.machine import stop_if_asked, torch_device
from edgenas.training.module import Network
from edgenas.training.views import whole_batches


class FeatureReader:
    """Holds the weights as they were when it was made. On a CPU, ONNX Runtime beats torch threefold."""

    def __init__(self, network: Network) -> None:
        self.network = network
        self.size_px = network.architecture.input_px
        self._session = None
        if torch_device().type == "cpu":
            body = replace(network.architecture, blocks=network.architecture.blocks[:-1])
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads = torch.get_num_threads()
            model = network_to_onnx(body, network.weights())
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def read(self, batches: Iterable[Tensor]) -> Tensor:
        return torch.cat([self._read_batch(batch) for batch in batches])

    def of(self, images: ImageSet) -> Tensor:
        return self.read(whole_batches(images, self.size_px))

    @torch.no_grad()
    def _read_batch(self, batch: Tensor) -> Tensor:
        stop_if_asked()
        if self._session is None:
            return self.network.features_and_logits(batch)[0]
        rows = [
            self._session.run(None, {"image": image[None]})[0].ravel() for image in batch.contiguous().numpy()
        ]
        return torch.from_numpy(np.stack(rows))
