"""The report as one HTML file that needs no network."""

import hashlib
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined

from edgenas.report.cards import ModelCard, RunCard
from edgenas.report.models import (
    latency_text,
    point_label,
    predicted_cells,
    sources_text,
    table_note,
    tables_behind,
)
from edgenas.report.scatter import Limit, Point, Scatter
from edgenas.runs.budgets import Budgets
from edgenas.runs.record import Model
from edgenas.units import megabytes


@dataclass(frozen=True)
class _Cost:
    """What the Pareto plot can have along its x axis."""

    name: str
    unit: str
    of: Callable[[Model], float]
    source: Callable[[Model], str]
    budget: Callable[[Budgets], float | None]


_COSTS = (
    _Cost(
        "Latency",
        "ms",
        lambda model: model.latency_ms,
        lambda model: model.latency_source,
        lambda budgets: budgets.max_latency_ms,
    ),
    _Cost(
        "Memory",
        "MB",
        lambda model: model.memory_bytes / 1e6,
        lambda model: model.memory_source,
        lambda budgets: (budgets.max_memory_bytes or 0) / 1e6,
    ),
    _Cost("MACs", "millions", lambda model: model.macs / 1e6, lambda _: "counted", lambda _: None),
)


def _point(card: ModelCard, x: float, y: float, y_range: tuple[float, float] | None = None) -> Point:
    model = card.model
    accuracy, latency, memory = predicted_cells(model)
    training = f"{model.epochs:g} epochs" if model.trained else "untrained"
    tip = f"{model.id} of {card.owner.name}, {model.precision}, {training}\n{accuracy}\n{latency}\n{memory}"
    return Point(card.key, card.owner.number, card.role, x, y, point_label(model), tip, y_range)


def _pareto(cards: Sequence[ModelCard], task: str, cost: _Cost) -> Scatter | None:
    if not (cards := [each for each in cards if cost.of(each.model) > 0]):
        return None
    budgets = {each.owner.number: each.owner.run.budgets for each in cards}
    return Scatter(
        [_point(each, cost.of(each.model), each.model.accuracy_pct, each.interval_pct) for each in cards],
        f"{cost.name} in {cost.unit}, {sources_text(cost.source(each.model) for each in cards)}",
        f"Accuracy in %, {task}",
        [
            Limit(run, most, f"budget: {most:.4g} {cost.unit}")
            for run, each in budgets.items()
            if (most := cost.budget(each))
        ],
        [
            Limit(run, least, f"budget: {least:g}%")
            for run, each in budgets.items()
            if (least := each.min_accuracy_pct)
        ],
    )


def _paretos(runs: Sequence[RunCard]) -> dict[str, list[Scatter]]:
    """By cost. Measured accuracy, and each space's predicted one, are of different tasks and never share an axis."""
    tasks: dict[str, list[ModelCard]] = {}
    for card in (card for run in runs for card in run.models):
        measured = card.model.accuracy_source == "measured"
        task = "measured" if measured else f"predicted for {card.model.architecture.parent}"
        tasks.setdefault(task, []).append(card)
    return {
        cost.name: [plot for task in sorted(tasks) if (plot := _pareto(tasks[task], task, cost))]
        for cost in _COSTS
    }


def _table_against_clock(runs: Sequence[RunCard]) -> Scatter | None:
    points = [
        _point(each, each.model.latency_ms, each.model.table_latency_ms) for run in runs for each in run.timed
    ]
    titles = "Measured latency in ms", "Predicted by the table, in ms"
    return Scatter(points, *titles, diagonal=True, size_px=(560, 460)) if points else None


def _cautions(runs: Sequence[RunCard]) -> list[str]:
    """Where a comparison is not of like with like."""
    cautions = []
    if len({str(each.run.identity) for each in runs}) > 1:
        cautions.append("These runs are for different devices or settings, so latency also reflects those.")
    if len({model.data.training_set for each in runs for model in each.run.models if model.data}) > 1:
        cautions.append("These models were trained on different images, so their accuracies may not compare.")
    return cautions


def report_html(runs: Sequence[RunCard]) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        latency_text=latency_text,
        megabytes=megabytes,
        sources_text=sources_text,
        table_note=table_note,
        tables_behind=tables_behind,
    )
    environment.filters["python"] = repr
    script = (files(__package__) / "templates" / "report.js").read_text("utf-8")
    return environment.get_template("report.html").render(
        runs=runs,
        paretos=_paretos(runs),
        table_against_clock=_table_against_clock(runs),
        cautions=_cautions(runs),
        script=script,
        script_hash=b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
