"""`edgenas profile`."""

from pathlib import Path

from filelock import FileLock, Timeout

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.files import check_writable, user_folder
from edgenas.hardware.profiler import FEWEST_NETWORKS, Profiler
from edgenas.hardware.table import Table, load_table
from edgenas.runs.target import DeviceChoice, Target, open_target, table_path

_MOST_NETWORKS = 2000
# A GPU builds an engine for each model, and fuses across blocks, so it gets fewer networks and no blocks.
_CPU_PLAN = (2.7, 560)
_GPU_PLAN = (60.0, 120)


def profile(
    choice: DeviceChoice,
    minutes: float | None = None,
    out: Path | None = None,
    networks: int | None = None,
    blocks: bool | None = None,
) -> tuple[Table, Path]:
    """Measure a device's table. It is stored in the user's folder, or at `out`."""
    with open_target(choice) as target:
        return profile_target(target, minutes, out, networks, blocks)


def profile_target(
    target: Target,
    minutes: float | None = None,
    out: Path | None = None,
    networks: int | None = None,
    blocks: bool | None = None,
) -> tuple[Table, Path]:
    bench = target.require_bench()
    on_cpu = bench.settings.provider == "cpu"
    usual_minutes, usual_networks = _CPU_PLAN if on_cpu else _GPU_PLAN
    clock = Clock.from_minutes(usual_minutes if minutes is None else minutes)
    if networks is not None and not FEWEST_NETWORKS <= networks <= _MOST_NETWORKS:
        raise UserError(f"--networks must be from {FEWEST_NETWORKS} to {_MOST_NETWORKS}, not {networks}.")
    path = out or table_path(bench.identity)
    check_writable(path.parent)
    if out and out.exists() and out.stat().st_size and (other := load_table(out).identity) != bench.identity:
        raise UserError(f"{out} holds the table of {other}. Choose another --out.")
    lock = user_folder("cache") / "locks" / bench.identity.file_name
    try:
        with FileLock(lock, blocking=False):
            profiler = Profiler(
                bench, target.device.name, networks or usual_networks, on_cpu if blocks is None else blocks
            )
            table = profiler.measure(clock)
            table.save(path)
            profiler.forget()
    except Timeout:
        raise UserError(
            f"Another edgenas is profiling {bench.identity}, and two would disturb each other. Wait for it."
        ) from None
    return table, path
