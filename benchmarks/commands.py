"""Times the quick commands, beside the time that Python takes to import onnxruntime.

python -m benchmarks.commands RUN        (a finished search on `cpu`)
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import typer

from edgenas.report.grid import grid


def best_seconds(*arguments: object) -> float:
    times = []
    for _ in range(3):
        with TemporaryDirectory() as folder:
            start = perf_counter()
            subprocess.run(
                [sys.executable, *map(str, arguments)], cwd=folder, check=True, capture_output=True
            )
            times.append(perf_counter() - start)
    return min(times)


def main(run: Path) -> None:
    run, cli = run.resolve(), Path(__file__).parent.parent / "cli.py"
    baseline_s = best_seconds("-c", "import onnxruntime")
    seconds = {
        "import onnxruntime": baseline_s,
        "--help": best_seconds(cli, "--help"),
        "devices": best_seconds(cli, "devices"),
        "export": best_seconds(cli, "export", run),
        "estimate": best_seconds(
            cli, "estimate", max(run.glob("models/*.onnx"), key=lambda path: path.stat().st_size)
        ),
        "search --device jetson": best_seconds(cli, "search", "--device", "jetson"),
    }
    print(
        grid(
            ["command", "seconds", "ratio"],
            ([name, f"{each:.2f}", f"{each / baseline_s:.1f}"] for name, each in seconds.items()),
        )
    )


if __name__ == "__main__":
    typer.run(main)
