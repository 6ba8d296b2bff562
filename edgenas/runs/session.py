"""What every workflow that trains has around its training: workers, a clock, checkpoints and a progress bar."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, NamedTuple

from edgenas.allocator import release_freed_memory
from edgenas.arch.network import Architecture
from edgenas.clock import Clock
from edgenas.errors import UserError
from edgenas.graph.weights import Weights
from edgenas.messages import progress
from edgenas.runs.checkpoints import Checkpoints
from edgenas.training.fine_tune import fine_tune
from edgenas.training.lesson import Lesson
from edgenas.training.machine import Workers, start_workers
from edgenas.training.module import Network
from edgenas.training.pacing import Recipe, Stint

if TYPE_CHECKING:
    from edgenas.training.cluster import Cluster

# Takes where a training stands, the seconds that it has left, and those after which to pause.
type Leg = Callable[[Stint, float, float], Stint]

_RETIMING_SHARE = 0.03  # a busy machine times the results several times
_LEG_S = 15
_MEMORY = "memory "


class _Standing(NamedTuple):
    steps: int
    done: float
    left_s: float


@dataclass(frozen=True)
class Session:
    workers: Workers
    clock: Clock
    begin: Callable[[str], object]
    checkpoints: Checkpoints

    def stage(self, name: str, share: float, within: Clock | None = None) -> Clock:
        return self.checkpoints.stage(name, (within or self.clock).part(share))

    def network(self, name: str, make: Callable[[], Network]) -> Network:
        def parts() -> tuple[Architecture, Weights]:
            network = make()
            return network.architecture, network.weights()

        return Network.on_device(*self.checkpoints.both(name, Architecture, parts))

    def in_legs(self, name: str, leg: Leg, weights: Weights, clock: Clock, leg_s: float = _LEG_S) -> Stint:
        """Trains to the end, and stores how it stands after each leg."""
        stint = Stint(weights)
        if stored := self.checkpoints.read(name, _Standing):
            (steps, done, left_s), arrays = stored
            memory = {
                key.removeprefix(_MEMORY): arrays.pop(key) for key in [*arrays] if key.startswith(_MEMORY)
            }
            # It may now share the time with more jobs, but must have enough to run its learning rate down.
            left_s = min(left_s, max(clock.left_s, leg_s))
            stint, clock = Stint(arrays, memory, steps, done), self.clock.at_most(left_s)
        while stint.done < 1:
            stint = leg(stint, clock.left_s, leg_s)
            arrays = stint.weights | {_MEMORY + key: each for key, each in stint.memory.items()}
            self.checkpoints.write(name, _Standing, _Standing(stint.steps, stint.done, clock.left_s), arrays)
        return stint

    def train(
        self, name: str, network: Network, lesson: Lesson, recipe: Recipe, clock: Clock
    ) -> tuple[Network, float]:
        """A trained copy, and the epochs that it got."""
        job = partial(fine_tune, architecture=network.architecture, recipe=recipe)
        stint = self.in_legs(name, partial(self.workers.call, job, lesson), network.weights(), clock)
        return Network.on_device(network.architecture, stint.weights), recipe.epochs_in(
            stint.steps, lesson.views
        )


def open_cluster(address: str) -> AbstractContextManager[Cluster]:
    if not find_spec("ray"):
        raise UserError("--cluster needs Ray. Install edgenas with its extra: pip install '.[cluster]'.")
    if address == "local":
        # Ray reads these as it is imported. They keep it to the loopback address, behind a token.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    from edgenas.training.cluster import connect

    return connect(address)


@contextmanager
def open_session(
    title: str, checkpoints: Checkpoints, finishing_s: float, cluster: Cluster | None = None
) -> Iterator[Session]:
    """Its clock leaves time to measure the results."""
    whole = checkpoints.clock
    clock = Clock(max(whole.left_s - finishing_s - _RETIMING_SHARE * whole.seconds, whole.left_s / 4, 1))
    with progress(title, clock.seconds) as bar:

        def tick() -> None:
            bar.update(min(clock.spent_s, clock.seconds) - bar.n)

        def begin(stage: str) -> None:
            bar.set_postfix_str(stage)
            release_freed_memory()

        with start_workers(tick, cluster) as workers:
            yield Session(workers, clock, begin, checkpoints)
        bar.update(clock.seconds - bar.n)
