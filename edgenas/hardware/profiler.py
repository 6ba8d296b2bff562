"""Times sample networks and their blocks on a device, group by group, and fits a table to them."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count, cycle, islice
from math import hypot, inf
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

import numpy as np
from pydantic import PositiveFloat

from edgenas.arch.int8 import to_int8
from edgenas.arch.network import Architecture, PlacedBlock
from edgenas.arch.work import work_of
from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.files import Record, read_text, reading, user_folder, write_atomically
from edgenas.graph.write import block_to_onnx, network_to_onnx
from edgenas.hardware.bench import Bench
from edgenas.hardware.device import Settings
from edgenas.hardware.fit import NETWORK_NOISE, Observation, entry_of, fit_costs, held_out_error
from edgenas.hardware.link import AgentCrashed, ModelFailed
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Coverage, Table
from edgenas.hardware.terms import block_load, combined, kind_of
from edgenas.messages import progress, say
from edgenas.spaces.carved import INPUT_SIZES_PX, CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, PARENTS, SCRATCH_SPACES
from edgenas.spaces.classic import STYLES, classic_network
from edgenas.spaces.scratch import ScratchSpace

FEWEST_NETWORKS = 12
# A large group is timed for long, so each of its models meets some quiet moments.
_GROUP_NETWORKS = 96
_GROUP_SHARE_OF_MEMORY = 1 / 32  # in weights, which the runtime holds several times over
_GROUP_LOADING_S = 12  # so that slow engine builds are saved often
_TIMING_S_PER_NETWORK = (0.16, 0.8)
_BLOCKS_PER_NETWORK = 1
_REFERENCE_VISITS = 3
# A group is timed again when the references show that the machine was this much slower than it can be.
_BUSY_RATIO = 1.08
_RETRIES = 2
_LONGEST_TIMING_S = 16  # with a group's loading, all that a stopped profile loses
_MOST_SCRATCH_MACS = 60e6


@dataclass(frozen=True)
class Subject:
    """A network to time, or with `alone` one of its blocks."""

    network: Architecture
    alone: PlacedBlock | None = None

    @property
    def blocks(self) -> tuple[PlacedBlock, ...]:
        return (self.alone,) if self.alone else self.network.placed

    @property
    def key(self) -> str:
        if self.alone:
            return self.alone.key
        return (
            "network " + hashlib.sha256("\n".join(each.key for each in self.blocks).encode()).hexdigest()[:16]
        )


class Reading(Record):
    latency_ms: PositiveFloat
    reference_ms: PositiveFloat
    memory_bytes: int | None = None


class Journal(Record):
    """A profile in progress."""

    format_version: Literal[1] = 1
    spent_s: float = 0
    readings: dict[str, Reading] = {}
    failures: dict[str, str] = {}
    references_ms: list[PositiveFloat] = []
    conditions: Conditions = Conditions()


def _carved_networks(turn: int, random: np.random.Generator) -> Iterator[Architecture]:
    """One of each parent's."""
    for index, space in enumerate(map(CarvedSpace, PARENTS)):
        if (turn + index) % 6 == 0:
            uncut = space.uncut(int(random.choice(INPUT_SIZES_PX)))
            yield space.build(uncut, int(random.choice([10, 1000])))
        else:
            yield space.build(space.sample(random), int(random.choice([2, 6, 10, 40, 200])))


def sample_networks(seed: int = 0) -> Iterator[Architecture]:
    """Without end, and so mixed that any first few dozen cover every parent and every kind of op."""
    random = np.random.default_rng(seed)
    benchmark_spaces = cycle(BENCHMARK_SPACES.values())
    scratch_spaces = cycle(SCRATCH_SPACES)
    for turn in count():
        yield from _carved_networks(turn, random)
        yield classic_network(STYLES[turn % len(STYLES)], random)
        for scratch in islice(scratch_spaces, 3):
            # The first are those with most kinds of op, so that even the shortest profile can price them all.
            rivals = (scratch_network(scratch, random) for _ in range(1 if turn else 12))
            yield max(
                rivals,
                key=lambda each: len({kind_of(work) for block in each.placed for work in work_of(block)}),
            )
        if turn % 2 == 0:
            staged = next(benchmark_spaces)
            yield staged.build(staged.sample(random), 1000)


def scratch_network(space: ScratchSpace, random: np.random.Generator) -> Architecture:
    """Small enough to be trained from scratch in minutes."""
    while (network := space.build(space.leaning(random.random(), random), 10)).macs > _MOST_SCRATCH_MACS:
        pass
    return network


