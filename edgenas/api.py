"""The workflows that end in a report, and a run's models as torch modules."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from edgenas.errors import UserError
from edgenas.runs import design as designing
from edgenas.runs import grow as growing
from edgenas.runs import search as searching
from edgenas.runs import train as training
from edgenas.runs.design import Study
from edgenas.runs.design_record import Design
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.grow import GrowthPlan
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
    return training.train(run_path, request, picks, host, python, on_stored=_report_on)


def grow(choice: DeviceChoice, request: Request, plan: GrowthPlan | None = None) -> tuple[Run, Path]:
    """Grow networks by Petridish, and store the gallery as a run with its report."""
    return growing.grow(choice, request, plan or GrowthPlan(), on_stored=_report_on)


def design(choice: DeviceChoice | None, request: Request, study: Study) -> tuple[Design, Path]:
    """Judge spaces by their populations, and narrow the best. Gives the findings and the folder with the plots."""
    from edgenas.report.design import write_plots

    return designing.design(choice, request, study, on_found=write_plots)


def load_module(run_path: Path, pick: str) -> Network:
    """A trained model as a `torch.nn.Module`, in float32 and evaluation mode, on the CPU."""
    from edgenas.training.module import Network

    folder = RunFolder(run_path)
    (model,) = picked(folder.read(), [pick])
    if not model.trained:
        raise UserError(f"{pick} is untrained, so it has no weights. Train it with `edgenas train` first.")
    stored = folder.read_network(model)
    return Network(stored.architecture, stored.weights)
