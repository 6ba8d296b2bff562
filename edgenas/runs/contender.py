"""A network in training."""

from dataclasses import dataclass

from edgenas.hardware.pricing import Price
from edgenas.spaces.carved import CarvedSpace
from edgenas.spaces.space import Genes
from edgenas.training.classifier import Score
from edgenas.training.module import Network


@dataclass(frozen=True, eq=False)
class Contender:
    """`score` is from the images held out for choosing."""

    space: CarvedSpace
    genes: Genes
    network: Network
    price: Price
    score: Score
    epochs: float
