import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from edgenas.cli.app import main
from edgenas.errors import UserError
from edgenas.spaces.mobilenet import V3_SMALL
from edgenas.training.pretrained import checkpoint_path

REPOSITORY = Path(__file__).parent.parent
RELEASED = REPOSITORY / "tests" / "released" / "v1"


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.status == 0, self.stderr
        return json.loads(self.stdout)

    @property
    def refusal(self):
        """The one message of a user's mistake."""
        assert self.status == 2, self.stdout + self.stderr
        assert "Traceback" not in self.stderr
        assert not self.stdout
        return self.stderr[self.stderr.index("Error: ") :]


def command(*arguments):
    return [sys.executable, str(REPOSITORY / "cli.py"), *map(str, arguments)]


def edgenas(*arguments, **environment):
    done = subprocess.run(
        command(*arguments),
        env=os.environ | {key: str(value) for key, value in environment.items()},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=240,
    )
    return Outcome(done.returncode, done.stdout, done.stderr)


@pytest.fixture
def refusal(monkeypatch, capsys):
    """The command line in this process, which saves seconds of imports for each mistake."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgenas", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr()).refusal

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """So that the machine is profiled once, and no two long trainings share it."""
    for item in items:
        if "profiled_home" in item.fixturenames or item.get_closest_marker("paced"):
            item.add_marker(pytest.mark.xdist_group("paced"))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGENAS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "home"


@pytest.fixture(scope="session")
def shared_data():
    folder = REPOSITORY.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("needs the public data sets in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def profiled_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("profiled")
    assert edgenas("profile", "--networks", 42, "--minutes", 0.4, EDGENAS_HOME=home).status == 0
    return home


@pytest.fixture
def table_path(profiled_home, home):
    """Gives this test's home a measured table of this machine."""
    shutil.copytree(profiled_home, home, dirs_exist_ok=True)
    (path,) = (home / "latency_tables").glob("*.json")
    return path


@pytest.fixture
def released_run(tmp_path):
    return shutil.copytree(RELEASED / "run", tmp_path / "released")


def require(found, what):
    if not found:
        assert not os.environ.get("CI"), f"CI must have {what}"
        pytest.skip(f"needs {what}")


def require_checkpoint(parent):
    try:
        return checkpoint_path(parent)
    except UserError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def small_parent():
    require_checkpoint(V3_SMALL)
    return V3_SMALL


def draw_shapes(folder, count, seed=0, labels=("cross", "disc", "square")):
    """Outlines in random colours and places, so that only the shape tells the class."""
    random = np.random.default_rng(seed)
    for shape, label in enumerate(labels):
        (folder / label).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            image = Image.fromarray(random.integers(0, 60, (64, 80, 3), np.uint8))
            pen = ImageDraw.Draw(image)
            left, top, side = random.integers([12, 4, 30], [28, 18, 42]).tolist()
            box, colour = (left, top, left + side, top + side), tuple(random.integers(130, 256, 3).tolist())
            if shape == 0:
                pen.line(box, colour, 4)
                pen.line((box[0], box[3], box[2], box[1]), colour, 4)
            else:
                (pen.ellipse if shape == 1 else pen.rectangle)(box, outline=colour, width=4)
            image.save(folder / label / f"{seed}-{index}.png")
    return folder


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    draw_shapes(folder / "train", 70)
    draw_shapes(folder / "val", 30, seed=1)
    return folder


def write_tree(root, files):
    for name, text in files.items():
        path = root / name.lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(text))
    return root
