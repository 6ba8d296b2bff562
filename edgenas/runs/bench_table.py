"""Reads a published benchmark's table, knowing its kind by its columns."""

import csv
import gzip
import io
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from math import isinf, nan
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edgenas.arch.network import Architecture
from edgenas.errors import UserError, unknown_name
from edgenas.files import reading
from edgenas.spaces.accel import Accel
from edgenas.spaces.genes import Genes
from edgenas.spaces.nasbench201 import NasBench201
from edgenas.spaces.nasbench_macro import NasBenchMacro
from edgenas.spaces.once_for_all import OnceForAll

type Rows = NDArray[np.int64]

_LARGEST_TABLE_BYTES = 64 << 20
_HEADER_LINES = 20
_NO_VALUE = ("", "na", "n/a", "#n/a", "null")
_SIZE_COLUMN = "input_px"


class TabulatedSpace(Protocol):
    name: str
    option_counts: Genes

    @property
    def columns(self) -> Collection[str]: ...

    def encode(self, row: Mapping[str, str]) -> Genes: ...

    def build(self, genes: Genes, classes: int) -> Architecture: ...


# Accel-NASBench has all of Once-for-All's columns, and one more. With each, the classes of its task.
_KINDS: dict[TabulatedSpace, int] = {
    NasBench201(): 10,
    NasBenchMacro(): 10,
    Accel(): 1000,
    OnceForAll(): 1000,
}


@dataclass(frozen=True)
class Networks:
    """Some of a table's rows. Where the input's size varies, it is the last gene."""

    rows: Rows
    genes: Genes
    option_counts: Genes
    architectures: list[Architecture]


class BenchTable:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading("table", path, "Give a CSV file in UTF-8, plain or gzipped."):
            text = io.StringIO(_text(path))
            try:
                self.space, self.columns, self._delimiter = self._read_header(text)
                self._lines = [*csv.reader(filter(str.strip, text), delimiter=self._delimiter)]
            except csv.Error as error:
                raise ValueError(error) from error
        for row, line in enumerate(self._lines):
            if any(line[len(self.columns) :]):
                raise self._malformed(row, f"has {len(line)} fields, but the header has {len(self.columns)}")

    def __len__(self) -> int:
        return len(self._lines)

    def _read_header(self, text: io.StringIO) -> tuple[TabulatedSpace, list[str], str]:
        """The header is the first line that names all of a kind's columns; a title may stand above it."""
        for line, delimiter in ((line, each) for line in islice(text, _HEADER_LINES) for each in ",;\t"):
            columns = [name.strip().lower() for name in next(csv.reader([line], delimiter=delimiter))]
            for space in _KINDS:
                if set(space.columns) <= set(columns):
                    return space, columns, delimiter
        kinds = "; ".join(f"{space.name} has {', '.join(space.columns)}" for space in _KINDS)
        raise UserError(
            f"{self.path} is no table of a known kind. Its header must name these columns: {kinds}."
        )

    def _malformed(self, row: int, problem: str) -> UserError:
        return UserError(f"Row {row + 1} under the header of {self.path} {problem}.")

    def _texts(self, column: str) -> list[str]:
        if column.lower() not in self.columns:
            raise unknown_name("column", column, filter(None, self.columns))
        if self.columns.count(column.lower()) > 1:
            raise UserError(f"{self.path} has more than one column called '{column}'. Rename one.")
        position = self.columns.index(column.lower())
        return [line[position].strip() if position < len(line) else "" for line in self._lines]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """NaN where a row has no value."""
        numbers = np.full(len(self), nan)
        for row, text in enumerate(self._texts(column)):
            if text.lower() not in _NO_VALUE:
                try:
                    # A spreadsheet parts fields with semicolons where the comma is the decimal mark.
                    number = float(text.replace(",", ".") if self._delimiter == ";" else text)
                except ValueError:
                    raise self._malformed(
                        row, f"has '{text[:60]}' in {column}, which is not a plain number"
                    ) from None
                numbers[row] = nan if isinf(number) else number
        return numbers

    def complete_rows(self, values: Sequence[NDArray[np.float64]]) -> Rows:
        """Those that describe a whole network, and have all the `values`."""
        described = [[bool(text) for text in self._texts(column)] for column in self.space.columns]
        sized = [self.numbers(_SIZE_COLUMN)] if _SIZE_COLUMN in self.columns else []
        return np.flatnonzero(np.array(described).all(0) & np.isfinite(np.array([*values, *sized])).all(0))

    def networks(self, rows: Rows) -> Networks:
        """The first of `rows` for each different network."""
        space = self.space
        texts = {column: self._texts(column) for column in space.columns}
        sizes_px = self.numbers(_SIZE_COLUMN) if _SIZE_COLUMN in self.columns else None
        firsts: dict[tuple[bytes, int], tuple[int, Genes]] = {}
        for row in rows.tolist():
            fields = {column: each[row] for column, each in texts.items()}
            try:
                genes = space.encode(fields)
            except ValueError:
                raise self._malformed(row, f"is no network of {space.name}: {fields}") from None
            if sizes_px is not None and not 1 <= sizes_px[row] <= 4096:
                raise self._malformed(
                    row, f"has {_SIZE_COLUMN} {sizes_px[row]:g}, which is not from 1 to 4096"
                )
            firsts.setdefault((genes.tobytes(), 0 if sizes_px is None else int(sizes_px[row])), (row, genes))
        architectures = [space.build(genes, _KINDS[space]) for _, genes in firsts.values()]
        kept, population = map(np.array, zip(*firsts.values(), strict=True))
        sizes, size_genes = np.unique([size_px for _, size_px in firsts], return_inverse=True)
        if len(sizes) == 1:
            return Networks(kept, population, space.option_counts, architectures)
        return Networks(
            kept,
            np.column_stack([population, size_genes]),
            np.append(space.option_counts, len(sizes)),
            [
                replace(each, input_px=size_px)
                for each, (_, size_px) in zip(architectures, firsts, strict=True)
            ],
        )


def _text(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            text: str = file.read(_LARGEST_TABLE_BYTES + 1)
    except (EOFError, zlib.error) as error:
        raise ValueError(error) from error
    if len(text) > _LARGEST_TABLE_BYTES:
        raise ValueError(f"it is over the limit of {_LARGEST_TABLE_BYTES >> 20} MiB")
    return text
