"""`edgenas search`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from uuid import uuid4

from edgenas.allocator import keep_freed_memory
from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import Splits, split
from edgenas.errors import UserError
from edgenas.graph.write import network_to_onnx
from edgenas.hardware.pricing import Price
from edgenas.messages import say
from edgenas.runs.budgets import Budgets, Limits
from edgenas.runs.folder import StoredNetwork, choose_run_path, creating
from edgenas.runs.precisions import ANY, Precisions, choose_precisions, fastest_int8
from edgenas.runs.profile import profile_target
from edgenas.runs.record import Effect, Outline, Run, TableSummary
from edgenas.runs.request import Request
from edgenas.runs.results import (
    Result,
    changed,
    divide_by_budget,
    from_table,
    numbered,
    with_accuracy,
    with_timings,
)
from edgenas.runs.target import DeviceChoice, Lookup, Target, open_target
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import benchmark_space, parents_of
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.parent import IMAGENET_CLASSES

_PROFILING_SHARE = 0.07


@dataclass(frozen=True)
class _Findings:
    space: str
    lookup: Lookup
    front: list[Result]
    stock: list[Result]
    evaluations: int
    splits: Splits | None = None
    int8: Lookup | None = None
    effects: Sequence[Effect] = ()


def search(
    choice: DeviceChoice, request: Request, on_stored: Callable[[Path], object] = lambda _: None
) -> tuple[Run, Path]:
    """`on_stored` gets the run's folder, even when no model kept the budgets."""
    clock = Clock.from_minutes(request.minutes)
    keep_freed_memory()
    any_precision = choice.precision == ANY
    with open_target(replace(choice, precision=None) if any_precision else choice) as target:
        path = choose_run_path(request.out, target.device.name)
        precisions = choose_precisions(target, any_precision, request.data is not None)
        target = precisions.searched
        if request.data is None:
            findings = _search_predictions(target, request, clock)
        else:
            findings = _search_images(precisions, request, request.data, clock)
    front, over_budget = divide_by_budget((each.model for each in findings.front), request.budgets)
    run = Run(
        format_version=2,
        id=uuid4().hex,
        device=target.device.name,
        identity=target.bench.identity if target.bench else findings.lookup.table.identity,
        table=TableSummary.of(findings.lookup),
        space=findings.space,
        seed=request.seed,
        strategy=request.strategy,
        effects=list(findings.effects),
        budgets=request.budgets,
        evaluations=findings.evaluations,
        seconds=round(clock.spent_s, 1),
        front=front,
        stock=sorted((each.model for each in findings.stock), key=lambda model: model.latency_ms),
        over_budget=over_budget,
        int8_table=TableSummary.of(findings.int8) if findings.int8 else None,
    )
    with creating(path) as folder:
        for result in findings.front + findings.stock:
            folder.write_network(result.model, result.network)
        folder.write_seen(set(findings.splits.seen_digests if findings.splits else ()))
        findings.lookup.table.save(folder.table_path())
        if findings.int8:
            findings.int8.table.save(folder.table_path(int8=True))
        folder.write(run)
    on_stored(path)
    if not run.front:
        raise _nothing_fits(run, path)
    return run, path


def _nothing_fits(run: Run, path: Path) -> UserError:
    fastest = run.over_budget[0]
    best = max(run.over_budget, key=lambda model: model.accuracy_pct)
    return UserError(
        f"No model met every budget. The fastest takes {fastest.latency_ms:.3g} ms ({fastest.latency_source}); "
        f"the most accurate has {best.accuracy_pct:.1f}% ({best.accuracy_source}). Loosen a budget, or take one "
        f"anyway: `edgenas export {path} --pick {best.id}`."
    )


def _limits(budgets: Budgets, lookup: Lookup, smallest: list[Architecture]) -> Limits:
    if lookup.table.identity.precision == "int8":
        smallest = [fastest_int8(each, lookup) for each in smallest]
    return Limits.within(budgets, lookup, smallest)


