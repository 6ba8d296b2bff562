"""The spaces that `--space` can name."""

from edgenas.errors import UserError, unknown_name
from edgenas.spaces import efficientnet, mobilenet
from edgenas.spaces.accel import Accel
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.parent import Parent
from edgenas.spaces.staged import StagedSpace

# In order of promise: how accurate their children become for the same training time.
_MOBILENETS = (mobilenet.V3_LARGE, mobilenet.V3_SMALL, mobilenet.V4_SMALL, mobilenet.V2)
_EFFICIENTNETS = (efficientnet.LITE0, efficientnet.B0)
PARENTS = _MOBILENETS + _EFFICIENTNETS

SPACES: dict[str, tuple[Parent, ...]] = {
    "all": PARENTS,
    "mobilenet": _MOBILENETS,
    "efficientnet": _EFFICIENTNETS,
    "mobilenet-v3": (mobilenet.V3_LARGE, mobilenet.V3_SMALL),
} | {parent.name: (parent,) for parent in PARENTS}

BENCHMARK_SPACES: dict[str, StagedSpace] = {space.name: space for space in (OnceForAll(), Accel())}
# Without images, a family's name stands for the benchmark that covers it.
_BENCHMARK_OF_FAMILY = {
    "mobilenet": OnceForAll.name,
    "mobilenet-v3": OnceForAll.name,
    "efficientnet": Accel.name,
}


def parents_of(space: str) -> tuple[Parent, ...]:
    if space in BENCHMARK_SPACES:
        raise UserError(
            f"The space '{space}' is searched without --data. Afterwards, `edgenas train` trains its picks."
        )
    if space not in SPACES:
        raise unknown_name("space", space, SPACES | BENCHMARK_SPACES)
    return SPACES[space]


def benchmark_space(name: str) -> StagedSpace:
    if space := BENCHMARK_SPACES.get(_BENCHMARK_OF_FAMILY.get(name, name)):
        return space
    if name in SPACES:
        raise UserError(
            f"The space '{name}' needs --data. Without images, choose {' or '.join(BENCHMARK_SPACES)}."
        )
    raise unknown_name("space", name, SPACES | BENCHMARK_SPACES)
