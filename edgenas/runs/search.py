"""`edgenas search`."""

from collections.abc import Callable
from pathlib import Path

from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import Splits, split
from edgenas.errors import UserError
from edgenas.runs.conduct import Findings, Setting, command_options, conduct, open_precisions
from edgenas.runs.record import Run
from edgenas.runs.request import Request
from edgenas.runs.results import numbered, with_timings
from edgenas.runs.target import DeviceChoice
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import SpaceChoice, choose_space
from edgenas.spaces.cells import CellSpace
from edgenas.spaces.parent import IMAGENET_CLASSES
from edgenas.spaces.scratch import ScratchSpace
from edgenas.spaces.space import Space
from edgenas.spaces.staged import StagedSpace

# The first that suits a space is its default.
_SPACES_OF_METHOD: dict[str, type[Space]] = {
    "predict": StagedSpace,
    "carve": CarvedSpace,
    "train": ScratchSpace,
    "supernet": ScratchSpace,
    "darts": CellSpace,
}


def search(
    choice: DeviceChoice, request: Request, on_stored: Callable[[Path], object] = lambda _: None
) -> tuple[Run, Path]:
    clock = Clock.from_minutes(request.minutes)
    with_images = request.data is not None
    chosen = choose_space(request.space, with_images)
    method = _method(request.method, chosen)
    with open_precisions(choice, with_images, with_int8=method == "carve") as precisions:
        splits = None if request.data is None else split(find_samples(request.data))
        options = {"command": "search", "--method": method, **chosen.options}
        return conduct(
            precisions,
            request,
            options | command_options(choice, request, splits),
            lambda setting: (
                _search_images(setting, chosen, method, splits) if splits else _predict(setting, chosen)
            ),
            clock,
            on_stored,
        )


def _method(asked: str | None, chosen: SpaceChoice) -> str:
    suitable = [method for method, kind in _SPACES_OF_METHOD.items() if chosen.of_kind(kind)]
    if asked is not None and asked not in suitable:
        raise UserError(
            f"--method {asked} does not suit the space '{chosen.name}'. "
            f"Use {' or '.join(suitable)}, or another --space."
        )
    return asked or suitable[0]


def _search_images(setting: Setting, chosen: SpaceChoice, method: str, splits: Splits) -> Findings:
    smallest = [space.build(space.smallest(), len(splits.labels)) for space in chosen.spaces]
    known = setting.known_limits(smallest)

    # torch takes seconds to import, so whatever can be refused without it comes first.
    if method == "carve":
        from edgenas.runs.image_search import search_carved

        return search_carved(setting, chosen, splits, lambda: known or setting.profiled_limits(smallest))
    from edgenas.runs.scratch_search import search_from_scratch

    return search_from_scratch(
        setting, chosen, method, splits, lambda: known or setting.profiled_limits(smallest)
    )


def _predict(setting: Setting, chosen: SpaceChoice) -> Findings:
    from edgenas.runs.predicted_search import search_predictions  # pymoo is slow to import

    (space,), target, clock = (
        chosen.of_kind(StagedSpace),
        setting.precisions.searched,
        setting.checkpoints.clock,
    )
    smallest = [space.build(space.smallest(), IMAGENET_CLASSES)]
    limits = setting.known_limits(smallest) or setting.profiled_limits(smallest)
    results, evaluations = search_predictions(
        space, limits, target.settings.precision, setting.request, clock.part(0.6)
    )
    front = numbered(with_timings(results, target.bench, clock, setting.request.budgets))
    return Findings(chosen.name, "predict", limits.lookup, front, [], evaluations)
