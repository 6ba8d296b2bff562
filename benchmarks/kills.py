"""Kills a chain of commands at random moments, gives each again until it ends, and counts what was lost.

    python -m benchmarks.kills DATA OUT [--kills 20]

Work is lost from the last file that a command stored to the kill.
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import typer

from edgenas.clock import Clock
from edgenas.runs.checkpoints import Checkpoints

_COMMAND = [sys.executable, "-c", "from edgenas.cli.app import main; main()"]


def last_stored_s(folder: Path) -> float:
    """Of any file but the clock's own."""
    times = Checkpoints(folder, Clock(1)).path_of("times").name
    files = (each for each in folder.rglob("*") if each.is_file() and each.name != times)
    return max((each.stat().st_mtime for each in files if each.suffix != ".partial"), default=0)


def main(data: Path, out: Path, kills: int = 20, minutes: float = 6, seed: int = 0) -> None:
    chance, run = random.Random(seed), str(out / "run")
    # Each command, its share of the kills, and how long it may live.
    chain = [
        (["profile", "--minutes", "1"], 0.15, (3, 18)),
        (["search", "--data", str(data), "--minutes", str(minutes), "--out", run], 0.55, (8, 9 * minutes)),
        (["train", run, "--data", str(data), "--pick", "m1", "m2", "--minutes", "1.2"], 0.15, (8, 25)),
        (["export", run], 0.15, (0.6, 1.1)),
    ]
    environment = os.environ | {"EDGENAS_HOME": str(out / "home")}
    for words, share, life_s in chain:
        losses_s: list[float] = []
        while True:
            started = time.time()
            process = subprocess.Popen(
                [*_COMMAND, *words],
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                text=True,
            )
            try:
                _, said = process.communicate(
                    timeout=chance.uniform(*life_s) if len(losses_s) < round(share * kills) else None
                )
                break
            except subprocess.TimeoutExpired:
                process.send_signal(signal.SIGKILL)
                losses_s.append(time.time() - max(last_stored_s(out), started))
                process.communicate()
        ending = "finished" if process.returncode == 0 else f"FAILED: {said[-2000:]}"
        print(
            f"{words[0]}: {len(losses_s)} kills, at most {max(losses_s, default=0):.0f} s lost, {ending}",
            flush=True,
        )
    record = json.loads(Path(run, "front.json").read_text())
    best_pct = max(model["accuracy_pct"] for model in record["front"])
    print(
        f"The search counted {record['seconds']:.0f} s of {60 * minutes:.0f}; its best model has {best_pct:.1f}%."
    )


if __name__ == "__main__":
    typer.run(main)
