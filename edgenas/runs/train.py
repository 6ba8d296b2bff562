"""`edgenas train`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from edgenas.allocator import keep_freed_memory
from edgenas.clock import Clock
from edgenas.data.samples import find_samples
from edgenas.data.splits import split
from edgenas.errors import UserError
from edgenas.files import check_writable
from edgenas.messages import say
from edgenas.runs.export import check_replaceable, export
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.record import Run
from edgenas.runs.request import Request
from edgenas.runs.results import changed, divide_by_budget, from_table, with_accuracy, with_timings
from edgenas.runs.target import Lookup, bench_for


def train(
    run_path: Path,
    request: Request,
    picks: Sequence[str] = (),
    host: str | None = None,
    python: str | None = None,
) -> Run:
    """Train the picks on `request.data`, and update the front and their exports. Earlier weights are kept."""
    clock = Clock.from_minutes(request.minutes)
    keep_freed_memory()
    if request.data is None:
        raise UserError("Give --data the images to train on.")
    folder = RunFolder(run_path)
    run = folder.read()
    models = picked(run, picks)
    check_writable(run_path)
    check_replaceable(run, [folder.models_path / f"{model.id}.onnx" for model in models])
    lookups = {
        model.id: Lookup(folder.read_table(int8=model.precision == "int8"), run.table_of(model).source)
        for model in models
    }
    seen = folder.read_seen()
    splits = split(find_samples(request.data))
    # What an earlier training saw can no longer test anything.
    splits = replace(splits, test=[sample for sample in splits.test if sample.digest not in seen])
    if not splits.test:
        raise UserError(
            "This run has already trained on all of these test images. Put new ones in a val/ folder."
        )

    with bench_for(run.identity, host, python) as bench:
        from edgenas.runs.retraining import retrain  # imports torch, which takes seconds

        trained, splits = retrain(folder, run, models, splits, request, clock)
        say("Measuring the trained models.")
        results = []
        for model, (network, epochs) in zip(models, trained, strict=True):
            result = from_table(
                network, model.architecture, lookups[model.id], model.precision, model.epochs + epochs
            )
            results.append(changed(result, id=model.id, revision=model.revision + 1))
        results = with_timings(with_accuracy(results, request.data, splits), bench, clock)

    with folder.locked():
        run = folder.read()  # another process may have trained other picks meanwhile
        for result in results:
            folder.write_network(result.model, result.network)
        updated = {result.model.id: result.model for result in results}
        searched = [updated.get(model.id, model) for model in run.front + run.over_budget]
        front, over_budget = divide_by_budget(searched, run.budgets)
        stock = [updated.get(model.id, model) for model in run.stock]
        folder.write_seen(folder.read_seen() | set(splits.seen_digests))
        folder.archive_front()
        run = run.model_copy(update={"front": front, "over_budget": over_budget, "stock": stock})
        folder.write(run)
    export(run_path, list(updated))
    return run
