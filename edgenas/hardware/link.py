"""A conversation with the agent, on this machine or over OpenSSH."""

import json
import shlex
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from edgenas.errors import UserError
from edgenas.hardware import agent

_SSH_FAILED = 255
_SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=15", "Compression=yes")
RUNTIME_ADVICE = (
    "On a Jetson, install NVIDIA's onnxruntime-gpu wheel for its JetPack (see the Jetson Zoo); on a PC, "
    "`pip install 'onnxruntime-gpu[cuda,cudnn]'` for a GPU or "
    "`pip install onnxruntime` for the CPU, as on a 64-bit Pi. "
    "If it is in another environment, name that one with --python."
)


class ModelFailed(UserError):
    """The device is well, but it cannot run this model."""


class AgentCrashed(UserError):
    """The link held, but the process at its end died."""


def ssh_command(host: str, python: str) -> list[str]:
    if not host or host.startswith("-") or any(each.isspace() or each in "`$;&|<>'\"(){}" for each in host):
        raise UserError(f"'{host}' is not a host. Use USER@BOARD, or a Host from ~/.ssh/config.")
    # Quoting stops `~` from expanding, but a remote command starts in the home folder anyway.
    python = python.replace("~/", "./", 1) if python.startswith("~/") else python
    options = [word for option in _SSH_OPTIONS for word in ("-o", option)]
    return ["ssh", "-T", *options, "--", host, shlex.join([python, "-B", "-c", agent.BOOTSTRAP])]


class Link:
    def __init__(self, host: str | None = None, python: str | None = None) -> None:
        self.host = host
        self.place = host or "this machine"
        self.python = python or (sys.executable if host is None else "python3")
        local = [self.python, "-B", "-c", agent.BOOTSTRAP]
        command = local if host is None else ssh_command(host, self.python)
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the link)
        try:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log
            )
        except OSError as error:
            self._log.close()
            remedy = "Install the OpenSSH client." if host else "Give --python the path of a Python 3."
            raise UserError(f"Cannot run {command[0]}: {error.strerror}. {remedy}") from error
        assert self._process.stdin and self._process.stdout
        self._requests, self._replies = self._process.stdin, self._process.stdout
        self._greeted = False
        self._send(Path(agent.__file__).read_text("utf-8"))
        # A login script may print anything first.
        if agent.GREETING not in self._replies:
            raise self._ending()
        self._greeted = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._stop()
        self._log.close()

    def ask(self, action: str, payload: bytes | None = None, **arguments: object) -> dict[str, Any]:
        if self._replies.closed:
            raise UserError(f"The link to {self.place} is closed.")
        size = {} if payload is None else {"bytes": len(payload)}
        self._send({"action": action} | arguments | size, payload or b"")
        line = self._replies.readline()
        if not line.endswith(b"\n"):
            raise self._ending()
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise self._refusal(reply["error"], reply["detail"].strip())
        return reply

    def _send(self, message: object, payload: bytes = b"") -> None:
        with suppress(OSError):  # the missing reply will tell why
            self._requests.write(json.dumps(message).encode() + b"\n")
            self._requests.write(payload)
            self._requests.flush()

    def _stop(self) -> int:
        """The agent cleans up and leaves when its input ends."""
        with suppress(OSError):
            self._requests.close()
        try:
            self._process.wait(5)
        except subprocess.TimeoutExpired:
            self._process.terminate()
        self._replies.close()
        return self._process.wait()

    def _refusal(self, kind: str, detail: str) -> UserError:
        match kind:
            case "runtime":
                return UserError(
                    f"{self.python} on {self.place} cannot run models: {detail}. {RUNTIME_ADVICE}"
                )
            case "provider":
                return UserError(
                    f"The GPU provider cannot be used on {self.place}: {detail}. {RUNTIME_ADVICE} "
                    "To measure the CPU instead, pass --provider cpu."
                )
            case "disk":
                return UserError(
                    f"Cannot store a model on {self.place}: {detail}. Free some space there and run this again."
                )
            case "fallback":
                return ModelFailed(f"it would not run wholly on the chosen provider ({detail})")
            case _:
                return ModelFailed(detail)

    def _ending(self) -> UserError:
        status = self._stop()
        self._log.seek(0)
        log = self._log.read().decode(errors="replace").strip()
        self._log.close()
        reason = log.splitlines()[-1].rstrip(".") if log else f"exit status {status}"
        if self._greeted and status in (_SSH_FAILED, -9, -15):
            return UserError(f"Lost the link to {self.place} ({reason}). Run the same command to go on.")
        if self._greeted:
            return AgentCrashed(
                f"The measuring process on {self.place} died ({reason}). Run the same command to go on."
            )
        if status != _SSH_FAILED or self.host is None:
            return UserError(
                f"Cannot start {self.python} on {self.place} ({reason}). Name a Python 3 with --python."
            )
        if "HOST IDENTIFICATION HAS CHANGED" in log:
            remedy = (
                "Its host key has changed. If you reinstalled it, remove the old key with `ssh-keygen -R`."
            )
        elif "Host key verification failed" in log:
            remedy = f"Its host key is unknown: run `ssh {self.host}` once, and check the key that it shows."
        elif "Permission denied" in log:
            remedy = f"edgenas never asks for a password: set up a key with `ssh-copy-id {self.host}`."
        else:
            remedy = f"Check that it is on, and that `ssh {self.host}` works."
        return UserError(f"Cannot reach {self.host} ({reason}). {remedy}")