def _known_limits(target: Target, budgets: Budgets, smallest: list[Architecture]) -> Limits | None:
    """None for a device that is at hand but has no table yet. A budget that nothing meets is refused either way."""
    bench = target.bench
    if lookup := target.lookup() if bench else target.require_lookup():
        return _limits(budgets, lookup, smallest)
    if bench and (budgets.max_latency_ms or budgets.max_memory_bytes is not None):
        names = [bench.load(network_to_onnx(each, precision=bench.settings.precision)) for each in smallest]
        latencies_ms, _ = bench.latencies_ms(names, 0.3)
        prices = [Price(ms, bench.memory_bytes(name)) for ms, name in zip(latencies_ms, names, strict=True)]
        budgets.check_possible(prices, f"measured on {bench.identity.hardware}")
    return None


def _quick_lookup(target: Target, request: Request) -> Lookup:
    precision = target.settings.precision
    say(
        f"There is no {precision} table yet, so a quick profile comes first. `edgenas profile` makes a better one."
    )
    table, _ = profile_target(target, _PROFILING_SHARE * request.minutes)
    return Lookup(table, "table")


def _profiled_limits(target: Target, request: Request, smallest: list[Architecture]) -> Limits:
    return _limits(request.budgets, _quick_lookup(target, request), smallest)


def _search_images(precisions: Precisions, request: Request, data: str | Path, clock: Clock) -> _Findings:
    target = precisions.searched
    space = request.space or "all"
    parents = parents_of(space)
    splits = split(find_samples(data))
    smallest = [carved.build(carved.smallest(), len(splits.labels)) for carved in map(CarvedSpace, parents)]
    limits = _known_limits(target, request.budgets, smallest)

    # torch takes seconds to import, so whatever can be refused without it comes first.
    from edgenas.runs.image_search import Terms, search_images
    from edgenas.runs.session import load_images, load_parents, open_session

    weights = load_parents(parents, request.weights)
    images = load_images(splits, clock)
    limits = limits or _profiled_limits(target, request, smallest)
    int8 = limits if precisions.only_int8 else None
    if precisions.int8 and not int8:
        int8_lookup = precisions.int8.lookup() or _quick_lookup(precisions.int8, request)
        int8 = Limits.drawn_in(request.budgets, int8_lookup, Price(0, 0))
    # TensorRT takes up to a minute to build each network.
    quick_bench = None if target.settings.provider == "tensorrt" else target.bench
    with open_session("Searching", clock, images) as session:
        terms = Terms(limits, int8, precisions.only_int8, quick_bench)
        outcome = search_images(weights, images, terms, request, session)

    say("Measuring the finalists.")
    results = []
    for each in outcome.finalists + outcome.stock:
        network = StoredNetwork(each.network.architecture, each.network.weights())
        outline = Outline.of(each.space.parent.name, each.space.chain(each.genes))
        if int8 and network.architecture.is_int8:
            results.append(
                from_table(network, outline.in_int8(network.architecture), int8.lookup, "int8", each.epochs)
            )
        else:
            results.append(
                from_table(network, outline, limits.lookup, precisions.float_precision, each.epochs)
            )
    results = with_accuracy(results, data, images.splits)
    results = with_timings(results, target.bench, clock)
    finalists, stock = results[: len(outcome.finalists)], results[len(outcome.finalists) :]
    stock = [
        changed(each, id=f"{(outline := each.model.architecture).parent}-{outline.input_px}")
        for each in stock
    ]
    return _Findings(
        space,
        limits.lookup,
        numbered(finalists),
        stock,
        outcome.evaluations,
        splits,
        int8.lookup if int8 else None,
        outcome.effects,
    )


def _search_predictions(target: Target, request: Request, clock: Clock) -> _Findings:
    from edgenas.runs.predicted_search import search_predictions  # pymoo is slow to import

    space = benchmark_space(request.space or OnceForAll.name)
    smallest = [space.build(space.smallest(), IMAGENET_CLASSES)]
    limits = _known_limits(target, request.budgets, smallest) or _profiled_limits(target, request, smallest)
    results, evaluations = search_predictions(
        space, limits, target.settings.precision, request, clock.part(0.6)
    )
    return _Findings(
        space.name, limits.lookup, numbered(with_timings(results, target.bench, clock)), [], evaluations
    )
