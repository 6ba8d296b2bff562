"""Work that outlives its process.

A stopped command is run again from the top. Each dear step is stored under a name, so it is quick the second time.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from threading import Event, Lock, Thread
from typing import Any, NamedTuple

from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.files import write_atomically
from edgenas.graph.weights import Weights

_HEARTBEAT_S = 2


class _Times(NamedTuple):
    spent_s: float = 0
    kept_s: float = 0  # when work was last stored


_codec: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def parcel[T](kind: type[T], value: T, arrays: Weights) -> bytes:
    return save(arrays, {"value": _codec(kind).dump_json(value).decode()})


def read_parcel[T](path: Path, kind: type[T]) -> tuple[T, Weights] | None:
    try:
        with safe_open(path, "numpy") as file:
            value = _codec(kind).validate_json((file.metadata() or {})["value"])
            return value, {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError, OSError, ValueError, LookupError:
        return None


class Checkpoints:
    """Its `clock` goes on from where the last process left it."""

    def __init__(self, folder: Path, clock: Clock) -> None:
        self._folder = folder
        (spent_s, self._kept_s), _ = self.read("times", _Times) or (_Times(), {})
        self._resumed_at_s = self._kept_s
        self.clock = Clock(clock.seconds, spent_s + clock.spent_s)
        self.has_work = self._kept_s > 0
        self._counts: Counter[str] = Counter()
        self._lock = Lock()

    def path_of(self, name: str) -> Path:
        return self._folder / f"{hashlib.sha256(name.encode()).hexdigest()[:32]}.safetensors"

    def has(self, name: str) -> bool:
        return self.path_of(name).exists()

    def read[T](self, name: str, kind: type[T]) -> tuple[T, Weights] | None:
        """None also for a damaged one, whose work is then done again."""
        return read_parcel(self.path_of(name), kind)

    def write[T](self, name: str, kind: type[T], value: T, arrays: Weights | None = None) -> None:
        write_atomically(self.path_of(name), parcel(kind, value, arrays or {}))
        self._kept_s, self.has_work = self.clock.spent_s, True

    def note[T](self, name: str, kind: type[T], value: T) -> None:
        """Something to remember that is no work in itself."""
        write_atomically(self.path_of(name), parcel(kind, value, {}))

    def both[T](self, name: str, kind: type[T], make: Callable[[], tuple[T, Weights]]) -> tuple[T, Weights]:
        if not (stored := self.read(name, kind)):
            self.write(name, kind, *(stored := make()))
        return stored

    def once[T](self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        return self.both(name, kind, lambda: (make(), {}))[0]

    def noted[T](self, name: str, kind: type[T], make: Callable[[], T]) -> T:
        """As `once`, for what is no work in itself."""
        if stored := self.read(name, kind):
            return stored[0]
        self.note(name, kind, value := make())
        return value

    def arrays(self, name: str, make: Callable[[], Weights]) -> Weights:
        return self.both(name, bool, lambda: (True, make()))[1]

    def entries[T](self, name: str, kind: type[T]) -> Iterator[tuple[T, Weights]]:
        """Read them all before any is appended."""
        while entry := self.read(f"{name} {self._counts[name]}", kind):
            self._counts[name] += 1
            yield entry

    def append[T](self, name: str, kind: type[T], value: T, arrays: Weights | None = None) -> None:
        with self._lock:
            self.write(f"{name} {self._counts[name]}", kind, value, arrays)
            self._counts[name] += 1

    def stage(self, name: str, clock: Clock) -> Clock:
        """A stage that was cut short gets what it had left, if that is less."""
        if stored := self.read(f"end of {name}", float):
            clock = clock.at_most(max(stored[0] - self._resumed_at_s, 0))
        if clock.left_s:
            self.note(f"end of {name}", float, self.clock.spent_s + clock.left_s)
        return clock

    @contextmanager
    def counting_time(self) -> Iterator[None]:
        over = Event()

        def beat() -> None:
            last = False
            while not last:
                last = over.wait(_HEARTBEAT_S)
                with suppress(UserError):  # a full disk is reported by the next piece of work
                    self.note("times", _Times, _Times(self.clock.spent_s, self._kept_s))

        heart = Thread(target=beat, daemon=True)
        heart.start()
        try:
            yield
        finally:
            over.set()
            heart.join()
