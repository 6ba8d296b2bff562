"""The `edgenas` command. Each command imports what it needs itself, so that `--help` is instant."""

import sys
from io import TextIOWrapper

import typer

from edgenas.cli import bench, cache, devices, models, shaping
from edgenas.errors import UserError
from edgenas.messages import say

app = typer.Typer(
    help="Find the fastest trained ONNX model for each level of accuracy, on your device and your images.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    devices.devices,
    devices.spaces,
    devices.doctor,
    devices.profile,
    models.search,
    shaping.grow,
    shaping.design,
    models.train,
    models.export,
    models.report,
    models.validate,
    models.estimate,
    bench.bench,
    cache.cache,
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a result must not be lost to an ASCII terminal
    try:
        app(prog_name="edgenas")
    except UserError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename or 'The system'}: {error.strerror or error}.")


def _fail(message: str) -> None:
    say(f"Error: {message}")
    sys.exit(2)
