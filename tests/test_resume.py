"""A run survives Ctrl-C, kill -9 and a full disk, and belongs to one command and one process."""

import json
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from conftest import command, edgenas

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.claim import claim_folder


def claim(out, **options):
    return claim_folder(out, Path("runs", "cpu"), options, "front.json", Clock(60))


def stop_with_work(out, **options):
    with pytest.raises(KeyboardInterrupt), claim(out, **options) as claimed:
        claimed.checkpoints.once("answer", int, lambda: 42)
        raise KeyboardInterrupt
    return claimed.path


def test_the_same_command_finds_its_own_folder_and_its_work():
    assert [stop_with_work(None, seed=seed).name for seed in (1, 2, 1)] == ["cpu", "cpu-2", "cpu"]
    with claim(None, seed=2) as claimed:
        assert claimed.checkpoints.once("answer", int, lambda: 0) == 42
        with claim(None, seed=2) as second:
            assert second.path.name == "cpu-3"
        (claimed.path / "front.json").write_text("{}")
    assert not Path("runs/cpu-2/unfinished").exists()


def test_a_run_that_was_stopped_while_its_report_was_written_is_not_searched_again():
    (stop_with_work(None) / "front.json").write_text("{}")
    with claim(None) as claimed:
        assert (claimed.path.name, claimed.is_finished) == ("cpu", True)


def test_another_command_or_process_is_refused():
    stop_with_work(Path("run"), **{"--seed": 1, "images": "a"})
    with pytest.raises(
        UserError, match="--seed was 1 and is now 2; the images differ; --minutes was left out"
    ):
        stop_with_work(Path("run"), **{"--seed": 2, "images": "b", "--minutes": 3})
    with claim(Path("other")), pytest.raises(UserError, match="Another edgenas is working in other"):
        stop_with_work(Path("other"))


def test_time_counts_across_resumes_and_a_stage_keeps_what_it_had_left():
    first = Checkpoints(Path("work"), Clock(100, spent_s=10))
    with first.counting_time():
        first.stage("tuning", Clock(30))
        first.clock = Clock(100, spent_s=25)
        first.once("some work", int, lambda: 1)
        first.clock = Clock(100, spent_s=28)
    second = Checkpoints(Path("work"), Clock(100, spent_s=5))
    assert second.clock.left_s == pytest.approx(67, abs=2)
    assert second.stage("tuning", Clock(50)).left_s == pytest.approx(15, abs=2)


def test_a_damaged_checkpoint_is_made_again():
    Checkpoints(Path("work"), Clock(1)).once("answer", int, lambda: 1)
    (file,) = Path("work").iterdir()
    file.write_bytes(file.read_bytes()[:-5])
    assert Checkpoints(Path("work"), Clock(1)).once("answer", int, lambda: 2) == 2


def stop_when(arguments, ready, how):
    with subprocess.Popen(
        command(*arguments), stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:
        while not ready():
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.send_signal(how)
        return process.stderr.read()


def test_a_search_goes_on_after_a_full_disk_ctrl_c_and_a_kill(refusal):
    Path("small.toml").write_text('space = "phases"\ninput_px = 8\nwidth = 16')
    search = ["search", "--device", "jetson", "--data", "digits", "--space", "small.toml", "--out", "run"]
    search += ["--minutes", 0.6, "--evaluations", 12]
    checkpoints = Checkpoints(Path("run/unfinished"), Clock(1))

    assert "same command again" in stop_when(
        search, lambda: checkpoints.has("scores of the search 2"), signal.SIGINT
    )
    assert "run that command again" in refusal("export", "run")
    stored = {path: path.stat().st_mtime_ns for path in [checkpoints.path_of("scores of the search 0")]}
    stop_when(search, lambda: checkpoints.has("scores of the search 6"), signal.SIGKILL)
    assert "--seed was 0 and is now 1" in refusal(*search, "--seed", 1)
    full = subprocess.run(
        command(*search),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000)),
    )
    assert (full.returncode, "Cannot write" in full.stderr, "Traceback" in full.stderr) == (2, True, False)
    assert {path: path.stat().st_mtime_ns for path in stored} == stored

    finished = edgenas(*search, "--json")
    assert "Continuing run" in finished.stderr
    assert finished.json["evaluations"] in range(8, 13)
    assert finished.json["front"] == json.loads(Path("run/front.json").read_text())["front"]
    assert not Path("run/unfinished").exists()
    assert edgenas(*search, "--json").json["id"] == finished.json["id"]
