"""`edgenas train`."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from edgenas.allocator import keep_freed_memory
from edgenas.clock import Clock
from edgenas.data.samples import find_samples, source_name
from edgenas.data.splits import Splits, set_digest, split
from edgenas.errors import UserError
from edgenas.files import check_writable, write_atomically
from edgenas.messages import say
from edgenas.runs.claim import claim_folder
from edgenas.runs.export import check_replaceable, export
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.record import Model, Run
from edgenas.runs.request import Request
from edgenas.runs.results import Result, changed, divide_by_budget, from_table, with_accuracy, with_timings
from edgenas.runs.target import Lookup, bench_for

_STORED = "stored"


def train(
    run_path: Path,
    request: Request,
    picks: Sequence[str] = (),
    host: str | None = None,
    python: str | None = None,
    on_stored: Callable[[Path], object] = lambda _: None,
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
    whole = split(find_samples(request.data))
    splits = whole.unseen_by(folder.read_seen())
    options = {"--pick": " ".join(picks), "images": whole.digest} | request.options
    own_folder = folder.trainings_path / set_digest([str(options)])[:16]
    if own_folder.is_symlink():
        raise UserError(f"{own_folder} is a link, and edgenas writes only inside a run. Remove it.")
    with claim_folder(own_folder, own_folder, options, _STORED, clock) as claim:
        # A stopped command may have stored its results, and so changed the front.
        models = claim.checkpoints.noted("picks", list[Model], lambda: models)
        lookups = {
            model.id: Lookup(folder.read_table(int8=model.precision == "int8"), run.table_of(model).source)
            for model in models
        }
        if not claim.is_finished:
            with bench_for(run.identity, host, python) as bench:
                from edgenas.runs.retraining import retrain  # imports torch, which takes seconds

                trained, splits = retrain(folder, run, models, splits, request, claim.checkpoints)
                say("Measuring the trained models.")
                results = []
                for model, (network, epochs) in zip(models, trained, strict=True):
                    lookup, epochs = lookups[model.id], model.epochs + epochs
                    result = from_table(network, model.architecture, lookup, model.precision, epochs)
                    results.append(changed(result, id=model.id, objectives=model.objectives))
                results = with_accuracy(results, source_name(request.data), splits, claim.checkpoints)
                _store(folder, with_timings(results, bench, claim.checkpoints.clock, run.budgets), splits)
            write_atomically(own_folder / _STORED, "")
        export(run_path, [model.id for model in models])
        on_stored(run_path)
    # The same command, given again, trains further.
    shutil.rmtree(own_folder, ignore_errors=True)
    with suppress(OSError):
        folder.trainings_path.rmdir()
    return folder.read()


def _store(folder: RunFolder, results: Sequence[Result], splits: Splits) -> None:
    with folder.locked():
        run = folder.read()  # another process may have trained meanwhile
        revisions = {model.id: model.revision for model in run.models}
        results = [changed(result, revision=revisions[result.model.id] + 1) for result in results]
        for result in results:
            folder.write_network(result.model, result.network)
        updated = {result.model.id: result.model for result in results}
        searched = [updated.get(model.id, model) for model in run.front + run.over_budget]
        front, over_budget = divide_by_budget(searched, run.budgets)
        stock = [updated.get(model.id, model) for model in run.stock]
        folder.write_seen(folder.read_seen() | set(splits.seen_digests))
        folder.archive_front()
        folder.write(run.model_copy(update={"front": front, "over_budget": over_budget, "stock": stock}))
