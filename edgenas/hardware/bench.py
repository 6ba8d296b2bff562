"""Measures models on one device, with one set of settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from time import sleep

import numpy as np
from numpy.typing import NDArray

from edgenas.errors import UserError
from edgenas.graph.write import Precision
from edgenas.hardware import sensors
from edgenas.hardware.device import RUNTIME_PROVIDERS, Settings
from edgenas.hardware.link import Link
from edgenas.hardware.sensors import Conditions
from edgenas.hardware.table import Identity
from edgenas.messages import say

# Other work on a machine only ever adds time, so a low quantile repeats best.
_LATENCY_QUANTILE = 0.12
COOLING_SECONDS = (5, 15, 40, 60)
_FEWEST_ROUNDS = 3
_ENERGY_SECONDS = 3


@dataclass(frozen=True)
class Machine:
    hardware: str
    gpu: str | None
    l4t: str | None
    power_mode: str | None
    python: str
    cores: int
    memory_bytes: int
    runtime_version: str
    providers: list[str]


def describe(link: Link) -> Machine:
    facts = link.ask("describe")
    texts = link.ask("read", patterns=sensors.IDENTITY_FILES, tools=sensors.IDENTITY_TOOLS)["texts"]
    hardware = sensors.hardware_name(texts, facts.pop("machine"))
    return Machine(
        hardware, sensors.gpu_name(texts), sensors.l4t_release(texts), sensors.power_mode(texts), **facts
    )


def read_state(link: Link) -> sensors.Texts:
    texts: sensors.Texts = link.ask("read", patterns=sensors.STATE_FILES, tools=sensors.STATE_TOOLS)["texts"]
    return texts


class Bench:
    """Models are loaded, and so built and warmed up, before anything is timed."""

    def __init__(self, link: Link, machine: Machine, settings: Settings) -> None:
        self.link = link
        self.machine = machine
        self.settings = settings
        card = f" with {machine.gpu}" if machine.gpu and settings.provider != "cpu" else ""
        self.identity = Identity(
            hardware=machine.hardware + card,
            runtime_version=machine.runtime_version,
            power_mode=machine.power_mode,
            **settings.model_dump(),
        )
        self._options = settings.model_dump() | {"provider": RUNTIME_PROVIDERS[settings.provider]}

    def at(self, precision: Precision) -> Bench:
        """Models loaded through either can be timed together."""
        return Bench(self.link, self.machine, self.settings.model_copy(update={"precision": precision}))

    def load(self, model: bytes) -> str:
        return str(self.link.ask("load", model, settings=self._options)["name"])

    def unload(self, keep: Sequence[str] = ()) -> None:
        self.link.ask("unload", keep=keep)

    def conditions(self) -> Conditions:
        return sensors.conditions(read_state(self.link))

    def latencies_ms(self, names: Sequence[str], seconds: float) -> tuple[list[float], Conditions]:
        """Whatever was timed while the device throttled is timed again, once it has cooled."""
        for pause_s in (*COOLING_SECONDS, None):
            if not (conditions := self.conditions()).throttled:
                reply = self.link.ask("time", names=names, seconds=seconds, rounds=_FEWEST_ROUNDS)
                if not (conditions := self.conditions()).throttled:
                    return [
                        float(np.quantile(each, _LATENCY_QUANTILE)) for each in reply["samples_ms"]
                    ], conditions
            if pause_s is not None:
                say(f"{self.identity.hardware} is throttling. Timing again in {pause_s} s.")
                sleep(pause_s)
        raise UserError(
            f"{self.identity.hardware} keeps throttling, so its timings would be wrong. "
            "Cool it, check its power supply or choose a lower power mode, then run the same command."
        )

    def memory_bytes(self, name: str) -> int:
        return int(self.link.ask("memory", name=name, settings=self._options)["memory_bytes"])

    def classify(self, name: str, inputs: NDArray[np.float32]) -> list[int]:
        return list(self.link.ask("infer", inputs.astype("<f4").tobytes(), name=name)["classes"])

    def energy_mj(self, name: str) -> float | None:
        """The whole board's draw for one inference, where its power rails can be read."""
        if sensors.power_mw(self.link.ask("read", patterns=sensors.POWER_FILES, tools={})["texts"]) is None:
            return None
        reply = self.link.ask("watch", name=name, patterns=sensors.POWER_FILES, seconds=_ENERGY_SECONDS)
        # The rails' own averaging lags, so the first readings still hold the idle draw.
        settled = reply["readings"][len(reply["readings"]) // 4 :]
        powers_mw = [power for texts in settled if (power := sensors.power_mw(texts)) is not None]
        return fmean(powers_mw) * reply["mean_ms"] / 1000 if powers_mw else None
