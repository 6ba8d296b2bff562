"""`edgenas grow`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import Splits, split
from edgenas.errors import UserError, unknown_name
from edgenas.runs.conduct import Findings, Setting, command_options, conduct, open_precisions
from edgenas.runs.folder import RunFolder, StoredNetwork, picked
from edgenas.runs.record import Model, Run
from edgenas.runs.request import Request
from edgenas.runs.target import DeviceChoice
from edgenas.spaces.catalogue import is_pretrained
from edgenas.spaces.growth import SEED_SIZES_PX, tiny_seed
from edgenas.spaces.units import classifier_block

MODES = ("network", "cells")
_FEWEST_TO_CHOOSE_ON = 50


@dataclass(frozen=True)
class GrowthPlan:
    """Without `run`, growth starts from a tiny seed. `at_random` picks layers by chance, as a baseline."""

    mode: str = MODES[0]
    run: Path | None = None
    pick: str | None = None
    at_random: bool = False

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise unknown_name("mode", self.mode, MODES)
        if (self.run is None) != (self.pick is None):
            raise UserError("--from RUN and --pick ID go together. Give both, or neither for a tiny seed.")


@dataclass(frozen=True)
class Origin:
    """The model that growth starts from, with a classifier of the right size."""

    run_id: str
    model: Model
    network: StoredNetwork
    seen_digests: set[str]

    @property
    def is_pretrained(self) -> bool:
        return is_pretrained(self.model.architecture.parent)


def grow(
    choice: DeviceChoice,
    request: Request,
    plan: GrowthPlan,
    on_stored: Callable[[Path], object] = lambda _: None,
) -> tuple[Run, Path]:
    clock = Clock.from_minutes(request.minutes)
    if request.data is None:
        raise UserError("Give --data the images to grow networks on.")
    if request.space or request.method:
        raise UserError("Growth has no space or method to choose. Leave them out.")
    origin = _origin(RunFolder(plan.run), plan.pick) if plan.run and plan.pick else None
    with open_precisions(choice, with_images=True, with_int8=False) as precisions:
        splits = split(find_samples(request.data))
        options = command_options(choice, request, splits) | {
            "command": "grow",
            "--mode": plan.mode,
            "--random-layers": plan.at_random or None,
            "--from": origin
            and f"{origin.model.id}, revision {origin.model.revision}, of run {origin.run_id}",
        }

        def find(setting: Setting) -> Findings:
            seeds = _seeds(origin, len(splits.labels))
            known = setting.known_limits(seeds)
            from edgenas.runs.growing import grow_gallery  # imports torch, which takes seconds

            fair = _unseen_by(origin, splits) if origin else splits
            return grow_gallery(
                setting, plan, origin, seeds, fair, lambda: known or setting.profiled_limits(seeds)
            )

        return conduct(precisions, request, options, find, clock, on_stored)


def _origin(folder: RunFolder, pick: str) -> Origin:
    run = folder.read()
    (model,) = picked(run, [pick])
    if not model.trained:
        raise UserError(
            f"{pick} is untrained, so it has nothing to grow from. Train it with `edgenas train` first."
        )
    if model.precision == "int8":
        raise UserError(f"{pick} is an int8 model, which cannot grow. Pick one in fp32 or fp16.")
    return Origin(run.id, model, folder.read_network(model), folder.read_seen())


def _seeds(origin: Origin | None, classes: int) -> list[Architecture]:
    if origin is None:
        return [tiny_seed(size_px, classes) for size_px in SEED_SIZES_PX]
    old = origin.network.architecture
    return [replace(old, blocks=(*old.blocks[:-1], classifier_block(classes)))]


def _unseen_by(origin: Origin, splits: Splits) -> Splits:
    """Images that the origin learnt from would also flatter it in choosing, so new ones do that if there are enough."""
    splits, seen = splits.unseen_by(origin.seen_digests), origin.seen_digests
    choose = [each for each in splits.choose if each.digest not in seen]
    if len(choose) < _FEWEST_TO_CHOOSE_ON:
        return splits
    return replace(
        splits, train=splits.train + [each for each in splits.choose if each.digest in seen], choose=choose
    )
