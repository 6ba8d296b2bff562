"""`edgenas doctor`."""

from edgenas.errors import UserError
from edgenas.files import Record
from edgenas.graph.write import network_to_onnx
from edgenas.hardware import sensors
from edgenas.hardware.bench import Machine, describe, read_state
from edgenas.hardware.device import Settings
from edgenas.hardware.link import Link
from edgenas.hardware.sensors import Conditions
from edgenas.runs.target import DeviceChoice, Target, chosen_device, resolve
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.catalogue import PARENTS

_OLDEST_TRIED_RUNTIME = (1, 10)


class Checkup(Record):
    """`problems` stop a device from being measured; `advice` makes measurements better."""

    device: str
    settings: Settings
    machine: Machine
    conditions: Conditions
    clocks_mhz: dict[str, tuple[float, float]]
    power_mw: float | None
    problems: list[str]
    advice: list[str]


def doctor(choice: DeviceChoice) -> Checkup:
    device = chosen_device(choice)
    problems, advice = [], []
    with Link(choice.host, choice.python) as link:
        machine = describe(link)
        state = read_state(link)
        power_mw = sensors.power_mw(link.ask("read", patterns=sensors.POWER_FILES, tools={})["texts"])
        try:
            target = resolve(choice, device, link, machine)
            device = target.device
            advice += _try_out(target)
        except UserError as error:
            problems.append(str(error))
    conditions = sensors.conditions(state)
    if conditions.throttled:
        problems.append("It is throttling. Cool it, or use a stronger power supply.")
    if conditions.clocks_pinned is False:
        fix = (
            "Run `sudo jetson_clocks`."
            if machine.l4t
            else "Use the `performance` governor for steadier timings."
        )
        advice.append(f"Its clocks move with the load. {fix}")
    if machine.l4t and power_mw is None:
        advice.append(
            "Its power rails cannot be read, so there will be no energy figures. On JetPack 4 only root can read them."
        )
    if tuple(map(int, machine.runtime_version.split(".")[:2])) < _OLDEST_TRIED_RUNTIME:
        advice.append(
            f"ONNX Runtime {machine.runtime_version} is older than any that edgenas was tried with. Use 1.11 or later."
        )
    return Checkup(
        device=device.name,
        settings=device.settings,
        machine=machine,
        conditions=conditions,
        clocks_mhz=sensors.clock_ranges_mhz(state),
        power_mw=power_mw,
        problems=problems,
        advice=advice,
    )


def _try_out(target: Target) -> list[str]:
    """A provider can be listed and still fail, so only a model that runs proves it."""
    bench = target.require_bench()
    space = CarvedSpace(PARENTS[0])
    bench.load(network_to_onnx(space.build(space.smallest(), 2), precision=bench.settings.precision))
    lookup = target.lookup()
    return (
        []
        if lookup and lookup.source == "table"
        else [f"It has no measured table yet. {target.profiling_advice}"]
    )
