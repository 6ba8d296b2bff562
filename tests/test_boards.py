"""A board is played by a real sshd on loopback and, after `make board-python`, a real Python 3.6."""

import ast
import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from conftest import REPOSITORY, command, edgenas, require, write_tree
from test_sensors import NANO

from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.graph.write import network_to_onnx
from edgenas.hardware import agent
from edgenas.hardware.link import Link, ModelFailed
from edgenas.hardware.profiler import sample_networks
from edgenas.runs.budgets import Budgets
from edgenas.runs.folder import StoredNetwork
from edgenas.runs.record import Outline
from edgenas.runs.results import from_table, with_timings
from edgenas.runs.target import DeviceChoice, open_target

OLD_PYTHON = REPOSITORY / ".venv" / "board" / "bin" / "python"
SSH, SSHD = shutil.which("ssh"), shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def script(path, body):
    write_tree(path.parent, {path.name: f"#!/bin/sh\n{body}\n"})
    path.chmod(0o755)
    return path


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def ssh_folder(tmp_path_factory):
    require(SSH and SSHD, "OpenSSH's client and server")
    folder, port = tmp_path_factory.mktemp("ssh"), free_port()
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    write_tree(
        folder,
        {
            "sshd_config": f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n",
            "known_hosts": f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}",
            "config": f"Host off\nPort {free_port()}\nHost stranger\nUserKnownHostsFile {folder}/nothing\n"
            f"Host *\nHostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
            f"IdentitiesOnly yes\nUserKnownHostsFile {folder}/known_hosts\n",
        },
    )
    # ssh finds the user's own config by the password file, not by $HOME.
    script(folder / "bin" / "ssh", f'echo $$ > {folder}/pid; exec {SSH} -F {folder}/config "$@"')
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)
    with subprocess.Popen([SSHD, "-D", "-e", "-f", folder / "sshd_config"], stderr=subprocess.PIPE) as server:
        assert any(b"listening" in line for line in server.stderr)
        yield folder
        server.terminate()


@pytest.fixture
def ssh(ssh_folder, monkeypatch):
    monkeypatch.setenv("PATH", f"{ssh_folder / 'bin'}:{os.environ['PATH']}")
    return ssh_folder


@pytest.fixture
def nano(ssh, tmp_path):
    """The options that reach it. Its login is chatty, and its Python's path needs quoting."""
    require(OLD_PYTHON.exists(), "Python 3.6 (`make board-python`)")
    write_tree(tmp_path / "board", NANO)
    (tmp_path / "scratch").mkdir()
    setup = f"export EDGENAS_BOARD_ROOT={tmp_path}/board TMPDIR={tmp_path}/scratch HOME={tmp_path}/scratch"
    python = script(tmp_path / "it's python", f'printf Welcome; {setup}; cd; exec {OLD_PYTHON} "$@"')
    return ["--device", "jetson", "--provider", "cpu", "--host", "board", "--python", python]


def test_agent_is_python_3_6_syntax():
    ast.parse(Path(agent.__file__).read_text(), feature_version=(3, 6))


@pytest.mark.parametrize("stop", ["link", "ctrl-c"])
def test_stopped_profile_loses_nothing_and_leaves_nothing(stop, nano, ssh, home, tmp_path):
    arguments = ["profile", *nano, "--networks", 26, "--minutes", 0.2, "--json"]

    def saved():
        return {
            key: each
            for path in home.glob("cache/profiles/*.json")
            for key, each in json.loads(path.read_text())["readings"].items()
        }

    with subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True, process_group=0) as first:
        wait_for(saved)
        if stop == "link":
            os.kill(int((ssh / "pid").read_text()), signal.SIGKILL)
        else:
            os.killpg(first.pid, signal.SIGINT)
        log = first.stderr.read()
    assert first.returncode == (2 if stop == "link" else 130)
    assert "Traceback" not in log
    assert ("Lost the link" in log) == (stop == "link")
    wait_for(lambda: not list((tmp_path / "scratch").iterdir()))
    count = len(saved())
    second = edgenas(*arguments)
    assert f"{count} timings are already saved" in second.stderr
    assert second.json["identity"]["hardware"] == "NVIDIA Jetson Nano Developer Kit"
    assert second.json["conditions"]["temperature_c"] == 41.5
    assert not saved()
    assert not list((tmp_path / "scratch").iterdir())


