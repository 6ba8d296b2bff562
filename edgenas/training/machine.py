"""Sets this process up to train: the GPU if torch sees one, otherwise several small jobs side by side."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from threading import Event

import torch
from threadpoolctl import threadpool_limits

from edgenas.allocator import keep_freed_memory
from edgenas.clock import Clock

_MOST_WORKERS = 4

_stopping = Event()


def stop_if_asked() -> None:
    """Threads cannot be killed, so long jobs call this to give up after Ctrl-C."""
    if _stopping.is_set():
        raise CancelledError


def torch_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class Workers:
    """Two one-thread jobs do far more than one two-thread job on networks this small."""

    def __init__(self, pool: ThreadPoolExecutor, count: int, on_tick: Callable[[], None]) -> None:
        self._pool = pool
        self._on_tick = on_tick
        self.count = count

    def map[T, R](self, job: Callable[[T], R], items: Iterable[T]) -> list[R]:
        futures = [self._pool.submit(job, item) for item in items]
        for future in futures:
            while not wait([future], timeout=0.5).done:
                self._on_tick()
            future.result()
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

        results = {index: result for lane in self.map(run, lanes) for index, result in lane.items()}
        return [results[index] for index in range(len(items))]


@contextmanager
def start_workers(on_tick: Callable[[], None] = lambda: None) -> Iterator[Workers]:
    cores = os.process_cpu_count() or 1
    count = 1 if torch_device().type == "cuda" else min(cores, _MOST_WORKERS)
    threads_before = torch.get_num_threads()
    keep_freed_memory()

    def prepare_thread() -> None:
        torch.set_num_threads(cores // count)
        torch.set_flush_denormal(True)

    pool = ThreadPoolExecutor(count, initializer=prepare_thread)
    try:
        with threadpool_limits(1, "blas"):
            yield Workers(pool, count, on_tick)
    finally:
        _stopping.set()
        pool.shutdown(cancel_futures=True)
        _stopping.clear()
        torch.set_num_threads(threads_before)
