"""Prices a whole population at once. A network is only built when it holds a block not met before."""

import numpy as np
from numpy.typing import NDArray

from edgenas.hardware.pricing import Pricer
from edgenas.hardware.terms import EXPOSED, Vector, block_load
from edgenas.spaces.genes import Genes
from edgenas.spaces.space import CodedSpace

_CHUNK = 2048  # its sums stay in the cache


class Gather:
    def __init__(self, pricer: Pricer, space: CodedSpace, classes: int) -> None:
        self._pricer, self._space, self._classes = pricer, space, classes
        # Row 0 stands for a block that is left out, and -1 for one not met yet.
        self._row_of_code = np.zeros(1, np.int32)
        self._summed = np.zeros((1, 3 + len(EXPOSED)))
        self._largest = np.zeros((1, 2))

    def __call__(self, population: Genes) -> tuple[Vector, Vector]:
        """Latency in ms and memory in bytes, for canonical genes."""
        prices = np.empty((2, len(population)))
        for start in range(0, len(population), _CHUNK):
            rows = self._rows(population[start : start + _CHUNK])
            summed = self._summed.take(rows, axis=0).sum(0).T
            largest = self._largest.take(rows, axis=0).max(0).T
            prices[:, start : start + _CHUNK] = self._pricer.totals(
                summed[0], summed[3:], summed[1], largest[0], largest[1], summed[2]
            )
        return prices[0], prices[1].round()

    def _rows(self, population: Genes) -> NDArray[np.int32]:
        codes = self._space.block_codes(population.T.astype(np.int32, order="C"))
        if (missing := int(codes.max()) + 1 - len(self._row_of_code)) > 0:
            self._row_of_code = np.pad(self._row_of_code, (0, missing), constant_values=-1)
        rows = self._row_of_code.take(codes)
        if rows.min() >= 0:
            return rows
        summed: list[list[float]] = []
        largest: list[list[float]] = []
        for member in np.flatnonzero((rows < 0).any(0)):
            present = codes[:, member][codes[:, member] > 0]
            if self._row_of_code[present].min() >= 0:
                continue
            blocks = self._space.build(population[member], self._classes).placed
            for code, block in zip(present, blocks, strict=True):
                if self._row_of_code[code] < 0:
                    load = block_load(block)
                    self._pricer.require_priced(load)
                    self._row_of_code[code] = len(self._summed) + len(summed)
                    summed.append([self._pricer.block_ms(block), load.weight_bytes, load.ops, *load.exposed])
                    largest.append([load.largest_weight_bytes, load.activation_bytes])
        self._summed = np.vstack([self._summed, summed])
        self._largest = np.vstack([self._largest, largest])
        return self._row_of_code.take(codes)
