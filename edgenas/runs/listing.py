"""`edgenas devices` and `edgenas spaces`."""

from collections.abc import Sequence
from typing import Literal

from edgenas.files import Record
from edgenas.hardware.bench import describe
from edgenas.hardware.device import Settings, device_files, load_device
from edgenas.hardware.link import Link
from edgenas.hardware.table import Identity, TableError
from edgenas.runs.target import DeviceChoice, resolve
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import BENCHMARK_SPACES, SPACES
from edgenas.spaces.genes import Value
from edgenas.spaces.space import Space
from edgenas.spaces.staged import StagedSpace


class ListedDevice(Record):
    name: str
    description: str
    settings: Settings
    table: Literal["measured", "estimated"] | None
    identity: Identity | None
    error: TableError | None


class ListedKey(Record):
    """What a space file can say of one kind of gene."""

    values: list[Value]
    places: list[str]


class ListedSpace(Record):
    name: str
    needs_data: bool
    parents: list[str]
    genes: int
    keys: dict[str, ListedKey]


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
    return [
        ListedSpace(
            name=name,
            needs_data=name not in BENCHMARK_SPACES,
            parents=[space.parent.name for space in spaces if isinstance(space, CarvedSpace | StagedSpace)],
            genes=max(int((space.option_counts > 1).sum()) for space in spaces),
            keys=_keys(spaces),
        )
        for name, spaces in SPACES.items()
    ]


def _keys(spaces: Sequence[Space]) -> dict[str, ListedKey]:
    keys: dict[str, ListedKey] = {}
    for gene in (gene for space in spaces for gene in space.keys):
        known = keys.get(gene.kind) or ListedKey(values=[], places=[])
        places = dict.fromkeys([*known.places, *gene.name.split(".")[:-1]])
        keys[gene.kind] = ListedKey(values=sorted({*known.values, *gene.options}), places=list(places))
    return keys
