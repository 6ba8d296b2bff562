"""The spaces that `--space` can name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from edgenas.errors import UserError, unknown_name
from edgenas.messages import say
from edgenas.spaces import efficientnet, mobilenet
from edgenas.spaces.accel import Accel
from edgenas.spaces.anynet import STEPS, AnyNet, RegNet
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.cells import Cells201, DartsCells
from edgenas.spaces.genes import Narrowing
from edgenas.spaces.grammar import Grammar
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.phases import Phases
from edgenas.spaces.rules import Rules
from edgenas.spaces.scratch import ScratchSpace
from edgenas.spaces.space import Space
from edgenas.spaces.space_file import SpaceFile, read_space_file
from edgenas.spaces.staged import StagedSpace

# In order of promise: how accurate their children become for the same training time.
_MOBILENETS = (mobilenet.V3_LARGE, mobilenet.V3_SMALL, mobilenet.V4_SMALL, mobilenet.V2)
_EFFICIENTNETS = (efficientnet.LITE0, efficientnet.B0)
PARENTS = _MOBILENETS + _EFFICIENTNETS
PARENT_NAMED = {parent.name: parent for parent in PARENTS}
_FAMILIES = {
    "all": PARENTS,
    "mobilenet": _MOBILENETS,
    "efficientnet": _EFFICIENTNETS,
    "mobilenet-v3": (mobilenet.V3_LARGE, mobilenet.V3_SMALL),
} | {parent.name: (parent,) for parent in PARENTS}
_CARVED = {parent.name: CarvedSpace(parent, hidden_layer=False) for parent in PARENTS}

# Profiling times samples of these.
SCRATCH_SPACES = (AnyNet(), DartsCells(), Grammar(), Cells201(), Phases(), RegNet())
_VARIANTS = (
    *(AnyNet(f"anynet-{step}").narrowed(narrowing) for step, narrowing in STEPS.items()),
    *(RegNet(f"regnet-{kind}").narrowed(Narrowing({"squeeze_excite": [kind == "y"]})) for kind in "xy"),
)
BENCHMARK_SPACES: dict[str, StagedSpace] = {space.name: space for space in (OnceForAll(), Accel())}

# A name may stand for several spaces, which are searched together.
SPACES: dict[str, Sequence[Space]] = {
    **{name: [_CARVED[parent.name] for parent in parents] for name, parents in _FAMILIES.items()},
    "cells": [Cells201(), DartsCells()],
    **{space.name: [space] for space in sorted((*SCRATCH_SPACES, *_VARIANTS), key=lambda each: each.name)},
    **{name: [space] for name, space in BENCHMARK_SPACES.items()},
}
# Without images, a family's name stands for the benchmark that covers it.
_BENCHMARK_OF_FAMILY = {
    "mobilenet": OnceForAll.name,
    "mobilenet-v3": OnceForAll.name,
    "efficientnet": Accel.name,
}


@dataclass(frozen=True)
class SpaceChoice:
    """What `--space` came to. A plain name counts as a file that narrows nothing."""

    name: str
    file: SpaceFile
    spaces: Sequence[Space]

    @property
    def options(self) -> dict[str, object]:
        """What tells it from another choice."""
        content = self.file.model_dump_json(exclude={"space"}, exclude_defaults=True)
        return {"--space": self.file.space, "space file": None if content == "{}" else content}

    def of_kind[S: Space](self, kind: type[S]) -> list[S]:
        return [space for space in self.spaces if isinstance(space, kind)]


def register_space(space: ScratchSpace) -> None:
    """Make `space.name` a name that searches and space files in this process can use."""
    if space.name in SPACES:
        raise UserError(f"There is already a space called '{space.name}'. Give yours another name.")
    SPACES[space.name] = [space]


def is_pretrained(parent: str) -> bool:
    """Whether a model from this parent or space started with ImageNet weights."""
    return parent in PARENT_NAMED or parent in BENCHMARK_SPACES


def choose_space(choice: str | Path | None, with_images: bool) -> SpaceChoice:
    choice = choice or ("all" if with_images else OnceForAll.name)
    if Path(choice).suffix.lower() != ".toml":
        spaces = _named(str(choice), with_images)
        return SpaceChoice(
            str(choice) if with_images else spaces[0].name, SpaceFile(space=str(choice)), spaces
        )
    file = read_space_file(Path(choice))
    try:
        return SpaceChoice(Path(choice).name, file, narrowed_by(file, with_images))
    except UserError as error:
        raise UserError(f"In the space file {choice}: {error}") from error


def narrowed_by(file: SpaceFile, with_images: bool) -> list[Space]:
    spaces = _named(file.space, with_images)
    if file.rules is not None:
        if not isinstance(spaces[0], Grammar):
            raise UserError("'rules' is only for the space 'grammar'.")
        spaces = [Grammar(rules=Rules(file.rules))]
    if (file.same or file.rising) and not isinstance(spaces[0], ScratchSpace):
        raise UserError("'same' and 'rising' are only for spaces that are trained from scratch.")
    kept, refusals = [], {}
    for space in spaces:
        try:
            kept.append(space.narrowed(file.narrowing))
        except UserError as error:
            refusals[space.name] = error
    if not kept:
        raise next(iter(refusals.values()))
    for name, refusal in refusals.items():
        say(f"Leaving out {name}, which the space file does not fit. {refusal}")
    return kept


def _named(name: str, with_images: bool) -> Sequence[Space]:
    if not with_images:
        return [benchmark_space(name)]
    if name in BENCHMARK_SPACES:
        raise UserError(
            f"The space '{name}' is searched without --data. Afterwards, `edgenas train` trains its picks."
        )
    if name not in SPACES:
        raise unknown_name("space", name, SPACES)
    return SPACES[name]


def benchmark_space(name: str) -> StagedSpace:
    if space := BENCHMARK_SPACES.get(_BENCHMARK_OF_FAMILY.get(name, name)):
        return space
    if name in SPACES:
        raise UserError(
            f"The space '{name}' needs --data. Without images, choose {' or '.join(BENCHMARK_SPACES)}."
        )
    raise unknown_name("space", name, SPACES)
