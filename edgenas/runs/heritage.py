"""Keeps a search's scored and trained children, so that the next on the same parents goes on from them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from math import isfinite
from typing import Any, NamedTuple

from edgenas import cache
from edgenas.data.splits import set_digest
from edgenas.files import Record
from edgenas.graph.weights import Weights
from edgenas.runs.checkpoints import Checkpoints, parcel, read_parcel
from edgenas.runs.contender import Contender
from edgenas.runs.finalists import FINALISTS, pick_along
from edgenas.runs.images import Images
from edgenas.runs.request import Request
from edgenas.runs.rounds import FIRST_ROUND, Candidate, Family, Scored
from edgenas.search.assisted import FEWEST_TO_FIT
from edgenas.spaces.space import Space
from edgenas.training.classifier import Score
from edgenas.training.module import Network

_MOST_SCORED = 400  # the surrogate's fit is cubic in them
_LEAST_SHARE_OF_IMAGES = 0.7  # scores from fewer are too rough for this search
_NEAR_LOG_COST = 0.3
_MOST_VETERANS = 2 * FINALISTS
# A veteran has had its training, and has won an audition that a quick score does not show.
_VETERAN_ERROR_RATIO = 0.85
# A much shorter training than it had cannot mend what a new learning rate breaks.
_LEAST_SHARE_TO_TRAIN_ON = 0.7


class _Veteran(NamedTuple):
    """`score` dates from before it learnt the images held out for choosing. `minutes` are its last search's."""

    epochs: float
    minutes: float
    score: Score


class _Children(Record):
    """Oldest first. Its arrays are each veteran's weights, after its name."""

    scoring_count: int
    scored: list[Scored] = []
    veterans: dict[str, _Veteran] = {}


def _key(parents: Sequence[Contender], spaces: Sequence[Space], images: Images, request: Request) -> str:
    """Another seed or strategy asks for another search."""
    genes = [(space.genes, space.narrowings) for space in spaces]
    learnt = set_digest(images.both.digests)
    digest = hashlib.sha256(
        repr((version("edgenas"), request.seed, request.strategy, genes, learnt)).encode()
    )
    for parent in parents:
        for array in parent.network.weights().values():
            digest.update(array.tobytes())
    return digest.hexdigest()


def covers(inherited: Sequence[Candidate], families: Sequence[Family[Any]], reach: float) -> bool:
    """Whether a search can start from these, and not from seeds: an earlier budget may have kept them all small."""
    counts = Counter(each.family for each in inherited)
    enough = len(inherited) >= FIRST_ROUND and all(counts[family] >= FEWEST_TO_FIT for family in families)
    return enough and max(each.log_cost for each in inherited) > reach - _NEAR_LOG_COST


class Heritage:
    """New children must be scored on its `images`, or the scores could not be compared."""

    def __init__(
        self,
        parents: Sequence[Contender],
        spaces: Sequence[Space],
        images: Images,
        request: Request,
        checkpoints: Checkpoints,
    ) -> None:
        self._minutes = request.minutes
        # A search for a count of children must score them all itself, and may be too slight to pass on.
        self._key = None if request.evaluations else _key(parents, spaces, images, request)

        def stored() -> tuple[_Children, Weights]:
            path = cache.cached("children", self._key) if self._key else None
            found = read_parcel(path, _Children) if path else None
            if found and found[0].scoring_count >= _LEAST_SHARE_OF_IMAGES * images.scoring_count:
                return found
            return _Children(scoring_count=images.scoring_count), {}

        # A resumed run must meet the same ones, and not its own.
        self._children, self._arrays = checkpoints.both("heritage", _Children, stored)
        self.images = replace(images, scoring_count=self._children.scoring_count)

    def candidates(self, families: Sequence[Family[Any]]) -> list[Candidate]:
        """The earlier children that keep today's limits, at today's prices."""
        named = {family.name: family for family in families}
        everyone = (each.candidate_of(named[each.family]) for each in self._children.scored)
        return [each for each in everyone if each.family.limits.allow(each.price)]

    def settled(self, candidates: Sequence[Candidate], span: tuple[float, float]) -> list[Candidate]:
        """The finalists, if most would be veterans and an audition is not worth its time. Otherwise none."""
        favoured = {
            replace(each, score=each.score._replace(error=_VETERAN_ERROR_RATIO * each.score.error))
            if each.name in self._children.veterans
            else each: each
            for each in candidates
        }
        picks = [favoured[each] for each in pick_along(list(favoured), span)]
        return picks if 2 * sum(each.name in self._children.veterans for each in picks) > len(picks) else []

    def restored(self, finalist: Contender) -> Contender:
        if not (veteran := self._children.veterans.get(finalist.name)):
            return finalist
        architecture = finalist.network.architecture
        weights = {name: self._arrays[f"{finalist.name} {name}"] for name in architecture.weight_shapes}
        network = Network.on_device(architecture, weights)
        return replace(finalist, network=network, epochs=veteran.epochs, score=veteran.score)

    def is_finished(self, finalist: Contender) -> bool:
        veteran = self._children.veterans.get(finalist.name)
        return veteran is not None and self._minutes < _LEAST_SHARE_TO_TRAIN_ON * veteran.minutes

    def bequeath(self, scored: Sequence[Candidate], trained: Sequence[Contender]) -> None:
        if not self._key:
            return
        scored = [each for each in scored if isfinite(each.score.error)]
        trained = [each for each in trained if isfinite(each.score.error)]
        fresh = {each.name: _Veteran(each.epochs, self._minutes, each.score) for each in trained}
        older = [each for each in self._children.veterans.items() if each[0] not in fresh]
        veterans = dict([*older, *fresh.items()][-_MOST_VETERANS:])
        arrays = self._arrays | {
            f"{each.name} {name}": array for each in trained for name, array in each.network.weights().items()
        }
        ours = [*map(Scored.of, sorted(scored, key=lambda each: each.name in veterans))]
        everyone = [each for each in self._children.scored if each not in ours] + ours
        children = _Children(
            scoring_count=self.images.scoring_count, scored=everyone[-_MOST_SCORED:], veterans=veterans
        )
        owners = tuple(f"{name} " for name in veterans)
        kept = {name: array for name, array in arrays.items() if name.startswith(owners)}
        cache.store("children", self._key, parcel(_Children, children, kept))
