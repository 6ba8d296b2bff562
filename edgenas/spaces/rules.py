"""Production rules: how they are written, checked, and expanded into a tree of layers."""

import ast
from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple

from edgenas.errors import UserError, unknown_name

START = "stage"
LAYERS = (
    "conv1",
    "conv3",
    "conv5",
    "depthwise3",
    "depthwise5",
    "avg_pool",
    "max_pool",
    "squeeze_excite",
    "identity",
)
WRAPPERS = ("residual", "expand", "bottleneck")  # their arguments run in sequence
BRANCHES = ("add", "concat")  # theirs run side by side
SEQUENCE = "sequence"
_MOST_RULES, _MOST_ALTERNATIVES, _MOST_SYMBOLS, _LONGEST_TEXT = 64, 16, 64, 300


class Term(NamedTuple):
    symbol: str
    parts: tuple[Term, ...] = ()


class Rules:
    """Each name has alternatives, such as `residual(conv3, body)`. They are kept smallest first."""

    def __init__(self, texts: Mapping[str, Sequence[str]]) -> None:
        if START not in texts or len(texts) > _MOST_RULES:
            raise UserError(f"'rules' needs one called '{START}', and can have {_MOST_RULES} at most.")
        self.texts = texts
        self._terms = {name: self._parsed(name) for name in texts}
        self._least = dict.fromkeys(texts, inf)
        for _ in texts:
            self._least = {name: min(map(self._size, terms)) for name, terms in self._terms.items()}
        for name, least in self._least.items():
            if least == inf and (self._leads_to(name, name)):
                raise UserError(f"'rules.{name}' is endless. Give it an alternative that ends in layers.")
        for name, terms in self._terms.items():
            terms.sort(key=self._size)
            if self._size(terms[-1]) > _MOST_SYMBOLS:
                raise UserError(f"'rules.{name}' has an alternative that takes over {_MOST_SYMBOLS} symbols.")

    @property
    def most_alternatives(self) -> int:
        return max(map(len, self._terms.values()))

    def _parsed(self, name: str) -> list[Term]:
        if name in (*LAYERS, *WRAPPERS, *BRANCHES, SEQUENCE):
            raise UserError(f"'rules.{name}' has the name of a built-in. Rename it.")
        if not 1 <= len(self.texts[name]) <= _MOST_ALTERNATIVES:
            raise UserError(f"'rules.{name}' needs from 1 to {_MOST_ALTERNATIVES} alternatives.")

        def term(node: ast.expr) -> Term:
            match node:
                case ast.Name(id=symbol) if symbol in LAYERS or symbol in self.texts:
                    return Term(symbol)
                case ast.Tuple(elts=[_, *_] as parts):
                    return Term(SEQUENCE, tuple(map(term, parts)))
                case ast.Call(func=ast.Name(id=symbol), args=[_, *_] as parts, keywords=[]):
                    if symbol not in WRAPPERS + BRANCHES:
                        raise unknown_name(f"combiner in 'rules.{name}':", symbol, WRAPPERS + BRANCHES)
                    return Term(symbol, tuple(map(term, parts)))
                case ast.Name(id=symbol):
                    raise unknown_name(f"symbol in 'rules.{name}':", symbol, [*LAYERS, *self.texts])
            raise SyntaxError

        terms = []
        for text in self.texts[name]:
            if len(text) > _LONGEST_TEXT:
                raise UserError(f"'rules.{name}' has an alternative of over {_LONGEST_TEXT} characters.")
            try:
                terms.append(term(ast.parse(text.strip(), mode="eval").body))
            except SyntaxError, ValueError:
                raise UserError(
                    f"Cannot read '{text}' in 'rules.{name}'. Write it like 'residual(conv3, conv1)'."
                ) from None
        return terms

    def _size(self, term: Term) -> float:
        """Symbols in its smallest expansion. A name counts too, so taking the smallest always ends."""
        return 1 + self._least.get(term.symbol, 0) + sum(map(self._size, term.parts))

    def _leads_to(self, start: str, goal: str) -> bool:
        waiting, seen = list(self._terms[start]), set()
        while waiting:
            symbol, parts = waiting.pop()
            waiting += [*parts, *(self._terms.get(symbol, ()) if symbol not in seen else ())]
            seen.add(symbol)
        return goal in seen

    def expand(self, choices: Sequence[int], allowed: Sequence[Sequence[int]] = ()) -> tuple[Term, list[int]]:
        """The tree, and the alternatives that made it. Once `choices` run out, each rule takes its smallest.

        `allowed` holds, for each choice, those that a space file has left.
        """
        taken: list[int] = []

        def expanded(term: Term) -> Term:
            if not (alternatives := self._terms.get(term.symbol)):
                return Term(term.symbol, tuple(map(expanded, term.parts)))
            if len(alternatives) == 1 or len(taken) == len(choices):
                return expanded(alternatives[0])
            step, existing = len(taken), range(len(alternatives))
            possible = [each for each in existing if not allowed or each in allowed[step]] or [0]
            taken.append(
                choices[step] if choices[step] in possible else possible[choices[step] % len(possible)]
            )
            return expanded(alternatives[taken[-1]])

        return expanded(Term(START)), taken
