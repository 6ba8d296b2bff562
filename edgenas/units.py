"""Budgets as people type them."""

import re

from edgenas.errors import UserError

_NUMBER_AND_UNIT = re.compile(r"\s*+((?>\d+\.?\d*(?:e[-+]?\d+)?|\.\d+))\s*+(\S*+)\s*", re.IGNORECASE)
_MILLISECONDS = {"": 1, "ms": 1, "msec": 1, "s": 1e3, "sec": 1e3, "us": 1e-3, "µs": 1e-3, "μs": 1e-3}
_RATES = ("fps", "hz")
_COUNTS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9}
_BYTES = {"b": 1, "kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}


def _split(text: str, units: set[str], what: str, examples: str) -> tuple[float, str]:
    found = _NUMBER_AND_UNIT.fullmatch(text)
    if not found or found[2].lower() not in units or not 1e-15 < float(found[1]) < 1e15:
        raise UserError(f"Cannot read '{text}' as {what}. Write it like {examples}.")
    return float(found[1]), found[2].lower()


def parse_latency_ms(text: str) -> float:
    number, unit = _split(text, {*_MILLISECONDS, *_RATES}, "a latency", "2ms, 0.002s or 30fps")
    return 1000 / number if unit in _RATES else number * _MILLISECONDS[unit]


def parse_bytes(text: str) -> int:
    number, unit = _split(text, set(_BYTES), "an amount of memory", "20MB or 20MiB")
    return round(number * _BYTES[unit])


def parse_count(text: str) -> float:
    number, unit = _split(text, set(_COUNTS), "a count", "500k, 10M or 0.4G")
    return number * _COUNTS[unit]


def parse_percent(text: str) -> float:
    number, unit = _split(text, {"", "%"}, "an accuracy", "90 or 90%")
    if number > 100:
        raise UserError(f"An accuracy of {text} is above 100%. Write it like 90 or 90%.")
    if number <= 1 and not unit:
        raise UserError(
            f"An accuracy of {text} could mean {100 * number:g}% or {number:g}%. Write the one you mean."
        )
    return number


def megabytes(size_bytes: float) -> str:
    return f"{size_bytes / 1e6:.1f} MB"
