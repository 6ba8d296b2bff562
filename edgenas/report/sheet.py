"""The front as CSV."""

import csv
import json
from collections.abc import Sequence
from io import StringIO

from edgenas.report.cards import ModelCard, RunCard

_FIGURES = (
    *("accuracy_pct", "balanced_accuracy_pct", "accuracy_source", "latency_ms", "latency_source"),
    *(
        "table_latency_ms",
        "extrapolated",
        "memory_bytes",
        "memory_source",
        "macs",
        "params",
        "trained",
        "epochs",
        "precision",
    ),
)
_COLUMNS = (
    *("id", "run", "device", *_FIGURES, "accuracy_low_pct", "accuracy_high_pct"),
    *("test_images", "parent", "input_px", "data", "labels"),
)
SHEET_START = '"id","run","device",'


def _as_text(name: str) -> str:
    """A spreadsheet would run `=...` as a formula, and turn `007` into a number and `1-2` into a date."""
    is_word = name[:1].isalpha() or name.startswith(("/", "./", "../"))
    return name if is_word else f"'{name}"


def _row(card: ModelCard) -> dict[str, object]:
    model = card.model
    row = model.model_dump(include=set(_FIGURES)) | {
        "id": _as_text(model.id),
        "run": _as_text(card.owner.name),
        "device": _as_text(card.owner.run.device),
        "parent": _as_text(model.architecture.parent),
        "input_px": model.architecture.input_px,
    }
    if model.data and (interval := card.interval_pct):
        row |= {
            "accuracy_low_pct": round(interval[0], 1),
            "accuracy_high_pct": round(interval[1], 1),
            "test_images": model.data.test_images,
            "data": _as_text(model.data.source),
            "labels": json.dumps(model.data.labels, ensure_ascii=False),
        }
    return row


def front_csv(runs: Sequence[RunCard]) -> str:
    text = StringIO()
    writer = csv.DictWriter(text, _COLUMNS, restval=None, quoting=csv.QUOTE_STRINGS)
    writer.writeheader()
    writer.writerows(_row(card) for run in runs for card in run.models if card.role == "front")
    return text.getvalue()