def _reference_networks() -> list[Architecture]:
    """Timed in every group, so that a machine whose speed drifts can be read against itself."""
    spaces = [CarvedSpace(parent) for parent in PARENTS[:4]]
    return [space.build(space.canonical(space.uncut(128) * 5 // 6), 10) for space in spaces]


def _mostly_int8(symmetric: bool) -> Iterator[Architecture]:
    """Only carved networks are ever quantised. Some stay in float, wholly or at the start, to price those blocks."""
    random = np.random.default_rng(0)
    for turn in count():
        for network in _carved_networks(turn, random):
            first = int(random.integers(1, len(network.blocks) // 2 + 2))
            if not turn:  # so that even the shortest profile can price every kind of op in both forms
                yield from (network, to_int8(network, 1, symmetric))
            else:
                yield to_int8(network, first, symmetric) if random.random() < 0.8 else network


def _plan(networks: int, blocks: bool, settings: Settings) -> list[Subject]:
    random = np.random.default_rng(0)
    subjects: dict[str, Subject] = {}
    samples = sample_networks()
    if settings.precision == "int8":
        # Alone, an int8 block would mostly be converting its input and output.
        samples, blocks = _mostly_int8(settings.symmetric_int8), False
    for network in islice(samples, networks):
        picks = random.choice(len(network.placed), _BLOCKS_PER_NETWORK if blocks else 0, replace=False)
        for subject in (Subject(network), *(Subject(network, network.placed[pick]) for pick in picks)):
            subjects.setdefault(subject.key, subject)
    return list(subjects.values())


class Profiler:
    """Saves after each group. Made again for the same device, it goes on from there."""

    def __init__(self, bench: Bench, device: str, networks: int, blocks: bool) -> None:
        self.bench = bench
        self.device = device
        self._planned_networks = networks
        self.plan = _plan(networks, blocks, bench.settings)
        self.journal_path: Path = user_folder("cache") / "profiles" / bench.identity.file_name
        self.journal = Journal()
        self._references: list[str] = []
        if self.journal_path.exists():
            with reading("unfinished profile", self.journal_path, "Delete it to start afresh."):
                self.journal = Journal.model_validate_json(read_text(self.journal_path))
            say(f"Continuing an unfinished profile: {len(self.journal.readings)} timings are already saved.")

    def measure(self, clock: Clock) -> Table:
        clock = Clock(0.95 * clock.seconds, self.journal.spent_s)  # the fit takes the rest
        done = self.journal.readings | self.journal.failures
        waiting = [subject for subject in self.plan if subject.key not in done]
        precision = self.bench.settings.precision
        self._references = [
            self.bench.load(network_to_onnx(each, precision=precision)) for each in _reference_networks()
        ]
        with progress("Profiling", 1) as bar:
            while waiting and (clock.left_s or len(self._timed_networks()) < FEWEST_NETWORKS):
                try:
                    self._measure_group(waiting, clock)
                finally:
                    self._save(clock)
                bar.update(
                    min(1, max(1 - len(waiting) / len(self.plan), clock.spent_s / clock.seconds)) - bar.n
                )
        self.bench.unload()
        return self._table()

    def forget(self) -> None:
        """Call once the table is safely stored."""
        self.journal_path.unlink(missing_ok=True)

    def _timed_networks(self) -> list[Subject]:
        return [each for each in self.plan if not each.alone and each.key in self.journal.readings]

    def _measure_group(self, waiting: list[Subject], clock: Clock) -> None:
        loading = Clock(min(_GROUP_LOADING_S, clock.seconds / 4))
        loaded: list[tuple[Subject, str]] = []
        networks = weight_bytes = 0
        each_s = float(np.clip(0.4 * clock.seconds / self._planned_networks, *_TIMING_S_PER_NETWORK))
        affordable = min(clock.seconds / 2, 3.5 * clock.left_s, _LONGEST_TIMING_S / each_s)
        most_networks = np.clip(affordable, FEWEST_NETWORKS, _GROUP_NETWORKS)
        most_bytes = _GROUP_SHARE_OF_MEMORY * self.bench.machine.memory_bytes
        while waiting and networks < most_networks and weight_bytes < most_bytes:
            subject = waiting.pop(0)
            if name := self._load(subject):
                loaded.append((subject, name))
                networks += not subject.alone
                weight_bytes += sum(block_load(block).weight_bytes for block in subject.blocks)
            if not loading.left_s:
                break
        if not loaded:
            self._require_successes(1)
            return
        seconds = min(each_s * max(networks, FEWEST_NETWORKS), clock.seconds / 4)
        self._time(loaded, seconds, clock)
        # Memory needs a new process for each network, and far fewer samples.
        for subject, name in [pair for pair in loaded if not pair[0].alone][:: 5 if networks > 30 else 3]:
            self.journal.readings[subject.key].memory_bytes = self.bench.memory_bytes(name)
        self.bench.unload(keep=self._references)

    def _time(self, loaded: list[tuple[Subject, str]], seconds: float, clock: Clock) -> None:
        """Keeps the attempt in which the machine was quietest."""
        names, quietest_ms = [name for _, name in loaded], inf
        for _ in range(_RETRIES):
            latencies_ms, self.journal.conditions = self.bench.latencies_ms(
                names + self._references * _REFERENCE_VISITS, seconds
            )
            reference_ms = geometric_mean(latencies_ms[len(names) :])
            self.journal.references_ms.append(reference_ms)
            if reference_ms < quietest_ms:
                quietest_ms = reference_ms
                for (subject, _), latency_ms in zip(loaded, latencies_ms, strict=False):
                    self.journal.readings[subject.key] = Reading(
                        latency_ms=latency_ms, reference_ms=reference_ms
                    )
            self._save(clock)
            if reference_ms < _BUSY_RATIO * self._quiet_reference_ms() or clock.left_s < seconds:
                break

    def _quiet_reference_ms(self) -> float:
        return float(np.quantile(self.journal.references_ms, 0.3))

    def _load(self, subject: Subject) -> str | None:
        precision = self.bench.settings.precision
        if subject.alone:
            model = block_to_onnx(subject.alone, precision)
        else:
            model = network_to_onnx(subject.network, precision=precision)
        try:
            return self.bench.load(model)
        except (ModelFailed, AgentCrashed) as error:
            self.journal.failures[subject.key] = str(error)
            if isinstance(error, AgentCrashed):
                raise
            return None

    def _require_successes(self, fewest: int) -> None:
        if len(self._timed_networks()) < fewest:
            # The fault lies with the device, not the models, so they get another try once it is mended.
            reason = self.journal.failures.popitem()[1]
            self.journal.failures.clear()
            self._save()
            raise UserError(f"Too few networks run on {self.bench.identity} to fit a table: {reason}")

    def _save(self, clock: Clock | None = None) -> None:
        self.journal.spent_s = clock.spent_s if clock else self.journal.spent_s
        write_atomically(self.journal_path, self.journal.model_dump_json())

    def _table(self) -> Table:
        networks = self._timed_networks()
        failures = {
            each.key: self.journal.failures[each.key]
            for each in self.plan
            if each.key in self.journal.failures
        }
        self._require_successes(FEWEST_NETWORKS)
        if failures:
            say(
                f"{len(failures)} models failed to build, and are recorded as failed: {next(iter(failures.values()))}"
            )
        timed = [each for each in self.plan if each.key in self.journal.readings]
        whole = [self._observation(each) for each in networks]
        alone = [self._observation(each) for each in timed if each.alone]
        costs = fit_costs(whole + alone)
        costs.entries |= {
            each.key: entry_of(each.alone, None) for each in self.plan if each.alone and each.key in failures
        }
        sizes_px = [each.network.input_px for each in networks]
        latencies_ms = [each.latency_ms for each in whole]
        return Table(
            **dict(costs),
            format_version=2,
            device=self.device,
            identity=self.bench.identity,
            source="measured",
            memory_source="measured",
            origin=f"{len(whole)} networks and {len(alone)} single blocks timed by edgenas profile",
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            conditions=self.journal.conditions,
            coverage=Coverage(
                input_px=[min(sizes_px), max(sizes_px)], latency_ms=[min(latencies_ms), max(latencies_ms)]
            ),
            error=held_out_error(whole, alone),
            failures=failures,
            entry_count=len(costs.entries),
        )

    def _observation(self, subject: Subject) -> Observation:
        result = self.journal.readings[subject.key]
        load = combined(map(block_load, subject.blocks))
        slowdown = result.reference_ms / self._quiet_reference_ms()
        # The busier the machine was, the less alike it slowed every model.
        noise = hypot(NETWORK_NOISE, max(slowdown - 1, 0))
        return Observation(
            load,
            result.latency_ms / slowdown,
            subject.blocks,
            bool(subject.alone),
            result.memory_bytes,
            noise,
        )
