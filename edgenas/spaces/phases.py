"""NSGA-Net's space (Lu et al., 2019): phases of convolutions, whose connections are a string of bits."""

from functools import cache, lru_cache
from itertools import permutations

import numpy as np

from edgenas.arch.network import Block, BlockBuilder
from edgenas.arch.ops import Add, Conv, Pool
from edgenas.spaces.genes import Gene, Genes
from edgenas.spaces.scratch import STEM_STRIDE, ScratchSpace, Values, activated, conv_block

type Bits = tuple[int, ...]

_PHASES, _NODES = 3, 4
_LINKS = [(source, target) for target in range(1, _NODES) for source in range(target)]
# The last bit adds a phase's input to its output.
_BIT_NAMES = [*(f"{source + 1}to{target + 1}.link" for source, target in _LINKS), "skip"]
_BITS = _PHASES * len(_BIT_NAMES)


class Phases(ScratchSpace):
    def __init__(self, name: str = "phases") -> None:
        numbers = range(1, _PHASES + 1)
        widths = [Gene(f"phase{number}.width", (16, 32, 48, 64, 96, 128)) for number in numbers]
        bits = [Gene(f"phase{number}.{bit}", (False, True)) for number in numbers for bit in _BIT_NAMES]
        super().__init__(
            name, [STEM_STRIDE, Gene("kernel", (3, 5)), *widths, *bits], {"squeeze_excite": (False,)}
        )

    def tidy(self, genes: Genes) -> Genes:
        """Numbers the nodes in one way for each graph, unless a space file has pinned its links."""
        renumbered = genes.copy()
        for bits in renumbered[-_BITS:].reshape(_PHASES, -1):
            bits[:-1] = _first_spelling(tuple(bits[:-1].tolist()))
            bits[-1] *= bits[:-1].any()
        return renumbered if (self.allowance.project(renumbered) == renumbered).all() else genes

    def crossed(self, mothers: Genes, fathers: Genes, random: np.random.Generator) -> Genes:
        """A child has its parents' common bits, and a count of ones between theirs."""
        children = super().crossed(mothers, fathers, random)
        for child, mother, father in zip(
            *(each[:, -_BITS:] for each in (children, mothers, fathers)), strict=True
        ):
            child[:] = mother & father
            fewest, most = sorted([mother.sum(), father.sum()])
            ones = random.integers(fewest, most + 1)
            child[random.choice(np.flatnonzero(mother != father), ones - child.sum(), replace=False)] = 1
        return children

    def mutated(self, population: Genes, random: np.random.Generator) -> Genes:
        """One bit can change a whole graph, so at most one is flipped."""
        children = super().mutated(population, random)
        flipped = random.integers(_BITS + _BITS // 4, size=(len(population), 1))
        children[:, -_BITS:] = population[:, -_BITS:] ^ (flipped == np.arange(_BITS))
        return children

    def blocks(self, values: Values) -> list[Block]:
        blocks = [conv_block("stem", values["phase1.width"], values["stem_stride"])]
        for number in range(1, _PHASES + 1):
            bits = tuple(values[f"phase{number}.{bit}"] for bit in _BIT_NAMES)
            blocks.append(_phase(number, bits, values[f"phase{number}.width"], values["kernel"]))
        return [block for block in blocks if block.nodes]


def _links(bits: Bits) -> list[tuple[int, int]]:
    return [link for link, bit in zip(_LINKS, bits, strict=False) if bit]


@cache
def _first_spelling(bits: Bits) -> Bits:
    graphs = (
        {(order[source], order[target]) for source, target in _links(bits)}
        for order in permutations(range(_NODES))
    )
    return max(tuple(int(link in graph) for link in _LINKS) for graph in graphs if graph <= set(_LINKS))


@lru_cache(maxsize=8192)
def _phase(number: int, bits: Bits, channels: int, kernel: int) -> Block:
    """A node with no link is left out. Those that read no other read the input, and those unread are summed."""
    block = BlockBuilder(f"phase{number}")
    entry = 0
    if number > 1:
        block.add("pool", Pool("max", 3, 2))
        entry = activated(block, "entry", Conv(channels, 3))

    def summed(name: str, values: list[int]) -> int:
        return block.add(name, Add(), *values) if len(values) > 1 else (*values, entry)[0]

    links = _links(bits)
    outputs: dict[int, int] = {}
    for node in sorted({node for link in links for node in link}):
        total = summed(f"sum{node + 1}", [outputs[source] for source, target in links if target == node])
        outputs[node] = activated(block, f"node{node + 1}", Conv(channels, kernel), total)
    ends = [value for node, value in outputs.items() if all(source != node for source, _ in links)]
    summed("sum", ends + [entry] * bits[-1])
    return block.build()