def test_profile_search_and_validate_on_a_board(nano, tmp_path):
    assert edgenas("doctor", *nano, "--json").json["machine"]["python"].startswith("3.6")
    table = edgenas("profile", *nano, "--networks", 14, "--no-blocks", "--minutes", 0.1, "--json").json
    assert table["device"] == "jetson-nano"

    away = edgenas("search", "--device", "jetson", "--evaluations", 64, "--json").json
    assert away["identity"] == table["identity"]
    assert {model["latency_source"] for model in away["front"]} == {"table"}

    run = edgenas("search", *nano, "--evaluations", 1, "--minutes", 0.2, "--out", "run", "--json").json
    assert {model["latency_source"] for model in run["front"]} == {"measured"}
    write_tree(tmp_path / "board", {"/sys/class/thermal/thermal_zone0/temp": 70000})
    edgenas("export", "run")
    validation = edgenas("validate", "run/models/m1.onnx", *nano[4:], "--json").json
    assert validation["models"][0]["energy_mj"] > 0
    assert validation["warnings"] == [
        "Conditions differ from the table's: the temperature is 70 °C, not 42 °C."
    ]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (["--host", "off"], "Cannot reach off"),
        (["--host", "stranger"], "host key is unknown"),
        (["--host=-oProxyCommand=touch pwned"], "not a host"),
        (["--host", "board", "--python", "/no/python"], "--python"),
        (["--host", "board", "--python", sys.executable, "--device", "jetson"], "not a jetson"),
    ],
)
def test_bad_host_gives_one_message(ssh, options, named):
    assert named in edgenas("profile", *options).refusal
    assert not Path("pwned").exists()


def test_board_without_onnxruntime(ssh, tmp_path):
    bare = script(tmp_path / "bare", f'exec {sys.executable} -S "$@"')
    assert "pip install onnxruntime" in edgenas("doctor", "--host", "board", "--python", bare).refusal


def test_board_that_cannot_store_a_model(ssh, tmp_path):
    cramped = script(tmp_path / "cramped", f'ulimit -f 64; exec {sys.executable} "$@"')
    assert "Free some space" in edgenas("profile", "--host", "board", "--python", cramped).refusal


@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_missing_provider_is_an_error(provider, home):
    assert "has only" in edgenas("profile", "--provider", provider).refusal
    assert not list(home.glob("latency_tables/*"))
    checkup = edgenas("doctor", "--provider", provider)
    assert checkup.status == 1
    assert "onnxruntime-gpu" in checkup.stdout


def test_silent_fallback_is_an_error():
    """The Azure provider starts like a GPU's, and then leaves every node to the CPU."""
    settings = {"provider": "AzureExecutionProvider", "precision": "fp32", "threads": 1}
    with Link() as link:
        if settings["provider"] not in link.ask("describe")["providers"]:
            pytest.skip("this onnxruntime has no second provider")
        with pytest.raises(ModelFailed, match="ran on CPUExecutionProvider"):
            link.ask("load", network_to_onnx(next(sample_networks())), settings=settings)


def test_engine_caches_cannot_collide():
    helper, networks = agent.Agent(""), sample_networks()
    first, second = network_to_onnx(next(networks)), network_to_onnx(next(networks))
    folders = set()
    for model, precision in ((first, "fp32"), (first, "fp16"), (second, "fp32")):
        settings = {"provider": "CPUExecutionProvider", "precision": precision, "threads": 1}
        path = helper.models[helper.load(settings, model)["name"]].path
        options = agent.provider_options(path, settings | {"provider": "TensorrtExecutionProvider"}, (1, 11))
        assert options["trt_fp16_enable"] is (precision == "fp16")
        assert "trt_timing_cache_enable" not in options  # 1.11 would throw, and fall back
        folders.add(options["trt_engine_cache_path"])
    shutil.rmtree(helper.folder)
    assert len(folders) == 3


def test_missing_interpreter_is_named():
    with pytest.raises(UserError, match="/no/python"):
        Link(python="/no/python")


def test_a_lost_link_costs_the_timings_but_not_the_models(table_path):
    network = StoredNetwork(next(sample_networks()), {})
    with open_target(DeviceChoice()) as target:
        result = from_table(
            network, Outline(parent="any", input_px=1, blocks=[], genes=None), target.lookup(), "fp32"
        )
        target.bench.link.close()
        (kept,) = with_timings([result], target.bench, Clock(1), Budgets())
    assert kept.model.latency_source == "table"
