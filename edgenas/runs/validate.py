"""`edgenas validate`."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from pathlib import Path

from pydantic import ValidationError

from edgenas.data import confusion
from edgenas.data.confusion import Confusion
from edgenas.data.decode import Preprocessing
from edgenas.data.samples import Collection, Data, Sample, find_samples
from edgenas.data.splits import distinct, set_digest, split
from edgenas.errors import UserError
from edgenas.files import Record, reading
from edgenas.graph.file import OnnxFile, open_onnx
from edgenas.hardware.bench import Bench
from edgenas.hardware.device import device_files
from edgenas.hardware.link import ModelFailed
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Identity
from edgenas.messages import listing, progress
from edgenas.runs.budgets import Budgets
from edgenas.runs.export import export
from edgenas.runs.folder import RunFolder, picked
from edgenas.runs.measure import Classifier, confusions, steady_latencies_ms
from edgenas.runs.metadata import Metadata, Usage
from edgenas.runs.record import Figures
from edgenas.runs.target import DeviceChoice, open_target

_WARMER_C = 15


class Validated(Record):
    path: str
    precision: str
    latency_ms: float
    latency_source: str = "measured"
    memory_bytes: int
    memory_source: str = "measured"
    energy_mj: float | None
    accuracy_pct: float | None
    balanced_accuracy_pct: float | None
    unbalanced: bool
    accuracy_source: str | None
    test_images: int | None
    predicted: Figures | None
    broken_budgets: list[str]


class Validation(Record):
    identity: Identity
    conditions: Conditions
    warnings: list[str]
    models: list[Validated]


@dataclass(frozen=True)
class _Subject:
    """`seen` holds the images that its run used, where the run is at hand."""

    file: OnnxFile
    metadata: Metadata | None
    seen: frozenset[str] | None


def validate(
    paths: Sequence[Path],
    choice: DeviceChoice,
    data: Data | None = None,
    budgets: Budgets | None = None,
    timing_s: float = 5,
) -> Validation:
    """`paths` are run folders or ONNX files. Budgets given here replace those that they were searched under."""
    subjects = [subject for path in paths for subject in _subjects(path)]
    given = budgets.model_dump(exclude_none=True) if budgets else {}
    limits = [
        (each.metadata.budgets if each.metadata else Budgets()).model_copy(update=given) for each in subjects
    ]
    warnings: list[str] = []
    collection = None if data is None else distinct(find_samples(data))
    tests = [_test_images(subject, collection, warnings) if collection else None for subject in subjects]
    with open_target(_searched_device(choice, subjects[0].metadata)) as target:
        bench = target.require_bench()
        benches = [_bench_of(subject, bench, choice) for subject in subjects]
        names = [_load(own, subject.file) for own, subject in zip(benches, subjects, strict=True)]
        expected_ms = [
            _expected_ms(each.metadata, own.identity) for own, each in zip(benches, subjects, strict=True)
        ]
        limits_ms = [each.max_latency_ms or inf for each in limits]
        latencies_ms, conditions = steady_latencies_ms(bench, names, expected_ms, timing_s, limits_ms)
        tallies = _confusions(bench, subjects, names, tests)
        models = []
        for index, (subject, name, latency_ms) in enumerate(zip(subjects, names, latencies_ms, strict=True)):
            memory_bytes = benches[index].memory_bytes(name)
            tally = tallies.get(index)
            accuracy_pct = confusion.accuracy_pct(tally) if tally else None
            models.append(
                Validated(
                    path=str(subject.file.path),
                    precision=benches[index].settings.precision,
                    latency_ms=round(latency_ms, 5),
                    memory_bytes=memory_bytes,
                    energy_mj=bench.energy_mj(name),
                    accuracy_pct=accuracy_pct,
                    balanced_accuracy_pct=confusion.balanced_accuracy_pct(tally) if tally else None,
                    unbalanced=confusion.is_unbalanced(tally or {}),
                    accuracy_source="measured" if tally else None,
                    test_images=confusion.image_count(tally) if tally else None,
                    predicted=subject.metadata.predicted if subject.metadata else None,
                    broken_budgets=limits[index].broken_by(latency_ms, memory_bytes, accuracy_pct),
                )
            )
    for own, subject in zip(benches, subjects, strict=True):
        warnings += _differences(subject.metadata, own.identity, conditions) if subject.metadata else []
    return Validation(
        identity=bench.identity, conditions=conditions, warnings=list(dict.fromkeys(warnings)), models=models
    )


def _subjects(path: Path) -> list[_Subject]:
    if not path.is_dir():
        return [_subject(path, RunFolder(path.parent.parent))]
    folder = RunFolder(path)
    files = {model.id: folder.models_path / f"{model.id}.onnx" for model in picked(folder.read(), ())}
    if missing := [model_id for model_id, file in files.items() if not file.exists()]:
        export(path, missing)
    return [_subject(file, folder) for file in files.values()]


def _subject(path: Path, folder: RunFolder) -> _Subject:
    file = open_onnx(path)
    file.input_shape  # noqa: B018 (refuses what is not an image model)
    metadata = None
    if file.model.producer_name == "edgenas" and "run" in file.metadata:
        with reading("model", path, "Export it again."):
            metadata = Metadata.model_validate(file.metadata)
    in_its_run = metadata and (folder.path / "front.json").exists() and folder.read().id == metadata.run
    return _Subject(file, metadata, frozenset(folder.read_seen()) if in_its_run else None)


def _searched_device(choice: DeviceChoice, metadata: Metadata | None) -> DeviceChoice:
    """Unless another is named, the device and settings that the first model was searched for."""
    if choice.device is not None or metadata is None:
        return choice
    if metadata.device not in device_files():
        raise UserError(
            f"These models are for '{metadata.device}', which has no device file here. Name one with --device."
        )
    # An estimate's settings are a guess at its source's, so they do not overrule the board's own file.
    known = metadata.predicted.latency_source != "estimated"
    settings = metadata.table.settings.model_dump() if known else {}
    return replace(choice, device=metadata.device, **(settings | choice.overrides))


def _bench_of(subject: _Subject, bench: Bench, choice: DeviceChoice) -> Bench:
    """Files can mix precisions, and each then runs at its own. TensorRT may run an fp32 one at less."""
    metadata, precision = subject.metadata, subject.file.precision
    if precision != "fp32" or bench.settings.provider != "tensorrt":
        return bench.at(precision)
    searched = metadata.precision if metadata and metadata.table.provider == "tensorrt" else None
    wanted = searched if searched and not choice.precision else bench.settings.precision
    return bench.at("fp16" if wanted == "int8" else wanted)  # int8 needs ranges in the file


def _load(bench: Bench, file: OnnxFile) -> str:
    try:
        return bench.load(file.model.SerializeToString())
    except ModelFailed as error:
        raise UserError(f"{file.path} does not run on {bench.identity}: {error}") from error


def _expected_ms(metadata: Metadata | None, identity: Identity) -> float | None:
    comparable = metadata and metadata.table == identity and metadata.predicted.latency_source != "estimated"
    return metadata.predicted.latency_ms if metadata and comparable else None


def _test_images(
    subject: _Subject, collection: Collection, warnings: list[str]
) -> tuple[Usage, list[Sample]] | None:
    path = subject.file.path
    try:
        usage = Usage.model_validate(subject.file.metadata)
    except ValidationError as error:
        raise UserError(
            f"{path} has no `labels`, `mean` and `std` in its metadata to read images by. Leave out --data."
        ) from error
    if not usage.trained:
        warnings.append("Untrained models have no accuracy to measure. Train them with `edgenas train`.")
        return None
    samples = collection.test or collection.pool
    seen = subject.seen
    if seen is None and subject.metadata:
        seen = _seen_in(collection, subject.metadata.training_set)
        if seen is None:
            warnings.append(
                "Away from its run folder, a model cannot tell whether it trained on any of these images."
            )
    unseen = [sample for sample in samples if sample.digest not in (seen or ())]
    if not unseen:
        raise UserError(f"{path} was trained on every one of these images. Give --data others.")
    if strangers := sorted({sample.label for sample in unseen} - set(usage.labels)):
        raise UserError(
            f"{path} does not know the classes {listing(strangers)}. It knows {listing(usage.labels)}."
        )
    return usage, unseen


def _seen_in(collection: Collection, training_set: str | None) -> frozenset[str] | None:
    """If this is the very folder that a model was trained from, the part of it that was not held out."""
    digests = [sample.digest for sample in collection.pool]
    if set_digest(digests) != training_set:
        with suppress(UserError):
            digests = split(collection).seen_digests
    return frozenset(digests) if set_digest(digests) == training_set else None


def _confusions(
    bench: Bench,
    subjects: Sequence[_Subject],
    names: Sequence[str],
    tests: Sequence[tuple[Usage, list[Sample]] | None],
) -> dict[int, Confusion]:
    """By each model's place in the list. Models with the same test images share one pass over them."""
    groups: dict[tuple[Sample, ...], dict[int, Classifier]] = defaultdict(dict)
    for index, test in enumerate(tests):
        if test:
            usage, samples = test
            _, height, width = subjects[index].file.input_shape
            steps = Preprocessing(height, width, tuple(usage.mean), tuple(usage.std))
            groups[tuple(samples)][index] = Classifier(
                steps, usage.labels, partial(bench.classify, names[index])
            )
    results: dict[int, Confusion] = {}
    for group, classifiers in groups.items():
        with progress("Classifying", len(group)) as bar:
            found = confusions(list(classifiers.values()), group, bar.update)
        results |= dict(zip(classifiers, found, strict=True))
    return results


def _differences(metadata: Metadata, identity: Identity, now: Conditions) -> list[str]:
    then = metadata.conditions
    changes = [
        f"{field.replace('_', ' ')} is {value}, not {getattr(metadata.table, field)}"
        for field, value in identity
        if value != getattr(metadata.table, field) and (field, value) != ("precision", metadata.precision)
    ]
    if None not in (now.clocks_pinned, then.clocks_pinned) and now.clocks_pinned != then.clocks_pinned:
        changes.append(f"the clocks are {'now' if now.clocks_pinned else 'no longer'} pinned")
    if now.temperature_c and then.temperature_c and abs(now.temperature_c - then.temperature_c) > _WARMER_C:
        changes.append(f"the temperature is {now.temperature_c:.0f} °C, not {then.temperature_c:.0f} °C")
    return [f"Conditions differ from the table's: {'; '.join(changes)}."] if changes else []
