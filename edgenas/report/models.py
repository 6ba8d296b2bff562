"""Models and their figures, as text."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import fmean

from edgenas.data.confusion import interval_pct, is_unbalanced
from edgenas.report.grid import grid
from edgenas.runs.estimate import Estimation
from edgenas.runs.record import Figures, Model, Run, TableSummary
from edgenas.runs.validate import Validation
from edgenas.units import megabytes

EFFECTS_TITLE = "What mattered, estimated from the candidates' quick scores and from the table's latencies:"


def latency_text(latency_ms: float, source: str, extrapolated: bool = False) -> str:
    mark = ", extrapolated" if extrapolated and source != "measured" else ""
    return f"{latency_ms:.{3 if latency_ms < 1 else 2}f} ms {source}{mark}"


def sources_text(sources: Iterable[str]) -> str:
    return " or ".join(sorted({"summed from the table" if each == "table" else each for each in sources}))


def point_label(model: Model) -> str:
    """A star marks an extrapolated latency."""
    return model.id.replace("mobilenet-", "") + "*" * (
        model.extrapolated and model.latency_source != "measured"
    )


def predicted_cells(figures: Figures) -> list[str]:
    return [
        f"{figures.accuracy_pct:.1f}% {figures.accuracy_source}",
        latency_text(figures.latency_ms, figures.latency_source, figures.extrapolated),
        f"{megabytes(figures.memory_bytes)} {figures.memory_source}",
    ]


def table_note(table: TableSummary, extrapolated: Sequence[bool]) -> str:
    """The table's error is quoted only for figures that its evidence covers."""
    kind = (
        "An estimate, not measured on this device, for"
        if table.source == "estimated"
        else "Table measured on"
    )
    lines = [f"{kind} {table.identity}."]
    if not all(extrapolated):
        scope = " It does not hold for figures marked extrapolated." * any(extrapolated)
        lines.append(
            f"Its mean latency error is {table.error.latency_pct:.1f}%, "
            f"on {table.error.networks} networks left out of its fit.{scope}"
        )
    if any(extrapolated):
        lines.append(
            "Extrapolated: nothing measured covers that size or latency, so the error there is unknown."
        )
    return "\n".join(lines)


def tables_behind(run: Run, models: Sequence[Model]) -> list[tuple[TableSummary, list[bool]]]:
    """Each table that priced any of these models, and which of its figures are extrapolated."""
    return [
        (table, marks)
        for table in (run.table, run.int8_table)
        if table and (marks := [model.extrapolated for model in models if run.table_of(model) is table])
    ]


def _table_notes(run: Run, models: Sequence[Model]) -> list[str]:
    untimed = [model for model in models if model.latency_source != "measured"]
    return [table_note(*each) for each in tables_behind(run, untimed)]


def _accuracy_notes(models: Sequence[Model]) -> list[str]:
    notes = []
    for model in models:
        if model.data is None:
            notes.append(
                "Predicted accuracy is ImageNet top-1, from a published benchmark. Those models are untrained."
            )
            continue
        typical_pct = fmean(each.accuracy_pct for each in models if each.data == model.data)
        low_pct, high_pct = interval_pct(typical_pct, model.data.test_images)
        doubt = (high_pct - low_pct) / 2
        notes.append(
            f"Accuracy is measured on {model.data.test_images} images of {model.data.source} that neither training "
            f"nor choosing saw: ±{doubt:.1f} points at 95%, so near neighbours may swap places."
        )
    return list(dict.fromkeys(notes))


def _model_grid(models: Sequence[Model]) -> str:
    unbalanced = any(is_unbalanced(model.confusion or {}) for model in models)
    objectives = list(models[0].objectives)
    rows = [
        [
            model.id,
            *predicted_cells(model),
            f"{model.macs / 1e6:.1f}M",
            f"{model.architecture.parent}, {model.architecture.input_px} px, {model.precision}",
            f"{model.epochs:g} epochs" if model.trained else "untrained",
            *[_balanced_text(model)] * unbalanced,
            *(f"{model.objectives.get(name, 0):.7g}" for name in objectives),
        ]
        for model in models
    ]
    headers = ["id", "accuracy", "latency", "memory", "MACs", "from", "training"]
    return grid(headers + ["balanced accuracy"] * unbalanced + objectives, rows)


