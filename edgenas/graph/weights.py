"""A network's arrays, named `block/node/role`."""

from collections.abc import Mapping
from math import prod, sqrt

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[np.float32]
type Weights = dict[str, Array]

# A short pattern, repeated, is quick to make and compresses to nothing on its way to a board.
_PATTERN = np.random.default_rng(0).standard_normal(1021, dtype=np.float32)


def timing_weights(shapes: Mapping[str, tuple[int, ...]]) -> Weights:
    noise = (np.resize(np.roll(_PATTERN, 37 * index), shape) for index, shape in enumerate(shapes.values()))
    return {name: _scaled(name, each) for name, each in zip(shapes, noise, strict=True)}


def initial_weights(shapes: Mapping[str, tuple[int, ...]], seed: int = 0) -> Weights:
    random = np.random.default_rng(seed)
    return {name: _scaled(name, random.standard_normal(shape, np.float32)) for name, shape in shapes.items()}


def fresh_weights(shapes: Mapping[str, tuple[int, ...]], seed: int) -> Weights:
    """To train from: batch norm starts as the identity, and biases at 0."""
    return {
        name: array if name.endswith("weight") else np.full_like(array, name.endswith(("scale", "variance")))
        for name, array in initial_weights(shapes, seed).items()
    }


def _scaled(name: str, noise: Array) -> Array:
    """Keeps activations near 1, away from the subnormal floats that would distort a timing."""
    match name.rpartition("/")[2]:
        case "weight":
            return noise / np.float32(sqrt(prod(noise.shape[1:])))
        case "scale" | "variance" | "below" | "above":
            return 1 + noise / np.float32(10)
        case _:
            return noise / np.float32(10)
