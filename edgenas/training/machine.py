"""Sets this process up to train: the GPU if torch sees one, otherwise several small jobs side by side."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event
from typing import TYPE_CHECKING

import torch
from threadpoolctl import threadpool_limits

from edgenas.allocator import keep_freed_memory
from edgenas.clock import Clock

if TYPE_CHECKING:
    from edgenas.training.cluster import Cluster

_MOST_WORKERS = 4

_stopping = Event()
_only_cpu = Event()


def stop_if_asked() -> None:
    """Threads cannot be killed, so long jobs call this to give up after Ctrl-C."""
    if _stopping.is_set():
        raise CancelledError


def keep_to_cpu(keep: bool) -> None:
    (_only_cpu.set if keep else _only_cpu.clear)()


def torch_device() -> torch.device:
    return torch.device("cuda" if not _only_cpu.is_set() and torch.cuda.is_available() else "cpu")


def prepare_thread(cores: int) -> None:
    keep_freed_memory()
    torch.set_num_threads(cores)
    torch.set_flush_denormal(True)


@dataclass(frozen=True)
class Lanes:
    pool: ThreadPoolExecutor
    count: int


class Workers:
    """Two one-thread jobs do far more than one two-thread job on networks this small.

    `map` works on this machine. Jobs that `spread` starts run `count` at a time, and do their heavy part in `call`.
    """

    def __init__(
        self, here: Lanes, anywhere: Lanes, cluster: Cluster | None, on_tick: Callable[[], None]
    ) -> None:
        self._here, self._anywhere, self._cluster, self._on_tick = here.pool, anywhere.pool, cluster, on_tick
        self.local_count, self.count = here.count, anywhere.count

    def map[T, R](self, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return self._gathered([self._here.submit(job, item) for item in items])

    def spread[T, R](self, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
        return self._gathered([self._anywhere.submit(job, item) for item in items])

    def call[S, *Ts, R](self, job: Callable[[S, *Ts], R], shared: S, *arguments: *Ts) -> R:
        """On the cluster if there is one. `shared` is sent to it only once."""
        result: R = self._cluster.call(job, shared, *arguments) if self._cluster else job(shared, *arguments)
        return result

    def _gathered[R](self, futures: list[Future[R]]) -> list[R]:
        waiting = set(futures)
        while waiting:
            done, waiting = wait(waiting, timeout=0.5, return_when=FIRST_EXCEPTION)
            for future in done:
                future.result()
            self._on_tick()
        return [future.result() for future in futures]

    def share_time[T, R](
        self, job: Callable[[T, Clock], R], items: Sequence[T], weights: Sequence[float], clock: Clock
    ) -> list[R]:
        """Give each job time in proportion to its weight, so that all are done when the clock runs out."""
        lanes: list[list[int]] = [[] for _ in range(self.count)]
        for index in sorted(range(len(items)), key=lambda index: -weights[index]):
            # Lightest first in a lane: time that they do not need passes to the heavy ones.
            min(lanes, key=lambda lane: sum(weights[each] for each in lane)).insert(0, index)

        def run(lane: list[int]) -> dict[int, R]:
            return {
                index: job(
                    items[index], clock.part(weights[index] / sum(weights[each] for each in lane[place:]))
                )
                for place, index in enumerate(lane)
            }

        results = {index: result for lane in self.spread(run, lanes) for index, result in lane.items()}
        return [results[index] for index in range(len(items))]


@contextmanager
def start_workers(
    on_tick: Callable[[], None] = lambda: None, cluster: Cluster | None = None
) -> Iterator[Workers]:
    cores = os.process_cpu_count() or 1
    local_count = 1 if torch_device().type == "cuda" else min(cores, _MOST_WORKERS)
    threads_before = torch.get_num_threads()

    def lanes(count: int) -> Lanes:
        return Lanes(
            ThreadPoolExecutor(count, initializer=prepare_thread, initargs=(max(cores // count, 1),)), count
        )

    here = lanes(local_count)
    anywhere = lanes(cluster.cores) if cluster else here
    try:
        with threadpool_limits(1, "blas"):
            yield Workers(here, anywhere, cluster, on_tick)
    finally:
        _stopping.set()
        for each in (here, anywhere):
            each.pool.shutdown(cancel_futures=True)
        _stopping.clear()
        torch.set_num_threads(threads_before)
