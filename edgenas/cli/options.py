"""Options that several commands share."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from edgenas.messages import printable

Device = Annotated[str | None, Option(help="A name from `edgenas devices`, or a TOML file.")]
Host = Annotated[str | None, Option(metavar="USER@BOARD", help="Measure over ssh.")]
Python = Annotated[str | None, Option(metavar="PATH", help="The interpreter that measures.")]
Provider = Annotated[str | None, Option(help="cpu, cuda or tensorrt.")]
Precision = Annotated[str | None, Option(help="fp32, fp16 or int8; a search also takes any.")]
Threads = Annotated[int | None, Option(help="CPU threads for one inference.")]
Table = Annotated[Path | None, Option(metavar="FILE", help="Use this table.")]

MaxLatency = Annotated[str | None, Option(help="Such as 2ms or 30fps.")]
MaxMemory = Annotated[str | None, Option(help="Such as 20MB.")]
MinAccuracy = Annotated[str | None, Option(help="Such as 90.")]

Data = Annotated[
    str | None, Option(metavar="DIR|digits", help="A folder of class folders, or of train/ and val/.")
]
Weights = Annotated[
    Path | None, Option(metavar="DIR", help="Read the parents from here, not from Hugging Face.")
]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A folder that `edgenas search` wrote.")]
Picks = Annotated[
    list[str] | None, Option("--pick", metavar="ID ...", help="Models to take. Default: the whole front.")
]
MorePicks = Annotated[
    list[str] | None, typer.Argument(hidden=True, metavar="")
]  # so that `--pick m1 m2` works
Minutes = Annotated[float, Option(help="The whole run's time, counted across resumes.")]
RunOut = Annotated[
    Path | None,
    Option(metavar="RUN", help="A new folder, or one where this command stopped. Default: runs/DEVICE."),
]
Objectives = Annotated[list[str] | None, Option(help="Also keep `size` or `macs` low. It can be repeated.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS|local", help="Score and train on a Ray cluster.")]
Seed = Annotated[int, Option(help="Seeds the random choices; it never moves an image between splits.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]


def show(as_json: bool, result: object, text: str, next_step: str | None = None) -> None:
    print(json.dumps(result, indent=1) if as_json else printable(text))
    if next_step:
        typer.echo(printable(f"\nNext: {next_step}"), err=as_json)
