"""The Pareto plot of a run."""

from io import BytesIO

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from edgenas.report.models import point_label, sources_text
from edgenas.runs.record import Run


def pareto_png(run: Run) -> bytes:
    figure = Figure(figsize=(8, 5), dpi=130, layout="constrained")
    axes = figure.subplots()
    # Predicted and measured accuracies are of different tasks, and never share an axis.
    models = [model for model in run.models if model.trained] or run.models
    series = [
        ("Searched", run.front, "tab:blue", "o-"),
        ("Searched, over budget", run.over_budget, "tab:red", "x"),
        ("Stock, after the epochs shown", run.stock, "tab:orange", "s"),
    ]
    for label, members, colour, style in series:
        if shown := [model for model in members if model in models]:
            latencies_ms = [model.latency_ms for model in shown]
            axes.plot(latencies_ms, [model.accuracy_pct for model in shown], style, color=colour, label=label)
        for model in shown:
            text = point_label(model) + f" ({model.epochs:g})" * (model in run.stock)
            offset = (4, -11) if model in run.stock else (-8, 6)
            point = (model.latency_ms, model.accuracy_pct)
            axes.annotate(text, point, xytext=offset, textcoords="offset points", fontsize=7, color=colour)
    if run.budgets.max_latency_ms:
        axes.axvline(run.budgets.max_latency_ms, color="black", linestyle=":", label="Latency budget")
    extrapolated = any(model.extrapolated and model.latency_source != "measured" for model in models)
    axes.set_xscale("log")
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 3, 5, 7)), major_formatter=StrMethodFormatter("{x:g}")
    )
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel(
        f"Latency in ms, {sources_text(model.latency_source for model in models)}{' (* extrapolated)' * extrapolated}"
    )
    axes.set_ylabel(f"Accuracy in %, {sources_text(model.accuracy_source for model in models)}")
    axes.set_title(str(run.identity), fontsize=9, parse_math=False)
    axes.margins(0.18, 0.1)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8, loc="lower left")
    picture = BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()
