"""Cuts a child out of a tuned parent, and refits it block by block to do what the parent does."""

from dataclasses import dataclass
from itertools import groupby
from threading import Lock

import torch
from torch import Tensor
from torch.nn import functional

from edgenas.arch import ops
from edgenas.data.image_set import ImageSet
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.genes import Genes
from edgenas.spaces.units import Chain, Head, Unit
from edgenas.training.classifier import without_classifier
from edgenas.training.importance import measure_importance, pixel_rows
from edgenas.training.module import Network, Tensors, convolve, run_op
from edgenas.training.ridge import Affine, overfit_penalty, regress
from edgenas.training.views import calibration_batch

_ROWS = 4096
_RANKING_IMAGES = 512


class Donor:
    """A tuned parent, ready to be carved."""

    def __init__(self, space: CarvedSpace, network: Network, images: ImageSet) -> None:
        self.space = space
        self.network = network
        self.images = images
        self.importance = measure_importance(space, network, images.head(_RANKING_IMAGES))
        self.tensors = {name: tensor.detach() for name, tensor in network.tensors().items()}
        self.filters = {
            layer.path: Affine(*ops.folded(layer.op, layer.path, self.tensors))
            for layer in network.architecture.layers()
            if isinstance(layer.op, ops.Conv)
        }
        self._recordings: dict[int, Tensors] = {}
        self._lock = Lock()

    def __getstate__(self) -> dict[str, object]:
        """A cluster's workers make their own recordings."""
        return vars(self) | {"_recordings": {}, "_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=Lock())

    def carve(self, genes: Genes) -> Network:
        """The child, with an empty classifier."""
        chain = self.space.chain(genes)
        head = self.space.head_source(self.space.depths[genes[self.space.DEPTH]])
        return self._cut(chain, [*(unit.name for unit in chain.units), head])

    def transplant(self, chain: Chain) -> Network:
        """For a network with the parent's stages, whose units may be more, wider or differently built."""
        sources = []
        for channels, units in groupby(chain.units, lambda unit: unit.channels):
            stage = [unit.name for unit in self.space.parent.chain.units if unit.channels == channels]
            sources += [stage[min(index, len(stage) - 1)] for index, _ in enumerate(units)]
        return self._cut(chain, [*sources, "head"])

    @torch.no_grad()
    def _cut(self, chain: Chain, sources: list[str]) -> Network:
        """`sources` names the parent's block for each unit, and for the head."""
        architecture = chain.lower(self.images.classes)
        block_names = [block.name for block in self.network.architecture.blocks]
        with self._lock:
            recording = self._recording(chain.input_px)
        child: Tensors = {}
        stem = self.filters["stem/expand"]
        if chain.stem < len(stem.weight):
            stem = _rows_of(stem, self._kept(chain.units[0], sources[0]))
        _store(child, "stem/expand", stem)
        images = calibration_batch(self.images, chain.input_px)
        maps = architecture.blocks[0].evaluate([images], lambda *node: run_op(child, *node))
        parts: list[Unit | Head] = [*chain.units, chain.head]
        for block, part, source, previous in zip(
            architecture.blocks[1:], parts, sources, ["", *sources], strict=False
        ):
            # A block used a second time reads its own output, and starts by adding nothing to it.
            before = source if source == previous else block_names[block_names.index(source) - 1]
            fitter = _BlockFitter(
                self, recording, child, part, source, before, self._kept(part, source), maps
            )
            maps = block.evaluate([maps], fitter.apply)
        return without_classifier(architecture, child)

    def _kept(self, part: Unit | Head, source: str) -> Tensor:
        order = (self.importance.units if isinstance(part, Unit) else self.importance.heads)[source].order
        return _repeated(order[: part.inner].sort().values, part.inner)

    def _recording(self, size_px: int) -> Tensors:
        """What the parent computes at this size: each block's output, and the inside of each gate."""
        if size_px in self._recordings:
            return self._recordings[size_px]
        recording = self._recordings[size_px] = {}

        def apply(path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
            output = run_op(self.tensors, path, op, inputs)
            if path.endswith(("/squeeze", "/squeeze_act", "/excite", "/excite_act", "/project")):
                recording[path] = pixel_rows(output, _ROWS)
            return output

        maps = calibration_batch(self.images, size_px)
        for block in self.network.architecture.blocks[:-2]:
            maps = block.evaluate([maps], apply)
            recording[block.name] = pixel_rows(maps, _ROWS)
        return recording


@dataclass
class _BlockFitter:
    """Runs one block of a child, giving each convolution its weights just before it is needed."""

    donor: Donor
    recording: Tensors
    child: Tensors
    part: Unit | Head
    source: str  # the parent's block that this one is cut from
    before: str  # the parent's block before that
    kept: Tensor
    block_input: Tensor

    def apply(self, path: str, op: ops.Op, inputs: list[Tensor]) -> Tensor:
        if isinstance(op, ops.Conv):
            node = path.partition("/")[2]
            _store(self.child, path, self._fit(node, op, inputs[0]), op.norm)
        return run_op(self.child, path, op, inputs)

    def _fit(self, node: str, op: ops.Conv, maps: Tensor) -> Affine:
        original = self.donor.filters.get(f"{self.source}/{node}")
        if original is None:
            return self._new(node, op, maps)
        match node:
            case "expand":
                return self._expansion(_rows_of(original, self.kept), op, maps)
            case "filter" if self._lost_its_expansion:
                return _pass_through(op, maps)
            case "filter":
                return _resize_kernel(_rows_of(original, self.kept), op, maps)
            case "squeeze":
                units = self._squeeze_units(op.channels)
                prior = original.weight[units][:, self.kept]
                return _refit(
                    maps, self.recording[f"{self.source}/squeeze"][:, units], prior * self._shares()
                )
            case "excite":
                prior = original.weight[self.kept][:, self._squeeze_units(maps.shape[1])]
                return _refit(maps, self.recording[f"{self.source}/excite"][:, self.kept], prior)
            case "project":
                return self._projection((original.weight[:, self.kept] * self._shares()).flatten(1), maps)
            case _:
                return original

    @property
    def _lost_its_expansion(self) -> bool:
        expands = isinstance(self.part, Head) or self.part.expand_kernel
        return not expands and f"{self.source}/expand" in self.donor.filters

    def _shares(self) -> Tensor:
        """Copies of one channel divide its weight among them."""
        return 1 / self.kept.bincount()[self.kept][:, None, None]

    def _new(self, node: str, op: ops.Conv, maps: Tensor) -> Affine:
        """A layer that the parent lacks, made so that it changes nothing yet."""
        if node == "squeeze":
            return _random(op, maps)
        weight = maps.new_zeros(op.channels, maps.shape[1])
        if node == "expand":
            weight[torch.arange(op.channels), self.kept % maps.shape[1]] = 1
        return Affine(weight, maps.new_zeros(op.channels))

    def _expansion(self, original: Affine, op: ops.Conv, maps: Tensor) -> Affine:
        """Read the parent's trunk out of the child's, which may be narrower and lacks the dropped blocks."""
        if op.kernel > 1 or self.part.start_kernel:
            return original
        target = self.recording[self.before]
        if target.shape[1] != original.weight.shape[1]:  # a second use of a block that changes the width
            return _random(op, maps)
        same_width = maps.shape[1] == target.shape[1]
        prior = torch.eye(maps.shape[1], device=maps.device) if same_width else None
        trunk = regress(pixel_rows(maps, _ROWS), target, prior=prior)
        weight = original.weight.flatten(1)
        return Affine(weight @ trunk.weight, original.bias + weight @ trunk.bias)

    def _squeeze_units(self, count: int) -> Tensor:
        influence = self.donor.filters[f"{self.source}/excite"].weight[self.kept].flatten(1).norm(dim=0)
        spread = self.recording[f"{self.source}/squeeze_act"].std(0)
        return _repeated((influence * spread).argsort(descending=True), count)

    def _projection(self, prior: Tensor, maps: Tensor) -> Affine:
        """Aim at the parent's whole output, so that each block makes up for the errors before it."""
        unit = self.part
        assert isinstance(unit, Unit)
        target = self.recording[f"{self.source}/project" if unit.activate_output else self.source]
        gates = self.recording.get(f"{self.source}/excite_act")
        if self.before == self.source or self._lost_its_expansion:
            prior = 0 * prior
        elif gates is not None and not unit.squeeze:
            prior = prior * gates[:, self.kept].mean(0)
        elif gates is None and unit.squeeze:
            prior = 2 * prior  # a new gate stands half open
        if unit.channels < target.shape[1]:
            directions = self.donor.importance.trunks[self.source].directions[: unit.channels]
            target, prior = target @ directions.T, directions @ prior
        if unit.residual:
            target = target - pixel_rows(self.block_input, _ROWS)
        return _refit(maps, target, prior)


def _random(op: ops.Conv, maps: Tensor) -> Affine:
    noise = torch.randn(op.channels, maps.shape[1], generator=torch.Generator().manual_seed(0))
    return Affine(noise.to(maps.device) / maps.shape[1] ** 0.5, maps.new_zeros(op.channels))


def _repeated(indices: Tensor, count: int) -> Tensor:
    return indices[torch.arange(count) % len(indices)]


def _pass_through(op: ops.Conv, maps: Tensor) -> Affine:
    """Depthwise filters that keep their input, blurred if they stride, and lift it clear of the ReLU."""
    taps = maps.new_tensor([0.25, 0.5, 0.25] if op.stride > 1 else [0, 1, 0])
    weight = functional.pad(taps.outer(taps), [op.kernel // 2 - 1] * 4).repeat(op.channels, 1, 1, 1)
    return Affine(weight, 2 * maps.std((0, 2, 3)) - maps.mean((0, 2, 3)))


def _rows_of(filters: Affine, kept: Tensor) -> Affine:
    return Affine(filters.weight[kept], filters.bias[kept])


def _refit(maps: Tensor, target: Tensor, prior: Tensor) -> Affine:
    rows = pixel_rows(maps, _ROWS)
    return regress(rows, target, 0.1 * overfit_penalty(rows), prior.flatten(1))


def _resize_kernel(filters: Affine, op: ops.Conv, maps: Tensor) -> Affine:
    """The depthwise filters of this size that best imitate the parent's on these maps."""
    full_kernel = filters.weight.shape[-1]
    if op.kernel >= full_kernel:
        return Affine(functional.pad(filters.weight, [(op.kernel - full_kernel) // 2] * 4), filters.bias)
    maps = maps[: 1 + 1024 * op.stride**2 // maps[0, 0].numel()]
    target = convolve(ops.Conv(op.channels, full_kernel, op.stride, op.groups), maps, filters.weight, None)
    patches = functional.unfold(maps, op.kernel, padding=op.padding, stride=op.stride)
    patches = patches.view(len(maps), op.channels, op.kernel**2, -1).permute(1, 2, 0, 3).flatten(2)
    gram = patches @ patches.mT
    pull = 1e-3 * gram.diagonal(dim1=1, dim2=2).mean(1) + 1e-6
    gram += pull[:, None, None] * torch.eye(op.kernel**2, device=maps.device)
    weight = torch.linalg.solve(gram, patches @ target.transpose(0, 1).flatten(1)[:, :, None])
    return Affine(weight.view(op.channels, 1, op.kernel, op.kernel), filters.bias)


def _store(child: Tensors, path: str, filters: Affine, norm: bool = True) -> None:
    """A batch norm here only carries the bias; fine-tuning gives it real statistics."""
    weight = filters.weight
    child[f"{path}/weight"] = weight if weight.ndim == 4 else weight[:, :, None, None].contiguous()
    child[f"{path}/shift" if norm else f"{path}/bias"] = filters.bias
    if norm:
        ones = torch.ones_like(filters.bias)
        child[f"{path}/scale"], child[f"{path}/mean"] = ones, 0 * ones
        child[f"{path}/variance"] = ones - ops.NORM_EPSILON