def _balanced_text(model: Model) -> str:
    return "-" if model.balanced_accuracy_pct is None else f"{model.balanced_accuracy_pct:.1f}% measured"


def run_text(run: Run) -> str:
    sections = [
        (f"Front for {run.device}: {run.identity}", run.front),
        ("Over budget, so not on the front", run.over_budget),
        ("Stock networks, for comparison", run.stock),
    ]
    notes = _accuracy_notes(run.front + run.over_budget)
    if any(is_unbalanced(model.confusion or {}) for model in run.models):
        notes.append(
            "Some classes have far more test images than others. Balanced accuracy counts each equally."
        )
    if run.stock:
        notes.append("The stock networks are the uncut parents; those with few epochs would gain from more.")
    notes += [str(run.supernet)] * bool(run.supernet) + _table_notes(run, run.models)
    parts = [f"{title}\n{_model_grid(models)}" for title, models in sections if models]
    if run.effects:
        parts.append("\n  ".join([EFFECTS_TITLE, *map(str, run.effects)]))
    return "\n\n".join([*parts, "\n".join(notes)])


def export_text(run: Run, files: Sequence[tuple[Model, Path]]) -> str:
    models = [model for model, _ in files]
    rows = [
        [path, *predicted_cells(model), model.precision, "trained" if model.trained else "UNTRAINED"]
        for model, path in files
    ]
    notes = _table_notes(run, models) or [f"For {run.device}: {run.identity}."]
    if not all(model.trained for model in models):
        notes.append(
            "Untrained files hold random weights: they can be timed, but classify nothing until `edgenas train`."
        )
    return "\n".join(
        [grid(["file", "accuracy", "latency", "memory", "precision", "weights"], rows), "", *notes]
    )


def validation_text(validation: Validation) -> str:
    with_energy = any(model.energy_mj for model in validation.models)
    rows = []
    for model in validation.models:
        before = model.predicted
        accuracy, latency, memory = predicted_cells(before) if before else "---"
        balanced = f", {model.balanced_accuracy_pct:.1f}% balanced" if model.unbalanced else ""
        row = [
            model.path,
            model.precision,
            "-"
            if model.accuracy_pct is None
            else f"{model.accuracy_pct:.1f}% of {model.test_images}{balanced}",
            accuracy,
            latency_text(model.latency_ms, "").strip(),
            latency,
            megabytes(model.memory_bytes),
            memory,
        ]
        rows.append(row + [f"{model.energy_mj or 0:.2f} mJ"] * with_energy)
    headers = [
        f"{quantity}\n{when}"
        for quantity in ("accuracy", "latency", "memory")
        for when in ("measured now", "at search")
    ]
    broken = [
        f"Over budget: {model.path}: {reason}."
        for model in validation.models
        for reason in model.broken_budgets
    ]
    table = grid(["file", "precision", *headers, *["energy\nmeasured now"] * with_energy], rows)
    identity = str(validation.identity).replace(f" {validation.identity.precision},", "")
    return "\n".join([f"Measured on {identity}", table, *validation.warnings, *broken])


def estimation_text(estimation: Estimation) -> str:
    sections = []
    for model in estimation.models:
        latency = latency_text(model.latency_ms, model.latency_source, model.extrapolated)
        rows = [
            [
                layer.name,
                layer.kind,
                latency_text(layer.latency_ms, model.latency_source),
                f"{layer.latency_ms / model.latency_ms:.0%}",
            ]
            for layer in model.costliest_layers
        ]
        memory = f"{megabytes(model.memory_bytes)} {model.memory_source}"
        title = f"{model.path}: {latency}; {memory}; {model.macs / 1e6:.1f}M MACs"
        sections.append(f"{title}\n{grid(['costliest layers', 'kind', 'latency', 'share'], rows)}")
    return "\n\n".join(
        [*sections, table_note(estimation.table, [model.extrapolated for model in estimation.models])]
    )
