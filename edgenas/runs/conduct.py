"""What every command that finds a front does around its method: the device, the folder, resuming and storing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

from edgenas.allocator import keep_freed_memory
from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.splits import Splits
from edgenas.errors import UserError
from edgenas.graph.write import network_to_onnx
from edgenas.hardware.bench import Bench
from edgenas.hardware.pricing import Price
from edgenas.hardware.table import Table
from edgenas.messages import say
from edgenas.runs.budgets import Limits
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.claim import claim_folder
from edgenas.runs.folder import RunFolder
from edgenas.runs.objectives import amounts, named_objectives
from edgenas.runs.precisions import ANY, Precisions, choose_precisions, fastest_int8
from edgenas.runs.profile import profile_target
from edgenas.runs.record import Effect, RankAgreement, Run, TableSummary
from edgenas.runs.request import Request
from edgenas.runs.results import Result, divide_by_budget
from edgenas.runs.target import DeviceChoice, Lookup, Target, open_target

if TYPE_CHECKING:
    from edgenas.training.cluster import Cluster

_PROFILING_SHARE = 0.07


@dataclass(frozen=True)
class Findings:
    space: str
    method: str
    lookup: Lookup
    front: list[Result]
    stock: list[Result]
    evaluations: int
    seen_digests: Sequence[str] = ()
    int8: Lookup | None = None
    effects: Sequence[Effect] = ()
    supernet: RankAgreement | None = None
    strategy: str | None = None  # where it is not the request's


@dataclass(frozen=True)
class Setting:
    """What a method has to work with."""

    precisions: Precisions
    request: Request
    checkpoints: Checkpoints

    @property
    def quick_bench(self) -> Bench | None:
        """TensorRT takes up to a minute to build each network."""
        target = self.precisions.searched
        return None if target.settings.provider == "tensorrt" else target.bench

    def known_limits(self, smallest: list[Architecture]) -> Limits | None:
        """None for a device that is at hand but has no table yet. A budget that nothing meets is refused either way."""
        target, budgets = self.precisions.searched, self.request.budgets
        bench = target.bench
        if lookup := target.lookup() if bench else target.require_lookup():
            return self._limits(lookup, smallest)
        if bench and (budgets.max_latency_ms or budgets.max_memory_bytes is not None):
            names = [
                bench.load(network_to_onnx(each, precision=bench.settings.precision)) for each in smallest
            ]
            latencies_ms, _ = bench.latencies_ms(names, 0.3)
            prices = [
                Price(ms, bench.memory_bytes(name)) for ms, name in zip(latencies_ms, names, strict=True)
            ]
            budgets.check_possible(prices, f"measured on {bench.identity.hardware}")
        return None

    def profiled_limits(self, smallest: list[Architecture]) -> Limits:
        return self._limits(self.quick_lookup(self.precisions.searched), smallest)

    def quick_lookup(self, target: Target) -> Lookup:
        precision = target.settings.precision
        say(
            f"There is no {precision} table yet, so a quick profile comes first. `edgenas profile` makes a better one."
        )
        table, _ = profile_target(target, _PROFILING_SHARE * self.request.minutes)
        return Lookup(table, "table")

    def _limits(self, lookup: Lookup, smallest: list[Architecture]) -> Limits:
        # A run that was stopped goes on with the prices that it chose by, whatever was profiled since.
        name = f"{lookup.source} of {lookup.table.identity}"
        lookup = replace(lookup, table=self.checkpoints.noted(name, Table, lambda: lookup.table))
        objectives = named_objectives(self.request.objectives)
        amounts(objectives, smallest[0])  # a faulty one shows before the slow part
        if lookup.table.identity.precision == "int8":
            smallest = [fastest_int8(each, lookup) for each in smallest]
        return replace(Limits.within(self.request.budgets, lookup, smallest), objectives=objectives)

    @contextmanager
    def cluster(self) -> Iterator[Cluster | None]:
        from edgenas.runs.session import open_cluster

        with open_cluster(self.request.cluster) if self.request.cluster else nullcontext() as cluster:
            yield cluster


@contextmanager
def open_precisions(choice: DeviceChoice, with_images: bool, with_int8: bool) -> Iterator[Precisions]:
    if choice.precision == "int8" and with_images and not with_int8:
        raise _no_int8()
    any_precision = choice.precision == ANY
    with open_target(replace(choice, precision=None) if any_precision else choice) as target:
        precisions = choose_precisions(
            target, any_precision, with_images and (with_int8 or not any_precision)
        )
        if precisions.only_int8 and not with_int8:
            raise _no_int8()
        yield precisions


def _no_int8() -> UserError:
    return UserError("int8 is only for spaces with a pretrained parent. Use --precision fp32, fp16 or any.")


def command_options(choice: DeviceChoice, request: Request, splits: Splits | None) -> dict[str, object]:
    """A board may come back at another address, so `--host` is not among them."""
    device = {"device": choice.device or "cpu", "table": choice.table} | choice.overrides
    return (
        {f"--{name}": each for name, each in device.items()}
        | request.options
        | {"images": splits and splits.digest}
    )


def conduct(
    precisions: Precisions,
    request: Request,
    options: Mapping[str, object],
    find: Callable[[Setting], Findings],
    clock: Clock,
    on_stored: Callable[[Path], object],
) -> tuple[Run, Path]:
    """`on_stored` gets the run's folder, even when no model kept the budgets."""
    keep_freed_memory()
    target = precisions.searched
    default = Path("runs", Path(target.device.name).name)
    with claim_folder(request.out, default, options, "front.json", clock) as claim:
        folder = RunFolder(claim.path)
        if not claim.is_finished:
            findings = find(Setting(precisions, request, claim.checkpoints))
            _store(folder, findings, target, request, claim.checkpoints.clock)
        on_stored(claim.path)
        run = folder.read()
    if not run.front:
        raise _nothing_fits(run, claim.path)
    return run, claim.path


