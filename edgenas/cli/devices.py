"""Commands about devices and spaces."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenas.cli import options
from edgenas.cli.options import show
from edgenas.errors import unknown_name
from edgenas.messages import command_line


def devices(as_json: options.Json = False) -> None:
    """List the devices, and the table that each would use."""
    from edgenas.report.devices import devices_text
    from edgenas.runs.listing import list_devices

    listed = list_devices()
    show(as_json, {"devices": [each.model_dump() for each in listed]}, devices_text(listed))


def spaces(
    name: Annotated[
        str | None, typer.Argument(help="Show the keys that a file can narrow this space by.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """List the search spaces."""
    from edgenas.report.devices import keys_text, spaces_text
    from edgenas.runs.listing import list_spaces

    listed = list_spaces()
    if name is not None and not (named := [each for each in listed if each.name == name]):
        raise unknown_name("space", name, [each.name for each in listed])
    listed = listed if name is None else named
    text = spaces_text(listed) if name is None else keys_text(listed[0])
    show(as_json, {"spaces": [each.model_dump() for each in listed]}, text)


def doctor(
    device: options.Device = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Check a device, and say how to mend it. Exits 1 if it cannot measure."""
    from edgenas.report.devices import checkup_text
    from edgenas.runs.doctor import doctor
    from edgenas.runs.target import DeviceChoice

    checkup = doctor(DeviceChoice(device, host, python, provider, precision, threads))
    show(as_json, checkup.model_dump(), checkup_text(checkup))
    if checkup.problems:
        raise typer.Exit(1)


def profile(
    device: options.Device = None,
    minutes: Annotated[float | None, Option(help="Default: 2.7 on a CPU, 60 on a GPU.")] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Default: your edgenas folder.")] = None,
    networks: Annotated[int | None, Option(help="Whole networks to time, at most.")] = None,
    blocks: Annotated[bool | None, Option(help="Also time single blocks. Default: on a CPU only.")] = None,
    host: options.Host = None,
    python: options.Python = None,
    provider: options.Provider = None,
    precision: options.Precision = None,
    threads: options.Threads = None,
    as_json: options.Json = False,
) -> None:
    """Measure a device's latency and memory table."""
    from edgenas.report.devices import profile_text
    from edgenas.runs.profile import profile
    from edgenas.runs.target import DeviceChoice

    choice = DeviceChoice(device, host, python, provider, precision, threads)
    table, path = profile(choice, minutes, out, networks, blocks)
    summary = table.model_dump(exclude={"entries", "op_ms", "spill_ms", "memory_bytes", "overhead_ms"})
    next_step = command_line(
        "search", device=device or "cpu", host=host, python=python, **choice.overrides, table=out, data="DIR"
    )
    show(as_json, {"path": str(path)} | summary, profile_text(table, path), next_step)
