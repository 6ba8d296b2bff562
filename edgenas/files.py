"""Where edgenas keeps things, and how it reads and writes them."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from itertools import count
from pathlib import Path

from platformdirs import user_data_path
from pydantic import BaseModel, ConfigDict, ValidationError

from edgenas.errors import UserError

_PACKAGE = Path(__file__).parent
_LARGEST_RECORD_BYTES = 64 << 20


def user_folder(name: str) -> Path:
    return Path(os.environ.get("EDGENAS_HOME") or user_data_path("edgenas")).expanduser() / name


def shipped_folder(name: str) -> Path:
    """A wheel holds these folders inside the package; a checkout, beside it."""
    inside = _PACKAGE / "shipped"
    return (inside if inside.is_dir() else _PACKAGE.parent) / name


def storable(name: str | Path) -> str:
    """A file's name need not be UTF-8, as in an old zip archive, but JSON must."""
    return os.fsencode(name).decode(errors="backslashreplace")


def write_atomically(path: Path, content: bytes | str) -> None:
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if partial.exists():
            partial.unlink()


def numbered_paths(path: Path) -> Iterator[Path]:
    """`run`, `run-2`, `run-3` and so on."""
    return (path.with_name(f"{path.name}-{number}") if number > 1 else path for number in count(1))


def check_writable(folder: Path) -> None:
    """Find out now, not after the slow part."""
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise UserError(
            f"Cannot write in {folder}: {nearest} is not a writable folder. Choose another --out."
        )


class Record(BaseModel):
    """Something stored. A misspelt field is an error, not a default."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


def read_text(path: Path) -> str:
    """In UTF-8, or the UTF-16 that Notepad and PowerShell write."""
    if path.stat().st_size > _LARGEST_RECORD_BYTES:
        raise ValueError(f"it is over the limit of {_LARGEST_RECORD_BYTES >> 20} MiB")
    if not path.is_file():  # a pipe or a device has no size, and may have no end
        raise ValueError("it is not a regular file")
    content = path.read_bytes()
    # People write TOML, where an old editor's accents can only be in comments and descriptions.
    errors = "replace" if path.suffix.lower() == ".toml" else "strict"
    return TextIOWrapper(BytesIO(content), json.detect_encoding(content), errors).read()


@contextmanager
def reading(kind: str, path: Path, remedy: str) -> Iterator[None]:
    """Turns whatever is wrong with a stored file into one message."""
    try:
        yield
    except OSError as error:
        raise UserError(f"Cannot read the {kind} {path}: {error.strerror or error}. {remedy}") from error
    except ValidationError as error:
        problems = {".".join(map(str, each["loc"])): each for each in error.errors()}
        version = problems.get("format_version", {"input": None})["input"]
        if isinstance(version, int):
            raise UserError(
                f"The {kind} {path} has format version {version}, which this edgenas does not know. Upgrade edgenas."
            ) from error
        place, problem = next(iter(problems.items()))
        where = f"{place}: " if place else ""
        raise UserError(f"The {kind} {path} is malformed: {where}{problem['msg']}. {remedy}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"The {kind} {path} is malformed: {error}. {remedy}") from error
