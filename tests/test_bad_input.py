import subprocess
import sys
from pathlib import Path

import pytest
from conftest import draw_shapes, edgenas, write_tree

from edgenas.errors import UserError
from edgenas.hardware.device import load_device

JETSON = ["search", "--device", "jetson"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["search", "--device", "jetsen"], "Did you mean 'jetson'"),
        ([*JETSON, "--data", "digits", "--space", "mobilnet"], "Did you mean 'mobilenet'"),
        ([*JETSON, "--data", "digits", "--max-latency", "1us"], "The fastest possible takes"),
        (["search", "--data", "digits", "--max-latency", "1us"], "The fastest possible takes"),
        ([*JETSON, "--max-memory", "1kB"], "the smallest needs"),
        ([*JETSON, "--min-accuracy", "99"], "the best reaches 7"),
        ([*JETSON, "--data", "nowhere"], "does not exist"),
        ([*JETSON, "--data", "."], "no images"),
        ([*JETSON, "--minutes", "0"], "--minutes"),
        ([*JETSON, "--precision", "fp8"], "'fp16' or 'int8'"),
        ([*JETSON, "--data", "digits", "--weights", "."], "mobilenetv3_large_100.ra_in1k.safetensors"),
        (["search", "--device", "raspberry-pi-5"], "edgenas profile --device raspberry-pi-5 --host"),
        (["profile", "--device", "jetson"], "--host USER@BOARD"),
        ([*JETSON, "--data", "digits", "--space", "anynet", "--method", "darts"], "Use train or supernet"),
        (["grow", "--data", "digits", "--precision", "int8"], "int8 is only for"),
        (["export", "nowhere"], "front.json"),
        (["validate", "nothing.onnx"], "nothing.onnx"),
    ],
)
def test_mistake_is_named_and_writes_nothing(arguments, named, refusal):
    assert named in refusal(*arguments)
    assert not list(Path().iterdir())


def test_one_class(tmp_path):
    assert (
        "only one class, 'cat'"
        in edgenas(*JETSON, "--data", draw_shapes(tmp_path, 4, labels=["cat"])).refusal
    )


def test_parents_that_cannot_be_downloaded(tmp_path):
    assert "--weights DIR" in edgenas(*JETSON, "--data", "digits", HF_HOME=tmp_path, HF_HUB_OFFLINE=1).refusal


def test_existing_run_is_kept(tmp_path):
    write_tree(tmp_path, {"run/front.json": "precious"})
    assert "never overwritten" in edgenas(*JETSON, "--out", "run").refusal
    assert Path("run/front.json").read_text() == "precious"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("threads = 0", "threads"),
        ("thread = 2", "thread"),
        ('provider = "npu"', "cuda"),
        ("threads 2", "line 1"),
        ("", "empty"),
    ],
)
def test_malformed_device_file(tmp_path, text, named):
    with pytest.raises(UserError, match=named):
        load_device(write_tree(tmp_path, {"mine.toml": text}) / "mine.toml")


def test_users_device_comes_first_however_it_was_saved(home):
    (home / "devices").mkdir(parents=True)
    (home / "devices" / "cpu.toml").write_bytes(b"\xef\xbb\xbf# mine\r\nthreads = 3\r\n")
    assert load_device("cpu").threads == 3


def test_a_result_reaches_an_ascii_terminal(home):
    write_tree(home, {"devices/mine.toml": 'description = "café"'})
    assert r"caf\xe9" in edgenas("devices", PYTHONIOENCODING="ascii").stdout


@pytest.mark.parametrize(
    ("words", "offered"), [("edgenas rep", "report"), ("edgenas search --max-l", "--max-latency")]
)
def test_the_shell_completes_commands_and_options(words, offered):
    asked = edgenas(_EDGENAS_COMPLETE="complete_bash", COMP_WORDS=words, COMP_CWORD=words.count(" "))
    assert asked.stdout.split() == [offered]


def test_help_imports_nothing_heavy():
    code = "import sys, edgenas.cli.app; print(*{'numpy', 'torch', 'onnx', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
