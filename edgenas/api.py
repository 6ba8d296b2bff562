"""The workflows that end in a report, and a run's models as torch modules."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgenas.errors import UserError
from edgenas.runs import search as searching
from edgenas.runs import train as training
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.record import Run
from edgenas.runs.request import Request
from edgenas.runs.target import DeviceChoice

if TYPE_CHECKING:
    from edgenas.training.module import Network


def _report_on(run_path: Path) -> None:
    from edgenas.report.write import (
        write_report,  # matplotlib is slow to import, and a mistake is refused first
    )

    write_report([run_path])


def search(choice: DeviceChoice, request: Request) -> tuple[Run, Path]:
    """Search, train the finalists, and store the run with its report. Gives the run and its folder."""
    return searching.search(choice, request, on_stored=_report_on)


def train(
    run_path: Path,
    request: Request,
    picks: Sequence[str] = (),
    host: str | None = None,
    python: str | None = None,
) -> Run:
    """Train the picks on `request.data`, and update the front, their exports and the report."""
    run = training.train(run_path, request, picks, host, python)
    _report_on(run_path)
    return run


def load_module(run_path: Path, pick: str) -> Network:
    """A trained model as a `torch.nn.Module`, in float32 and evaluation mode, on the CPU."""
    from edgenas.training.module import Network

    folder = RunFolder(run_path)
    (model,) = picked(folder.read(), [pick])
    if not model.trained:
        raise UserError(f"{pick} is untrained, so it has no weights. Train it with `edgenas train` first.")
    stored = folder.read_network(model)
    return Network(stored.architecture, stored.weights)
