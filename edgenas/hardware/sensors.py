"""Makes sense of what a board says about itself in /proc and /sys, and through its vendor's tools."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from posixpath import dirname

from edgenas.files import Record

type Texts = Mapping[str, str]  # by file path, or by tool name

_MODEL_FILES = ["/proc/device-tree/model", "/sys/firmware/devicetree/base/model"]
_RELEASE_FILE = "/etc/nv_tegra_release"
IDENTITY_FILES = [*_MODEL_FILES, _RELEASE_FILE, "/proc/cpuinfo"]
IDENTITY_TOOLS = {
    "nvpmodel": ["nvpmodel", "-q"],
    "gpu": ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"],
    "sysctl": ["sysctl", "-n", "machdep.cpu.brand_string"],
}

_CPU_CLOCKS = "/sys/devices/system/cpu/cpufreq/policy*/scaling_"
_GPU_CLOCKS = "/sys/class/devfreq/*/"
_ZONES = "/sys/class/thermal/thermal_zone*/"
_COOLERS = "/sys/class/thermal/cooling_device*/"
STATE_FILES = [
    *(f"{folder}{end}_freq" for folder in (_CPU_CLOCKS, _GPU_CLOCKS) for end in ("min", "max")),
    *(_ZONES + name for name in ("type", "temp")),
    *(_COOLERS + name for name in ("type", "cur_state")),
]
STATE_TOOLS = {"vcgencmd": ["vcgencmd", "get_throttled"]}

_OLD_RAILS = "/sys/bus/i2c/drivers/ina3221x/*/iio:device*/"
_RAILS = "/sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/"
POWER_FILES = [
    *(_OLD_RAILS + name for name in ("rail_name_?", "in_power?_input")),
    *(_RAILS + name for name in ("in?_label", "in?_input", "curr?_input")),
]
# The first of these that a board has adds up to its whole draw. The last is the AGX Orin's.
_TOTAL_RAILS = [("VDD_IN",), ("POM_5V_IN",), ("VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0")]


class Conditions(Record):
    """What can change a latency without changing the table's identity. None where a board does not say."""

    temperature_c: float | None = None
    throttled: bool | None = None
    clocks_pinned: bool | None = None


def hardware_name(texts: Texts, machine: str) -> str:
    if board := next((texts[path] for path in _MODEL_FILES if texts.get(path)), None):
        return board
    fields = dict(reversed(re.findall(r"^(.+?)\s*: (.*)$", texts.get("/proc/cpuinfo", ""), re.MULTILINE)))
    name: str = fields.get("model name") or texts.get("sysctl", "").strip() or machine
    # A virtual machine often gives only the brand.
    return (
        f"{name} (family {fields['cpu family']} model {fields['model']})" if "cpu family" in fields else name
    )


def gpu_name(texts: Texts) -> str | None:
    """A card in a PC. A board's GPU is part of the board."""
    if any(texts.get(path) for path in _MODEL_FILES):
        return None
    return texts.get("gpu", "").partition("\n")[0].strip() or None


def l4t_release(texts: Texts) -> str | None:
    found = re.search(r"R(\d+) \(release\), REVISION: ([\d.]+)", texts.get(_RELEASE_FILE, ""))
    return ".".join(found.groups()) if found else None


def power_mode(texts: Texts) -> str | None:
    found = re.search(r"NV Power Mode: *(\S.*)", texts.get("nvpmodel", ""))
    return found[1].strip() if found else None


def _numbers(texts: Texts, pattern: str) -> Iterator[tuple[str, int]]:
    for path, text in texts.items():
        if fnmatchcase(path, pattern) and re.fullmatch(r"-?\d+", text):
            yield path, int(text)


def clock_ranges_mhz(texts: Texts) -> dict[str, tuple[float, float]]:
    ranges = {}
    for folder, per_mhz in ((_CPU_CLOCKS, 1e3), (_GPU_CLOCKS, 1e6)):
        highest = dict(_numbers(texts, folder + "max_freq"))
        for path, lowest in _numbers(texts, folder + "min_freq"):
            name = dirname(path).rpartition("/")[2].replace("policy", "cpu")
            # devfreq also lists the video engines, which take no part in inference.
            in_use = folder == _CPU_CLOCKS or re.search(r"gpu|g[a-z]\d\db", name)
            if in_use and (high := highest.get(path.replace("min_freq", "max_freq"))):
                ranges[name] = (lowest / per_mhz, high / per_mhz)
    return ranges


def conditions(texts: Texts) -> Conditions:
    def type_of(path: str) -> str:
        return texts.get(f"{dirname(path)}/type", "").lower()

    # The power chip's zone reports a constant.
    heat = [milli / 1000 for path, milli in _numbers(texts, _ZONES + "temp") if "pmic" not in type_of(path)]
    limits = [
        state > 0
        for path, state in _numbers(texts, _COOLERS + "cur_state")
        if re.search(
            r"cpufreq|devfreq|balanced|processor", type_of(path)
        )  # those that slow a clock, not fans
    ]
    if flags := re.search(r"throttled=(0x[0-9a-fA-F]+)", texts.get("vcgencmd", "")):
        limits.append(int(flags[1], 16) & 0b1111 > 0)  # the higher bits tell of the past
    clocks = clock_ranges_mhz(texts).values()
    return Conditions(
        temperature_c=max((degrees for degrees in heat if degrees > -100), default=None),
        throttled=any(limits) if limits else None,
        clocks_pinned=all(low == high for low, high in clocks) if clocks else None,
    )


def power_mw(texts: Texts) -> float | None:
    rails: dict[str | None, float] = {}
    for path, milliwatts in _numbers(texts, _OLD_RAILS + "in_power?_input"):
        rails[texts.get(re.sub(r"in_power(\d)_input", r"rail_name_\1", path))] = milliwatts
    millivolts = dict(_numbers(texts, _RAILS + "in?_input"))
    for path, milliamps in _numbers(texts, _RAILS + "curr?_input"):
        stem = re.sub(r"curr(\d)_input", r"in\1", path)
        if f"{stem}_input" in millivolts:
            rails[texts.get(f"{stem}_label")] = milliamps * millivolts[f"{stem}_input"] / 1000
    return next(
        (sum(rails[name] for name in names) for names in _TOTAL_RAILS if set(names) <= set(rails)), None
    )