def _store(folder: RunFolder, findings: Findings, target: Target, request: Request, clock: Clock) -> None:
    objectives = named_objectives(request.objectives)
    for result in findings.front + findings.stock:
        result.model.objectives = amounts(objectives, result.network.architecture)
        folder.write_network(result.model, result.network)
    folder.write_seen(set(findings.seen_digests))
    findings.lookup.table.save(folder.table_path())
    if findings.int8:
        findings.int8.table.save(folder.table_path(int8=True))
    front, over_budget = divide_by_budget((each.model for each in findings.front), request.budgets)
    run = Run(
        format_version=2,
        id=uuid4().hex,
        device=target.device.name,
        identity=target.bench.identity if target.bench else findings.lookup.table.identity,
        table=TableSummary.of(findings.lookup),
        space=findings.space,
        method=findings.method,
        seed=request.seed,
        strategy=findings.strategy or request.strategy,
        effects=list(findings.effects),
        supernet=findings.supernet,
        budgets=request.budgets,
        evaluations=findings.evaluations,
        seconds=round(clock.spent_s, 1),
        front=front,
        stock=sorted((each.model for each in findings.stock), key=lambda model: model.latency_ms),
        over_budget=over_budget,
        int8_table=TableSummary.of(findings.int8) if findings.int8 else None,
    )
    folder.write(run)


def _nothing_fits(run: Run, path: Path) -> UserError:
    fastest = run.over_budget[0]
    best = max(run.over_budget, key=lambda model: model.accuracy_pct)
    return UserError(
        f"No model met every budget. The fastest takes {fastest.latency_ms:.3g} ms ({fastest.latency_source}); "
        f"the most accurate has {best.accuracy_pct:.1f}% ({best.accuracy_source}). Loosen a budget, or take one "
        f"anyway: `edgenas export {path} --pick {best.id}`."
    )
