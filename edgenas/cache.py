"""Work worth keeping between runs. Any entry can be made again, so the least recently used make room."""

import os
from contextlib import suppress
from pathlib import Path

from edgenas.errors import UserError
from edgenas.files import user_folder, write_atomically
from edgenas.messages import say_once
from edgenas.units import parse_bytes

# An unfinished profile lives in the same folder, but is no entry: it holds measurements.
KINDS = ("images", "parents", "children")


def limit_bytes() -> int:
    return parse_bytes(os.environ.get("EDGENAS_CACHE_LIMIT") or "4GB")


def cached(kind: str, key: str) -> Path | None:
    path = user_folder("cache") / kind / key
    try:
        os.utime(path)
    except OSError:
        return None
    return path


def store(kind: str, key: str, content: bytes) -> None:
    """A full disk costs only the reuse, not the run."""
    room_bytes = limit_bytes() - len(content)
    if room_bytes < 0:
        return
    shrink_to(room_bytes)
    try:
        write_atomically(user_folder("cache") / kind / key, content)
    except UserError as error:
        say_once(f"Not keeping the {kind} for later searches. {error}")


def entries(kind: str) -> dict[Path, os.stat_result]:
    found = {}
    for path in (user_folder("cache") / kind).glob("*"):
        with suppress(FileNotFoundError):  # another process is evicting too
            found[path] = path.stat()
    return found


def shrink_to(most_bytes: int) -> None:
    everything = {path: status for kind in KINDS for path, status in entries(kind).items()}
    for path, status in sorted(everything.items(), key=lambda entry: -entry[1].st_mtime_ns):
        most_bytes -= status.st_size
        if most_bytes < 0:
            with suppress(OSError):
                path.unlink()
