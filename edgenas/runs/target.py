"""Works out what `--device` and its companions mean: which machine to measure on, and which table to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationError

from edgenas.arch.network import Architecture
from edgenas.errors import UserError, unknown_name
from edgenas.files import shipped_folder, user_folder
from edgenas.graph.write import Precision
from edgenas.hardware.bench import Bench, Machine, describe
from edgenas.hardware.device import Device, Settings, device_files, load_device
from edgenas.hardware.link import Link
from edgenas.hardware.pricing import Price, Pricer
from edgenas.hardware.table import Identity, Table, load_table
from edgenas.messages import command_line


@dataclass(frozen=True)
class DeviceChoice:
    """`device` is a name or a TOML path. `provider`, `precision` and `threads` override its file."""

    device: str | Path | None = None
    host: str | None = None
    python: str | None = None
    provider: str | None = None
    precision: str | None = None
    threads: int | None = None
    table: Path | None = None

    @property
    def overrides(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in Settings.model_fields if getattr(self, key) is not None}


@dataclass(frozen=True)
class Lookup:
    """A table, and what its figures are worth for the device in hand."""

    table: Table
    source: Literal["table", "estimated"]

    @cached_property
    def pricer(self) -> Pricer:
        return Pricer(self.table)

    @property
    def memory_source(self) -> Literal["table", "estimated"]:
        return self.source if self.table.memory_source == "measured" else "estimated"

    @property
    def cost_source(self) -> str:
        kind = "estimated" if self.source == "estimated" else "summed from the table"
        return f"latency in ms, {kind} for {self.table.identity.hardware}"

    def price(self, architecture: Architecture) -> Price:
        return self.pricer.price(architecture)

    def is_extrapolated(self, input_px: int, latency_ms: float) -> bool:
        sizes, latencies = self.table.coverage.input_px, self.table.coverage.latency_ms
        return not (sizes[0] <= input_px <= sizes[1] and latencies[0] <= latency_ms <= latencies[1])


@dataclass(frozen=True)
class Target:
    """`bench` is None where the device is neither this machine nor at `--host`."""

    choice: DeviceChoice
    device: Device
    bench: Bench | None
    machine: Machine

    @property
    def settings(self) -> Settings:
        """For a device that is not at hand, those of its table."""
        return self.bench.settings if self.bench else self.require_lookup().table.identity.settings

    def at(self, precision: Precision) -> Target:
        table = self.choice.table
        table = table if table and load_table(table).identity.precision == precision else None
        return replace(
            self,
            choice=replace(self.choice, provider=self.settings.provider, precision=precision, table=table),
            device=self.device.model_copy(update={"precision": precision}),
            bench=self.bench and self.bench.at(precision),
        )

    def require_bench(self) -> Bench:
        if self.bench:
            return self.bench
        name = self.device.name
        raise UserError(
            f"This machine is {self.machine.hardware}, not a {name}, so it cannot measure for one. "
            f"Reach the board with `--device {name} --host USER@BOARD`, or use `--device cpu` for this machine."
        )

    def lookup(self) -> Lookup | None:
        """The table that was asked for, else the user's own, else the shipped estimate."""
        table = load_table(self.choice.table) if self.choice.table else self._measured() or self._estimate()
        if table is None:
            return None
        if self.bench:
            of_this_device = table.identity == self.bench.identity
        else:
            of_this_device = self.device.is_board(table.identity.hardware)
        return Lookup(table, "table" if table.source == "measured" and of_this_device else "estimated")

    def require_lookup(self) -> Lookup:
        if lookup := self.lookup():
            return lookup
        raise UserError(
            f"There is no table for {self.device.name} ({self.device.settings}). {self.profiling_advice}"
        )

    @property
    def profiling_advice(self) -> str:
        choice = self.choice
        host = choice.host or (None if self.bench else "USER@BOARD")
        flags = {
            "device": choice.device or self.device.name,
            "host": host,
            "python": choice.python,
        } | choice.overrides
        return f"Measure one with `{command_line('profile', **flags)}`."

    def _measured(self) -> Table | None:
        if self.bench:
            path = table_path(self.bench.identity)
            return load_table(path) if path.exists() else None
        return newest_table(self.device, self.choice.overrides)

    def _estimate(self) -> Table | None:
        table = shipped_estimate(self.device, self.choice.overrides)
        if table and self.bench and not _agrees(table.identity, self.device.settings.model_dump()):
            return None
        return table


def table_path(identity: Identity) -> Path:
    return user_folder("latency_tables") / identity.file_name


