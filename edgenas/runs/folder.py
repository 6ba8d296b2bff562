"""A run folder on disk."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from edgenas.arch.network import Architecture
from edgenas.errors import UserError, unknown_name
from edgenas.files import numbered_paths, read_text, reading, write_atomically
from edgenas.graph.weights import Weights
from edgenas.hardware.table import Table, load_table
from edgenas.runs.record import Model, Run

_GRAPH = TypeAdapter(Architecture)
_REMEDY = "Give the folder that `edgenas search` wrote."


@dataclass(frozen=True)
class StoredNetwork:
    """`weights` is empty for a network that was never trained."""

    architecture: Architecture
    weights: Weights


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def models_path(self) -> Path:
        return self._inside("models")

    def table_path(self, int8: bool = False) -> Path:
        return self.path / ("table-int8.json" if int8 else "table.json")

    @property
    def trainings_path(self) -> Path:
        return self._inside("trainings")

    def read(self) -> Run:
        if (self.path / "command.json").exists() and not (self.path / "front.json").exists():
            raise UserError(
                f"{self.path} has no front yet. If its search was stopped, run that command again."
            )
        with reading("run", self.path / "front.json", _REMEDY):
            return Run.model_validate_json(read_text(self.path / "front.json"))

    def write(self, run: Run) -> None:
        write_atomically(self.path / "front.json", run.model_dump_json(indent=1) + "\n")

    def read_network(self, model: Model) -> StoredNetwork:
        path = self._network_path(model)
        with reading("network", path, _REMEDY):
            try:
                with safe_open(path, "numpy") as file:
                    architecture = _GRAPH.validate_json((file.metadata() or {})["graph"])
                    weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                shapes = architecture.weight_shapes
            except (SafetensorError, LookupError, ArithmeticError) as error:
                raise ValueError(error) from error
            if model.trained and {name: array.shape for name, array in weights.items()} != shapes:
                raise ValueError("its weights do not fit its graph")
        return StoredNetwork(architecture, weights)

    def write_network(self, model: Model, network: StoredNetwork) -> None:
        metadata = {"graph": _GRAPH.dump_json(network.architecture).decode()}
        self._inside("networks")
        write_atomically(self._network_path(model), save(network.weights, metadata))

    def read_table(self, int8: bool = False) -> Table:
        return load_table(self.table_path(int8))

    def archive_front(self) -> None:
        """With the weights of earlier revisions, which stay, this undoes a training."""
        free = next(each for each in numbered_paths(self._inside("history") / "front") if not each.exists())
        write_atomically(free / "front.json", read_text(self.path / "front.json"))

    def locked(self) -> FileLock:
        return FileLock(self.path / ".lock")

    def read_seen(self) -> set[str]:
        """The SHA-256 of every image that any of the run's models was trained or chosen on."""
        with reading("list of training images", self.path / "seen.txt", _REMEDY):
            return set(read_text(self.path / "seen.txt").split())

    def write_seen(self, digests: set[str]) -> None:
        write_atomically(self.path / "seen.txt", "".join(f"{digest}\n" for digest in sorted(digests)))

    def _inside(self, name: str) -> Path:
        """A stranger's run must not send what is written for it elsewhere."""
        if (path := self.path / name).is_symlink():
            raise UserError(f"{path} is a link, and edgenas writes only inside a run. Make it a folder.")
        return path

    def _network_path(self, model: Model) -> Path:
        return self.path / "networks" / f"{model.id}.{model.revision}.safetensors"


def picked(run: Run, picks: Sequence[str]) -> list[Model]:
    """By default, the whole front."""
    by_id = {model.id: model for model in run.models}
    if unknown := [pick for pick in picks if pick not in by_id]:
        raise unknown_name("model", unknown[0], by_id)
    if not picks and not run.front:
        raise UserError(f"No model of this run met its budgets. Name one with --pick: {', '.join(by_id)}.")
    return [by_id[pick] for pick in dict.fromkeys(picks)] or run.front
