"""`edgenas export`."""

from collections.abc import Sequence
from pathlib import Path

from edgenas.data.decode import MEAN, STD
from edgenas.errors import UserError
from edgenas.files import reading, write_atomically
from edgenas.graph.file import open_onnx
from edgenas.graph.weights import initial_weights
from edgenas.graph.write import network_to_onnx
from edgenas.runs.budgets import Budgets
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.metadata import Metadata
from edgenas.runs.record import Figures, Model, Run


def model_bytes(folder: RunFolder, run: Run, model: Model) -> bytes:
    network = folder.read_network(model)
    classes = network.architecture.placed[-1].output.channels
    metadata = Metadata(
        format_version=1,
        labels=model.data.labels if model.data else [str(index) for index in range(classes)],
        mean=list(MEAN),
        std=list(STD),
        trained=model.trained,
        architecture=model.architecture,
        table=run.table_of(model).identity,
        precision=model.precision,
        conditions=run.table_of(model).conditions,
        id=model.id,
        run=run.id,
        device=run.device,
        predicted=Figures(**model.model_dump(include=set(Figures.model_fields))),
        budgets=Budgets() if model in run.stock else run.budgets,
        training_set=model.data.training_set if model.data else None,
    )
    weights = network.weights or initial_weights(network.architecture.weight_shapes)
    return network_to_onnx(network.architecture, weights, metadata.model_dump(), model.precision)


def export(run_path: Path, picks: Sequence[str] = (), out: Path | None = None) -> list[tuple[Model, Path]]:
    """Write `<id>.onnx` for each pick. It replaces a run's own earlier export, and nothing else."""
    folder = RunFolder(run_path)
    run = folder.read()
    files = [(model, (out or folder.models_path) / f"{model.id}.onnx") for model in picked(run, picks)]
    check_replaceable(run, [path for _, path in files])
    for model, path in files:
        with reading("run", run_path, "Search again."):
            content = model_bytes(folder, run, model)
        write_atomically(path, content)
    return files


def check_replaceable(run: Run, paths: Sequence[Path]) -> None:
    for path in paths:
        if path.exists() and _run_of(path) != run.id:
            raise UserError(f"{path} exists and is not from this run. Move it, or export to another --out.")


def _run_of(path: Path) -> object:
    try:
        return open_onnx(path, with_weights=False).metadata.get("run")
    except UserError:
        return None
