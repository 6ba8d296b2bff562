"""`edgenas design`."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from math import inf
from pathlib import Path

from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.errors import UserError
from edgenas.files import read_text, reading, storable, write_atomically
from edgenas.runs.claim import claim_folder
from edgenas.runs.conduct import Setting, command_options, open_precisions
from edgenas.runs.design_record import Design
from edgenas.runs.request import Request
from edgenas.runs.target import DeviceChoice
from edgenas.spaces.catalogue import SpaceChoice, choose_space
from edgenas.spaces.scratch import ScratchSpace

STEPS = (*(f"anynet-{step}" for step in "abcde"), "regnet")
FEWEST_SAMPLES = 6
_RESULT = "design.json"


@dataclass(frozen=True)
class Study:
    """Which networks to judge. With a `benchmark`, they and their `accuracy` column come from that table."""

    spaces: Sequence[str | Path] = ()
    benchmark: Path | None = None
    accuracy: str | None = None
    cost: str | None = None
    min_latency_ms: float | None = None
    min_macs: float | None = None
    max_macs: float | None = None
    shrink: float = 100

    def __post_init__(self) -> None:
        if not 1 < self.shrink < inf:
            raise UserError(f"--shrink must be above 1, not {self.shrink:g}.")
        if (self.min_macs or 0) >= (self.max_macs or inf):
            raise UserError("--min-macs must be below --max-macs.")

    def admits(self, architecture: Architecture, latency_ms: float) -> bool:
        in_macs = (self.min_macs or 0) <= architecture.macs <= (self.max_macs or inf)
        return in_macs and latency_ms >= (self.min_latency_ms or 0)


def design(
    choice: DeviceChoice | None,
    request: Request,
    study: Study,
    on_found: Callable[[Design, Path], object] = lambda *_: None,
) -> tuple[Design, Path]:
    """Without a device, a benchmark's networks are matched by a column or by MACs."""
    clock = Clock.from_minutes(request.minutes)
    _check(choice, request, study)
    spaces = [] if study.benchmark else _spaces(study.spaces or ([request.space] if request.space else STEPS))
    choice = choice or (None if study.benchmark else DeviceChoice())
    splits = None if request.data is None else split(find_samples(request.data))
    options = command_options(choice or DeviceChoice("none"), request, splits) | {
        "command": "design",
        "--space": " ".join(each.name for each in spaces) or None,
        "space file": "".join(each.file.model_dump_json() for each in spaces) or None,
        **{f"--{name.replace('_', '-')}": value for name, value in vars(study).items() if name != "spaces"},
    }
    from edgenas.runs.published import Published  # these take seconds to import
    from edgenas.runs.verdicts import judge_spaces

    published = Published(study) if study.benchmark else None
    with (
        open_precisions(choice, with_images=True, with_int8=False) if choice else nullcontext() as precisions,
        claim_folder(
            request.out,
            Path("runs", "design"),
            options | {"table": published and published.digest},
            _RESULT,
            clock,
        ) as claim,
    ):
        if not claim.is_finished:
            if published:
                lookup = precisions.searched.require_lookup() if precisions else None
                findings, file = judge_spaces(published.sampled(lookup, request), study.shrink, request.seed)
            elif precisions and splits:
                from edgenas.runs.sampling import sampling

                with sampling(
                    Setting(precisions, request, claim.checkpoints), spaces, study, splits
                ) as source:
                    findings, file = judge_spaces(source, study.shrink, request.seed)
            if findings.space_file:
                write_atomically(claim.path / findings.space_file, file.toml())
            on_found(findings, claim.path)
            write_atomically(claim.path / _RESULT, findings.model_dump_json(indent=1) + "\n")
    with reading("design", claim.path / _RESULT, "Choose another --out."):
        return Design.model_validate_json(read_text(claim.path / _RESULT)), claim.path


def _check(choice: DeviceChoice | None, request: Request, study: Study) -> None:
    budgets = request.budgets
    if (request.data is None) == (study.benchmark is None):
        raise UserError("Give --data DIR to train samples on, or --benchmark FILE with --accuracy COLUMN.")
    if (study.benchmark is None) != (study.accuracy is None) or (study.cost and not study.benchmark):
        raise UserError("--benchmark FILE needs --accuracy COLUMN, and only it takes --accuracy or --cost.")
    if study.benchmark and (study.spaces or request.space):
        raise UserError("A benchmark has its own space. Leave out --space.")
    if study.cost and choice:
        raise UserError("Match costs by --cost COLUMN or by --device, not both.")
    if study.benchmark and not choice and (study.min_latency_ms or budgets.max_latency_ms):
        raise UserError("A range of latency needs --device. Give one, or use --min-macs and --max-macs.")
    if (study.min_latency_ms or 0) >= (budgets.max_latency_ms or inf):
        raise UserError("--min-latency must be below --max-latency.")
    if (request.evaluations or inf) < FEWEST_SAMPLES:
        raise UserError(f"--samples must be at least {FEWEST_SAMPLES}, not {request.evaluations}.")


def _spaces(names: Sequence[str | Path]) -> list[SpaceChoice]:
    """One for each population. A name that stands for several spaces gives several."""
    choices = []
    for typed in dict.fromkeys(map(str, names)):
        chosen = choose_space(typed, with_images=True)
        if not chosen.of_kind(ScratchSpace):
            raise UserError(
                f"design trains networks from scratch, so it cannot sample '{chosen.name}'. See `edgenas spaces`."
            )
        for space in chosen.spaces:
            name = storable(typed if len(chosen.spaces) == 1 else f"{typed}: {space.name}")
            choices.append(SpaceChoice(name, chosen.file.model_copy(update={"space": space.name}), [space]))
    return choices