def _agrees(identity: Identity, settings: dict[str, Any]) -> bool:
    return all(getattr(identity, key) == value for key, value in settings.items())


def user_tables() -> list[Table]:
    return [load_table(path) for path in sorted(user_folder("latency_tables").glob("[!.]*.json"))]


def newest_table(device: Device, overrides: dict[str, Any]) -> Table | None:
    """Of the user's tables for a device that is not at hand; first those with the device's own settings."""
    devices = {each.name: each for each in (device, *map(load_device, device.variants))}
    tables = [each for each in user_tables() if each.device in devices and _agrees(each.identity, overrides)]
    # A float table can stand in for another, but int8 is never taken unasked.
    tables = [each for each in tables if (each.identity.precision == "int8") == (device.precision == "int8")]

    def preference(table: Table) -> tuple[bool, str]:
        return _agrees(table.identity, devices[table.device].settings.model_dump() | overrides), table.created

    return max(tables, key=preference, default=None)


def shipped_estimate(device: Device, overrides: dict[str, Any]) -> Table | None:
    files = {path.stem: path for path in shipped_folder("latency_tables").glob("*.json")}
    if unknown := [name for name in device.estimates if name not in files]:
        raise unknown_name("estimate", unknown[0], files)
    tables = (load_table(files[name]) for name in device.estimates)
    return next((table for table in tables if _agrees(table.identity, overrides)), None)


def _overridden(device: Device, overrides: dict[str, Any]) -> Device:
    try:
        return Device.model_validate(device.model_dump() | overrides)
    except ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"--{problem['loc'][0]} cannot be {problem['input']}. {problem['msg']}.") from error


def chosen_device(choice: DeviceChoice) -> Device:
    if choice.device is None and choice.table:
        table = load_table(choice.table)
        board = table.identity.hardware.partition(" with ")[0]
        device = Device(name=table.device, board=[board], **table.identity.settings.model_dump())
    else:
        device = load_device(choice.device or "cpu")
    if choice.table:
        of_table = load_table(choice.table).identity.precision
        wanted = choice.precision or device.precision
        if (of_table == "int8") != (wanted == "int8"):
            raise UserError(
                f"{choice.table} is a table for {of_table}, not {wanted}. Add --precision {of_table}."
            )
    return _overridden(device, choice.overrides)


def _is_at_hand(device: Device, machine: Machine, choice: DeviceChoice) -> bool:
    if device.board or device.name in ("cpu", "cuda") or choice.host:
        return device.is_board(machine.hardware)
    # A file that names no board stands for whatever it was last profiled on.
    table = newest_table(device.model_copy(update={"precision": "fp32"}), {}) or newest_table(device, {})
    return table is None or table.identity.hardware.startswith(machine.hardware)


def resolve(choice: DeviceChoice, device: Device, link: Link, machine: Machine) -> Target:
    if not _is_at_hand(device, machine, choice):
        if choice.host is not None:
            raise _wrong_board(device, machine, choice.host)
        return Target(choice, device, None, machine)
    if variant := next(
        (each for each in map(load_device, device.variants) if each.is_board(machine.hardware)), None
    ):
        device = _overridden(variant, choice.overrides)
    elif device.variants:
        device = device.model_copy(update={"estimates": []})  # they are of another board of the family
    if device.precision == "int8" and not device.runs_int8(device.provider):
        remedy = "--provider tensorrt or cpu" if device.gpu_int8 else "--provider cpu"
        raise UserError(
            f"{device.name} does not run int8 on the {device.provider} provider. Use --precision fp16, or {remedy}."
        )
    return Target(choice, device, Bench(link, machine, device.settings), machine)


@contextmanager
def open_target(choice: DeviceChoice) -> Iterator[Target]:
    device = chosen_device(choice)
    with Link(choice.host, choice.python) as link:
        yield resolve(choice, device, link, describe(link))


@contextmanager
def bench_for(identity: Identity, host: str | None, python: str | None) -> Iterator[Bench | None]:
    """None where this machine is not the one that `identity` describes."""
    with Link(host, python) as link:
        bench = Bench(link, describe(link), identity.settings)
        if host is not None and bench.identity != identity:
            raise UserError(f"{host} is {bench.identity}, but this run is for {identity}. Leave out --host.")
        yield bench if bench.identity == identity else None


def _wrong_board(device: Device, machine: Machine, host: str) -> UserError:
    boards = (load_device(name) for name in device_files())
    fitting = next((each.name for each in boards if each.board and each.is_board(machine.hardware)), "cpu")
    return UserError(f"{host} is {machine.hardware}, not a {device.name}. Use --device {fitting} for it.")
