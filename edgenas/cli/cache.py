"""`edgenas cache`."""

from typing import Annotated

from typer import Option

from edgenas.cli import options
from edgenas.cli.options import show


def cache(
    clear: Annotated[bool, Option("--clear", help="Empty it. Tables and runs stay.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the decoded images and trained networks that are kept for later searches."""
    from edgenas.cache import KINDS, entries, limit_bytes, shrink_to
    from edgenas.files import user_folder
    from edgenas.report.grid import grid
    from edgenas.units import megabytes

    if clear:
        shrink_to(-1)
    sizes = {kind: sum(status.st_size for status in entries(kind).values()) for kind in KINDS}
    folder = user_folder("cache")
    show(
        as_json,
        {"path": str(folder), "limit_bytes": limit_bytes(), "bytes": sizes},
        grid([str(folder), "size"], [(kind, megabytes(size)) for kind, size in sizes.items()])
        + f"\nThe limit is {megabytes(limit_bytes())}. EDGENAS_CACHE_LIMIT changes it.",
    )
