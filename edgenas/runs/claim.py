"""Gives a command its folder: a new one, or the one where the same command was stopped."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.files import (
    Record,
    check_writable,
    numbered_paths,
    read_text,
    reading,
    storable,
    write_atomically,
)
from edgenas.messages import say
from edgenas.runs.checkpoints import Checkpoints

UNFINISHED = "unfinished"
_COMMAND, _LOCK = "command.json", ".lock"
# Options whose values are digests, and what a difference in each means.
_CONTENTS = {"images": "the images differ", "space file": "the space file says something else"}


class Command(Record):
    format_version: Literal[1]
    options: dict[str, str]

    @classmethod
    def of(cls, options: Mapping[str, object]) -> Command:
        texts = {
            name: f"{value:g}" if isinstance(value, float) else storable(str(value))
            for name, value in options.items()
            if value is not None
        }
        return cls(format_version=1, options=texts)

    def differences(self, now: Command) -> list[str]:
        return [
            _CONTENTS.get(name)
            or f"{name} was {self.options.get(name, 'left out')} and is now {now.options.get(name, 'left out')}"
            for name in self.options | now.options
            if self.options.get(name) != now.options.get(name)
        ]


@dataclass(frozen=True)
class Claim:
    path: Path
    is_finished: bool
    checkpoints: Checkpoints


def _stored_command(folder: Path) -> Command | None:
    if not (path := folder / _COMMAND).exists():
        return None
    with reading("command", path, "Choose another --out."):
        return Command.model_validate_json(read_text(path))


def _locked(folder: Path) -> FileLock | None:
    try:
        lock = FileLock(folder / _LOCK)
        lock.acquire(blocking=False)
    except Timeout:
        return None
    return lock


def _check_free(path: Path, command: Command) -> None:
    if stored := _stored_command(path):
        if differences := stored.differences(command):
            raise UserError(
                f"{path} already exists, from another command: {'; '.join(differences)}. "
                "Repeat that command, or choose another --out."
            )
    elif path.exists() and (
        not path.is_dir() or any(each.name != _LOCK and each.suffix != ".partial" for each in path.iterdir())
    ):
        raise UserError(f"{path} already exists, and a run is never overwritten. Choose another --out.")


def _take(out: Path | None, default: Path, command: Command, result: str) -> tuple[Path, FileLock]:
    for path in [out] if out else numbered_paths(default):
        if not out and path.exists():
            with suppress(UserError):
                if (
                    ((path / UNFINISHED).exists() or not (path / result).exists())
                    and _stored_command(path) == command
                    and (lock := _locked(path))
                ):
                    return path, lock
            continue
        _check_free(path, command)
        check_writable(path)
        path.mkdir(parents=True, exist_ok=True)
        if lock := _locked(path):
            return path, lock
    raise UserError(f"Another edgenas is working in {out}. Wait for it, or choose another --out.")


@contextmanager
def claim_folder(
    out: Path | None, default: Path, options: Mapping[str, object], result: str, clock: Clock
) -> Iterator[Claim]:
    """The file `result` is written last. A command that fails before it has done any work leaves nothing."""
    command, wanted = Command.of(options), (out or default).absolute()
    existed = bool(out and out.exists())
    new_parents = list(takewhile(lambda each: not each.exists(), wanted.parents))
    path, lock = _take(out, default, command, result)
    try:
        _check_free(path, command)  # another process may have come and gone before the lock was taken
        if (path / UNFINISHED).is_symlink():
            raise UserError(
                f"{path / UNFINISHED} is a link, and edgenas writes only inside a run. Remove it."
            )
        checkpoints = Checkpoints(path / UNFINISHED, clock)
        is_finished, is_new = (path / result).exists(), not (path / _COMMAND).exists()
        if is_finished:
            say(f"This command has already finished in {path}.")
        elif checkpoints.has_work:
            say(f"Continuing {path}, with {checkpoints.clock.left_s / 60:.1f} minutes left.")
        try:
            if is_new:
                write_atomically(path / _COMMAND, command.model_dump_json(indent=1) + "\n")
            with checkpoints.counting_time():
                yield Claim(path, is_finished, checkpoints)
        except BaseException as error:
            if (
                is_new
                and isinstance(error, Exception)
                and not checkpoints.has_work
                and not (path / result).exists()
            ):
                _forget(path, [path] * (not existed) + new_parents)
            elif not (path / result).exists():
                say(f"The work so far is kept in {path}. Run the same command again to continue.")
            raise
        shutil.rmtree(path / UNFINISHED, ignore_errors=True)
    finally:
        lock.release()


def _forget(path: Path, folders_made: list[Path]) -> None:
    shutil.rmtree(path / UNFINISHED, ignore_errors=True)
    with suppress(OSError):
        for name in (_COMMAND, _LOCK):
            (path / name).unlink(missing_ok=True)
        for folder in folders_made:
            folder.rmdir()
