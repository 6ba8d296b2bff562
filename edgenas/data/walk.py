"""Lists the images under a folder, past its clutter and through its links."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from edgenas.data.decode import FORMAT_OF_SUFFIX
from edgenas.errors import UserError

MOST_FILES = 1_000_000
# What macOS, Windows, Linux and Synology leave behind.
_CLUTTER = {
    *("__macosx", "icon\r", "thumbs.db", "desktop.ini", "$recycle.bin", "system volume information"),
    *("lost+found", "@eadir"),
}


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()  # noqa: PTH122 (a Path for each of a million files is slow)


def is_image_name(name: str) -> bool:
    return _suffix(name) in FORMAT_OF_SUFFIX and not is_clutter(name)


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(each.path) for each in entries if _is_folder(each) and not is_clutter(each.name))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    # An entry's own test raises for a link to itself.
    return Path(entry.path).is_dir() if entry.is_symlink() else entry.is_dir()


@dataclass
class Walk:
    """Counts everything that it meets, so that a whole disk given by mistake is refused within seconds."""

    root: Path
    files: int = 0
    other_suffixes: set[str] = field(default_factory=set)

    def images_under(self, top: Path) -> list[str]:
        # A link back up would take in every other class.
        above = top.parent.resolve()
        visited = {above, *above.parents}
        waiting, images = [top], []
        while waiting:
            folder = waiting.pop()
            if (real := folder.resolve()) in visited:
                continue
            visited.add(real)
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._count()
                    if is_clutter(entry.name):
                        continue
                    if _is_folder(entry):
                        waiting.append(Path(entry.path))
                    elif (suffix := _suffix(entry.name)) in FORMAT_OF_SUFFIX:
                        images.append(entry.path)
                    else:
                        self.other_suffixes.add(suffix or "those with no extension")
        return sorted(images)

    def _count(self) -> None:
        self.files += 1
        if self.files > MOST_FILES:
            raise UserError(
                f"{self.root} is over the limit of {MOST_FILES:,} files. Give --data a folder with fewer."
            )
