"""A TOML file that narrows a space."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import tomlkit

from edgenas.files import Record, read_text, reading
from edgenas.spaces.genes import Narrowing, Value

_LARGEST_BYTES = 1 << 20
_REMEDY = 'It starts like space = "anynet", and goes on like kernel = 3 or input_px = [32, 64].'


class SpaceFile(Record):
    """`allowed` holds every other key of the file, with the names of its tables before it."""

    format_version: Literal[1] = 1
    space: str
    same: list[str] = []
    rising: list[str] = []
    rules: dict[str, list[str]] | None = None
    allowed: dict[str, list[Value]] = {}

    @property
    def narrowing(self) -> Narrowing:
        return Narrowing(self.allowed, self.same, self.rising)

    def toml(self) -> str:
        fields = {"format_version": 1} | self.model_dump(exclude={"allowed"}, exclude_defaults=True)
        for key, values in self.allowed.items():
            *places, kind = key.split(".")
            table: dict[str, Any] = fields
            for place in places:
                table = table.setdefault(place, {})
            table[kind] = values
        return tomlkit.dumps(fields)


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _flattened(table: Mapping[str, object], places: str = "") -> Iterator[tuple[str, list[object]]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{places}{key}.")
        elif value != {}:
            yield places + key, _listed(value)


def read_space_file(path: Path) -> SpaceFile:
    with reading("space file", path, _REMEDY):
        if path.stat().st_size > _LARGEST_BYTES:
            raise ValueError(f"it is over the limit of {_LARGEST_BYTES >> 20} MiB")
        table = tomllib.loads(read_text(path))
        fields: dict[str, object] = {
            key: table.pop(key) for key in ("format_version", "space", "rules") if key in table
        }
        fields |= {key: _listed(table.pop(key)) for key in ("same", "rising") if key in table}
        if isinstance(rules := fields.get("rules"), dict):
            fields["rules"] = {name: _listed(each) for name, each in rules.items()}
        return SpaceFile.model_validate(fields | {"allowed": dict(_flattened(table))})
