"""A real Ray cluster of two nodes, on the loopback address."""

import subprocess
import sys
from pathlib import Path

from conftest import REPOSITORY

# In a process of its own, since Ray reads its settings as it is imported.
SCRIPT = """
import socket, time
from pathlib import Path
from threading import Thread

import pytest

import edgenas
from benchmarks.cluster import loopback_cluster
from edgenas.clock import Clock
from edgenas.runs.checkpoints import Checkpoints
from edgenas.runs.session import open_cluster

with loopback_cluster(2) as cluster:
    with socket.socket() as closed, pytest.raises(edgenas.UserError, match="Cannot join.*refused"):
        closed.bind(("127.0.0.1", 0))
        open_cluster(f"127.0.0.1:{closed.getsockname()[1]}").__enter__()

    def lose_a_node():
        while not Checkpoints(Path("out/unfinished"), Clock(1)).has("scores of comparing spaces 3"):
            time.sleep(0.05)
        cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)
        Path("lost").touch()

    Thread(target=lose_a_node, daemon=True).start()
    Path("small.toml").write_text('space = "phases"\\ninput_px = 8\\nwidth = [16, 32]')
    request = edgenas.Request("digits", minutes=2, evaluations=6, out=Path("out"), cluster=cluster.address)
    study = edgenas.Study(["small.toml"], max_macs=1e6, shrink=4)
    design, _ = edgenas.design(edgenas.DeviceChoice("jetson"), request, study)
    print(len(design.spaces[0].costs), len(design.trial.narrowed.costs), min(design.spaces[0].errors_pct) < 50)
"""


def test_a_design_is_sampled_on_two_nodes_and_survives_losing_one(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True, timeout=200)
    assert done.stdout.split() == ["6", "6", "True"], done.stderr
    assert Path("lost").exists()
    assert "Working on 2 cores of the cluster" in done.stderr
