"""`edgenas devices` and `edgenas spaces`."""

from typing import Literal

from edgenas.files import Record
from edgenas.hardware.bench import describe
from edgenas.hardware.device import Settings, device_files, load_device
from edgenas.hardware.link import Link
from edgenas.hardware.table import Identity, TableError
from edgenas.runs.target import DeviceChoice, resolve
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, SPACES


class ListedDevice(Record):
    name: str
    description: str
    settings: Settings
    table: Literal["measured", "estimated"] | None
    identity: Identity | None
    error: TableError | None


class ListedSpace(Record):
    name: str
    needs_data: bool
    parents: list[str]
    genes: int


def list_devices() -> list[ListedDevice]:
    listed = []
    with Link() as link:
        machine = describe(link)
        for name in device_files():
            device = load_device(name)
            lookup = resolve(DeviceChoice(name), device, link, machine).lookup()
            listed.append(
                ListedDevice(
                    name=name,
                    description=device.description,
                    settings=device.settings,
                    table=None if lookup is None else "measured" if lookup.source == "table" else "estimated",
                    identity=lookup.table.identity if lookup else None,
                    error=lookup.table.error if lookup else None,
                )
            )
    return sorted(listed, key=lambda each: each.name)


def list_spaces() -> list[ListedSpace]:
    carved = [
        ListedSpace(
            name=name,
            needs_data=True,
            parents=[parent.name for parent in parents],
            genes=max(int((CarvedSpace(parent).option_counts > 1).sum()) for parent in parents),
        )
        for name, parents in SPACES.items()
    ]
    return carved + [
        ListedSpace(name=name, needs_data=False, parents=[space.parent.name], genes=len(space.option_counts))
        for name, space in BENCHMARK_SPACES.items()
    ]
