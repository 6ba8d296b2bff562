"""Runs jobs on a Ray cluster. Everything that a job needs travels with it, so nodes share no files."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import lru_cache
from importlib.metadata import version
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

import ray
from ray.exceptions import RayError

from edgenas.errors import UserError
from edgenas.messages import say
from edgenas.training.machine import keep_to_cpu, prepare_thread, stop_if_asked

LOCAL = "local"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_KNOCK_S = 10
_RETRIES = 8
_MOST_SHARED = 4


@lru_cache(maxsize=_MOST_SHARED)
def _fetched(reference: ray.ObjectRef[Any]) -> Any:
    """A worker unpacks the images once, not for each job."""
    return ray.get(reference)


def _work(
    job: Callable[..., Any], shared: list[ray.ObjectRef[Any]], arguments: tuple[Any, ...], wanted: str
) -> Any:
    if (own := version("edgenas")) != wanted:
        raise RuntimeError(f"a node has edgenas {own}, not {wanted}")
    keep_to_cpu(True)
    prepare_thread(1)
    return job(_fetched(shared[0]), *arguments)


class Cluster:
    """Ray runs a job again, elsewhere, when its worker or its node is lost."""

    def __init__(self) -> None:
        self.cores = int(ray.cluster_resources().get("CPU", 0))
        if not self.cores:
            raise UserError("The cluster has no CPU to work on. Start a node with `ray start --num-cpus N`.")
        self._task = ray.remote(num_cpus=1, max_retries=_RETRIES)(_work)
        self._version = version("edgenas")
        self._sent: dict[int, tuple[object, ray.ObjectRef[Any]]] = {}
        self._lock = Lock()

    def call(self, job: Callable[..., Any], shared: object, *arguments: object) -> Any:
        with self._lock:
            reference = self._sent.pop(id(shared))[1] if id(shared) in self._sent else ray.put(shared)
            self._sent[id(shared)] = shared, reference
            if (
                len(self._sent) > _MOST_SHARED
            ):  # each holds the images, and Ray keeps it while it is referred to
                del self._sent[next(iter(self._sent))]
        try:
            result = self._task.remote(job, [reference], arguments, self._version)
            while not ray.wait([result], timeout=0.5)[0]:
                stop_if_asked()
            return ray.get(result)
        except RayError as error:
            raise UserError(
                f"A job failed on the cluster: {str(error).strip().splitlines()[-1]}. Each node needs edgenas "
                f"{self._version} and Python {sys.version.split()[0]}. Run the command again to continue."
            ) from error


def _knock(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    place = urlsplit(address if "://" in address else f"//{address}")
    if not place.hostname or not place.port:
        raise ValueError("write it like HOST:6379, or 'local'")
    # Ray takes a loopback name to mean this machine's own address.
    host = place.hostname
    if host in _LOOPBACK and not place.scheme:
        host = ray.util.get_node_ip_address()  # type: ignore[no-untyped-call]
    socket.create_connection((host, place.port), _KNOCK_S).close()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    own: dict[str, Any] = {"include_dashboard": False, "num_cpus": os.process_cpu_count(), "num_gpus": 0}
    with ExitStack() as leaving:
        leaving.enter_context(redirect_stdout(sys.stderr))  # Ray prints its news, such as a lost node
        if not ray.is_initialized():
            leaving.callback(ray.shutdown)
            try:
                if address not in (LOCAL, "auto"):
                    _knock(address)
                ray.init(
                    address,
                    logging_level=logging.ERROR,
                    log_to_driver=False,
                    **(own if address == LOCAL else {}),
                )
            except (OSError, ValueError, RuntimeError, RayError) as error:
                raise UserError(f"Cannot join the Ray cluster at {address}: {error}") from error
        keep_to_cpu(True)  # a GPU's tensors could not be unpacked on a node that has none
        leaving.callback(keep_to_cpu, False)
        cluster = Cluster()
        say(f"Working on {cluster.cores} core{'s' * (cluster.cores > 1)} of the cluster.")
        yield cluster
