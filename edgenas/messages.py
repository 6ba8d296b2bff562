"""Progress and notices. They go to stderr, so that stdout holds only the result."""

import shlex
import sys
from collections.abc import Iterable
from functools import cache
from threading import RLock
from typing import Never

from tqdm import tqdm

_NAMES_SHOWN = 10

tqdm.set_lock(RLock())  # its default lock starts a process of its own


def say(message: str) -> None:
    tqdm.write(printable(message), file=sys.stderr)


@cache
def say_once(message: str) -> None:
    say(message)


def printable(text: str) -> str:
    """A file or class name may hold escape codes; a terminal must show them, not obey them."""
    return "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in text)


def listing(names: Iterable[object]) -> str:
    texts = [str(name) for name in names]
    more = f" and {len(texts) - _NAMES_SHOWN} more" if len(texts) > _NAMES_SHOWN else ""
    return ", ".join(texts[:_NAMES_SHOWN]) + more


def progress(title: str, total: float) -> tqdm[Never]:
    return tqdm(
        desc=title,
        total=total,
        bar_format="{desc:<24}{percentage:3.0f}%|{bar:30}| {elapsed}, {remaining} left{postfix}",
        mininterval=0.2 if sys.stderr.isatty() else 20,  # a log needs few lines
        smoothing=0,
    )


def command_line(*words: object, **options: object) -> str:
    """A command that can be pasted into a shell. Options that are None are left out."""
    flags = [each for name, value in options.items() if value is not None for each in (f"--{name}", value)]
    return shlex.join(["edgenas", *map(str, [*words, *flags])])
