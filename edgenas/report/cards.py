"""What the report says of each run and each model."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean

from edgenas.data.confusion import class_sizes, interval_pct
from edgenas.errors import UserError
from edgenas.files import reading, storable
from edgenas.hardware.pricing import Pricer
from edgenas.messages import command_line, say_once
from edgenas.report.models import EFFECTS_TITLE
from edgenas.report.scatter import Role
from edgenas.runs.folder import RunFolder
from edgenas.runs.record import Model, Run

_MISTAKES_SHOWN = 10


@dataclass(frozen=True)
class BlockCost:
    name: str
    settings: str
    output: str
    macs: int | None
    latency_ms: float


def _check_plottable(run: Run) -> None:
    if not run.models:
        raise ValueError("it has no models")
    figures = [run.budgets.max_latency_ms, run.budgets.max_memory_bytes, run.budgets.min_accuracy_pct]
    for model in run.models:
        figures += [model.latency_ms, model.table_latency_ms, model.memory_bytes, model.macs]
        figures += [*class_sizes(model.confusion or {}).values(), model.data.test_images if model.data else 0]
        if not 0 <= model.accuracy_pct <= 100:
            raise ValueError(f"the accuracy of {model.id} is not a percentage")
    if any(figure and not 1e-30 < figure < 1e30 for figure in figures):
        raise ValueError("a figure in it is negative, or beyond any network's")


@dataclass(frozen=True)
class RunCard:
    """`number` counts the runs of one report, from 0."""

    number: int
    folder: RunFolder
    run: Run

    @classmethod
    def open(cls, number: int, path: Path) -> RunCard:
        run = RunFolder(path).read()
        with reading("run", path, "Search again."):
            _check_plottable(run)
        return cls(number, RunFolder(path), run)

    @property
    def name(self) -> str:
        return storable(self.folder.path)

    @cached_property
    def pricer(self) -> Pricer:
        return Pricer(self.folder.read_table())

    @cached_property
    def int8_pricer(self) -> Pricer:
        return Pricer(self.folder.read_table(int8=True))

    @cached_property
    def models(self) -> list[ModelCard]:
        run = self.run
        roles: dict[Role, list[Model]] = {
            "front": run.front,
            "over-budget": run.over_budget,
            "stock": run.stock,
        }
        return [ModelCard(self, model, role) for role, models in roles.items() for model in models]

    @property
    def timed(self) -> list[ModelCard]:
        """Those with both a prediction of their latency and a measurement."""
        return [each for each in self.models if each.table_error_pct is not None]

    @property
    def mean_table_error_pct(self) -> float:
        return fmean(abs(each.table_error_pct or 0) for each in self.timed)

    @property
    def findings(self) -> list[str]:
        """What mattered in the search, a sentence each."""
        kept = [each for each in self.models if each.role != "stock"]
        if not kept:
            return []
        parents = Counter(each.model.architecture.parent for each in kept)
        sources = ", ".join(f"{count} from {parent}" for parent, count in parents.most_common())
        findings = [f"Of {self.run.evaluations:,} candidates, the search kept {len(kept)}: {sources}."]
        fastest = min(kept, key=lambda each: each.model.latency_ms)
        best = max(kept, key=lambda each: each.model.accuracy_pct)
        for title, model in (("fastest", fastest.model), ("most accurate", best.model)):
            outline = model.architecture
            findings.append(
                f"The {title}, {model.id}, takes {outline.input_px} px images through "
                f"{len(outline.blocks)} blocks, in {model.macs / 1e6:.1f}M MACs."
            )
        if self.run.supernet:
            findings.append(str(self.run.supernet))
        if self.run.effects:
            findings.append(EFFECTS_TITLE)
        return findings + [str(effect) for effect in self.run.effects]


@dataclass(frozen=True)
class ModelCard:
    owner: RunCard
    model: Model
    role: Role

    @property
    def key(self) -> str:
        return f"run{self.owner.number}-{self.model.id}"

    @property
    def interval_pct(self) -> tuple[float, float] | None:
        data = self.model.data
        return interval_pct(self.model.accuracy_pct, data.test_images) if data else None

    @property
    def table_error_pct(self) -> float | None:
        model = self.model
        if model.latency_source != "measured" or model.table_latency_ms <= 0:
            return None
        return 100 * (model.table_latency_ms / model.latency_ms - 1)

    @property
    def onnx_path(self) -> str:
        return str(self.owner.folder.models_path / f"{self.model.id}.onnx")

    @property
    def export_command(self) -> str:
        return command_line("export", self.owner.name, pick=self.model.id)

    @cached_property
    def blocks(self) -> list[BlockCost]:
        """Empty where the run's networks or table have been deleted, as they may be to save space."""
        try:
            architecture = self.owner.folder.read_network(self.model).architecture
            pricer = self.owner.int8_pricer if self.model.precision == "int8" else self.owner.pricer
            total_ms = pricer.price(architecture).latency_ms
        except UserError as error:
            say_once(f"The report leaves out the latency by block. {error}")
            return []
        settings = dict(line.partition(": ")[::2] for line in self.model.architecture.blocks)
        costs = [
            BlockCost(
                placed.block.name,
                settings.get(placed.block.name, ""),
                "\N{MULTIPLICATION SIGN}".join(map(str, placed.output)),
                sum(layer.macs for layer in placed.layers),
                pricer.block_ms(placed),
            )
            for placed in architecture.placed
        ]
        rest_ms = total_ms - sum(each.latency_ms for each in costs)
        return [*costs, BlockCost("overhead", "the call, and cache misses", "", None, rest_ms)]

    @cached_property
    def classes(self) -> dict[str, int]:
        """Each one's place in the confusion matrix."""
        confusion, data = self.model.confusion or {}, self.model.data
        answers = (answer for row in confusion.values() for answer in row)
        names = dict.fromkeys([*(data.labels if data else ()), *confusion, *answers])
        return {name: place for place, name in enumerate(names)}

    @cached_property
    def class_sizes(self) -> dict[str, int]:
        return class_sizes(self.model.confusion or {})

    @property
    def commonest_mistakes(self) -> list[tuple[tuple[str, str], int]]:
        mistakes = {
            (label, answer): count
            for label, answers in (self.model.confusion or {}).items()
            for answer, count in answers.items()
            if answer != label
        }
        return Counter(mistakes).most_common(_MISTAKES_SHOWN)
