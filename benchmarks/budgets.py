"""Searches under tight latency budgets, validates every pick, and counts those that break their budget.

python -m benchmarks.budgets [--searches 20]
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

from benchmarks.table_error import error_text
from edgenas.errors import UserError
from edgenas.runs.budgets import Budgets
from edgenas.runs.request import Request
from edgenas.runs.search import search
from edgenas.runs.target import DeviceChoice, open_target
from edgenas.runs.validate import validate
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.parent import IMAGENET_CLASSES


def main(searches: int = 20) -> None:
    choice, space = DeviceChoice("cpu"), OnceForAll()
    with open_target(choice) as target:
        least_ms = target.require_lookup().price(space.build(space.smallest(), IMAGENET_CLASSES)).latency_ms
    pairs_ms, broken, dropped, refused = [], 0, 0, 0
    for seed, budget_ms in enumerate(least_ms * np.linspace(1.15, 1.6, searches)):
        with TemporaryDirectory() as folder:
            request = Request(budgets=Budgets(max_latency_ms=budget_ms), seed=seed, out=Path(folder, "run"))
            try:
                run, path = search(choice, request)
            except UserError:
                refused += 1
                continue
            models = validate([path], choice).models
        dropped += len(run.over_budget)
        broken += sum(bool(model.broken_budgets) for model in models)
        pairs_ms += [
            (pick.table_latency_ms, model.latency_ms) for pick, model in zip(run.front, models, strict=True)
        ]
    print(
        f"{broken} of {len(pairs_ms)} picks broke their budget; {refused} of {searches} searches found none."
    )
    print(f"The searches themselves set {dropped} more aside.")
    print(f"The table's error on these picks: {error_text(*np.array(pairs_ms).T)}")


if __name__ == "__main__":
    typer.run(main)
