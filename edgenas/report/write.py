"""`edgenas report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from edgenas.errors import UserError
from edgenas.files import write_atomically
from edgenas.report.cards import RunCard
from edgenas.report.page import report_html
from edgenas.report.plot import pareto_png
from edgenas.report.sheet import SHEET_START, front_csv

MOST_RUNS = 8  # as many as there are colours that can be told apart
_PAGE_START = "<!doctype html>\n<!-- edgenas report -->"


class ReportFiles(NamedTuple):
    html: Path
    csv: Path


def write_report(run_paths: Sequence[Path], out: Path | None = None) -> ReportFiles:
    """One run's report goes into its folder. A comparison goes to `comparison.html`, with a CSV beside it."""
    if not 1 <= len(run_paths) <= MOST_RUNS:
        raise UserError(f"A report takes from 1 to {MOST_RUNS} runs, not {len(run_paths)}.")
    runs = [RunCard.open(number, path) for number, path in enumerate(run_paths)]
    if out is None and len(runs) == 1:
        files = ReportFiles(run_paths[0] / "report.html", run_paths[0] / "front.csv")
        write_atomically(run_paths[0] / "pareto.png", pareto_png(runs[0].run))
    else:
        files = _replaceable(out or Path("comparison.html"))
    write_atomically(files.html, report_html(runs))
    write_atomically(files.csv, front_csv(runs))
    return files


def _replaceable(out: Path) -> ReportFiles:
    if out.suffix.lower() not in (".html", ".htm"):
        raise UserError(f"--out must name an .html file, not {out}.")
    files = ReportFiles(out, out.with_suffix(".csv"))
    for path, start in zip(files, (_PAGE_START, SHEET_START), strict=True):
        if path.exists() and not _starts_with(path, start.encode()):
            raise UserError(f"{path} exists and is not an edgenas report. Move it, or choose another --out.")
    return files


def _starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
