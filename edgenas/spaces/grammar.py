"""A hierarchical space: each stage is derived from production rules, as in einspace (Ericsson et al., 2024)."""

from collections.abc import Sequence
from itertools import batched

from edgenas.arch.network import Block, BlockBuilder
from edgenas.arch.ops import Add, Concat, Conv, Pool
from edgenas.spaces.genes import Gene, Genes
from edgenas.spaces.rules import Rules, Term
from edgenas.spaces.scratch import (
    STEM_STRIDE,
    ScratchSpace,
    Values,
    activated,
    conv_block,
    squeeze_excite,
)

DEFAULT_RULES = {
    "stage": ["identity", "block", "block, block"],
    "block": [
        "body",
        "residual(body)",
        "residual(body, body)",
        "residual(body, squeeze_excite)",
        "concat(body, body)",
    ],
    "body": ["conv3", "filter, conv1", "expand(filter)", "bottleneck(conv3)", "add(conv3, body)"],
    "filter": ["depthwise3", "depthwise5", "max_pool", "avg_pool"],
}
_STAGES, _CHOICES = 3, 8
_WIDEST = 1024


class Grammar(ScratchSpace):
    """A stage's genes are the alternatives to take, in the order that the rules ask for them."""

    def __init__(self, name: str = "grammar", rules: Rules | None = None) -> None:
        self.rules = rules or Rules(DEFAULT_RULES)
        numbers = range(1, _STAGES + 1)
        widths = [Gene(f"stage{number}.width", (16, 32, 48, 64, 96, 128)) for number in numbers]
        options = tuple(f"#{option + 1}" for option in range(self.rules.most_alternatives))
        choices = [
            Gene(f"stage{number}.step{step + 1}.alternative", options)
            for number in numbers
            for step in range(_CHOICES)
        ]
        super().__init__(
            name, [STEM_STRIDE, *widths, *choices], {"kernel": (3, 5), "squeeze_excite": (False, True)}
        )

    def tidy(self, genes: Genes) -> Genes:
        genes = genes.copy()
        allowed = batched(self.allowance.options[-_STAGES * _CHOICES :], _CHOICES, strict=True)
        for choices, options in zip(genes[-_STAGES * _CHOICES :].reshape(_STAGES, -1), allowed, strict=True):
            _, taken = self.rules.expand(choices.tolist(), options)
            choices[:] = taken + [0] * (_CHOICES - len(taken))
        return genes

    def blocks(self, values: Values) -> list[Block]:
        blocks = []
        for number in range(1, _STAGES + 1):
            channels = values[f"stage{number}.width"]
            blocks.append(conv_block(f"entry{number}", channels, 2 if number > 1 else values["stem_stride"]))
            choices = [
                int(values[f"stage{number}.step{step + 1}.alternative"][1:]) - 1 for step in range(_CHOICES)
            ]
            block = BlockBuilder(f"stage{number}")
            _lower(block, _capped(self.rules.expand(choices)[0], values), 0, channels)
            blocks += [block.build()] if block.nodes else []
        return blocks


def _capped(term: Term, values: Values) -> Term:
    symbol = term.symbol
    if symbol in ("conv5", "depthwise5"):
        symbol = f"{symbol[:-1]}{values['kernel']}"
    elif symbol == "squeeze_excite" and not values["squeeze_excite"]:
        symbol = "identity"
    return Term(symbol, tuple(_capped(part, values) for part in term.parts))


def _lower(block: BlockBuilder, term: Term, source: int, channels: int) -> int:
    """Every term keeps the shape of what it reads."""

    def name(word: str = term.symbol) -> str:
        # Numbered by kind, so that a supernet's paths share their first conv3, their second, and so on.
        return f"{word}_{sum(node.name.rpartition('_')[0] == word for node in block.nodes) + 1}"

    def in_sequence(parts: Sequence[Term], value: int, width: int) -> int:
        for part in parts:
            value = _lower(block, part, value, width)
        return value

    match term.symbol:
        case "conv1" | "conv3" | "conv5" | "depthwise3" | "depthwise5":
            groups = channels if term.symbol.startswith("depthwise") else 1
            return activated(block, name(), Conv(channels, int(term.symbol[-1]), groups=groups), source)
        case "avg_pool" | "max_pool":
            return block.add(name(), Pool("max" if term.symbol == "max_pool" else "average", 3), source)
        case "squeeze_excite":
            return squeeze_excite(block, name(), source, channels, max(channels // 4, 16))
        case "residual":
            branch = in_sequence(term.parts, source, channels)
            return block.add(name(), Add(), source, branch)
        case "expand" | "bottleneck":
            inner = min(3 * channels, _WIDEST) if term.symbol == "expand" else max(channels // 32, 1) * 16
            value = in_sequence(term.parts, activated(block, name(), Conv(inner), source), inner)
            return block.add(name("project"), Conv(channels), value)
        case "add" | "concat":
            branches = [_lower(block, part, source, channels) for part in term.parts]
            joined = block.add(name(), Add() if term.symbol == "add" else Concat(), *branches)
            return joined if term.symbol == "add" else activated(block, name("merge"), Conv(channels))
        case _:  # a sequence, or the identity, which is an empty one
            return in_sequence(term.parts, source, channels)
