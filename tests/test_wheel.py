import os
import subprocess
import sys
from pathlib import Path
from zipfile import ZipFile

from conftest import REPOSITORY
from hatchling.builders.wheel import WheelBuilder


def test_the_wheel_searches_and_reports_away_from_the_checkout(tmp_path):
    (wheel,) = WheelBuilder(str(REPOSITORY)).build(directory=str(tmp_path), versions=["standard"])
    ZipFile(wheel).extractall("site")
    assert {path.name for path in Path("site").glob("*.dist-info/licenses/*")} == {"LICENSE", "NOTICE"}
    code = "import edgenas.cli.app as app; print(app.__file__); app.main()"
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "search", "--device", "jetson", "--evaluations", "16"],
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        text=True,
    )
    assert printed.startswith(str(tmp_path / "site"))
    assert "Jetson Nano" in Path("runs/jetson/report.html").read_text()
