"""The predictors that `edgenas bench` compares: each a surrogate, and what it is told of a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.linear_model import Ridge
from sklearn.preprocessing import scale

from edgenas.arch.network import Architecture
from edgenas.predict.encodings import adjacency, one_hot, path_counts
from edgenas.predict.graf import graf
from edgenas.predict.surrogate import GaussianProcess, Matrix
from edgenas.predict.trees import Boosting, Ensemble, Forest
from edgenas.predict.wiring import Wiring
from edgenas.spaces.genes import Genes


class Predictor(NamedTuple):
    """With no surrogate, its one feature is the guess."""

    surrogate: type[Ensemble | GaussianProcess | Forest | Boosting] | None
    features: str
    summary: str


_EVERYTHING = "GRAF and any zero-cost scores"
DEFAULT_PREDICTOR = "ensemble"
PREDICTORS = {
    DEFAULT_PREDICTOR: Predictor(
        Ensemble, "all", f"extra trees, boosting and a Gaussian process on {_EVERYTHING}"
    ),
    "gaussian-process": Predictor(GaussianProcess, "all", f"a Gaussian process on {_EVERYTHING}"),
    "boosting": Predictor(Boosting, "all", f"gradient boosting on {_EVERYTHING}"),
    "forest": Predictor(Forest, "all", f"a random forest on {_EVERYTHING}"),
    "graf": Predictor(Forest, "graf", "a random forest on GRAF alone"),
    "zero-cost": Predictor(Forest, "zero-cost", "a random forest on the published zero-cost scores"),
    "one-hot": Predictor(Forest, "one-hot", "a random forest on the one-hot encoding"),
    "adjacency": Predictor(Forest, "adjacency", "a random forest on the adjacency encoding"),
    "paths": Predictor(Forest, "paths", "a random forest on the path encoding"),
    "params": Predictor(None, "params", "the number of parameters, with no learning"),
    "macs": Predictor(None, "macs", "the number of MACs, with no learning"),
}


@dataclass
class Descriptions:
    """All that is free to know of some networks. `sizes` may hold their `params` and `macs`."""

    architectures: Sequence[Architecture]
    genes: Genes
    option_counts: Genes
    zero_cost_scores: Sequence[Matrix]
    sizes: Mapping[str, Matrix]

    @cached_property
    def _features(self) -> dict[str, Matrix]:
        wiring = Wiring(self.architectures)
        features = {
            "one-hot": one_hot(self.option_counts, self.genes),
            "adjacency": adjacency(wiring),
            "paths": path_counts(wiring),
            **dict.fromkeys(("graf", "all"), graf(wiring)),
            **{name: _ranks(values[:, None]) for name, values in self.sizes.items()},
        }
        if self.zero_cost_scores:
            features["zero-cost"] = scores = _ranks(np.column_stack(self.zero_cost_scores))
            # A score from one batch and one initialisation is noisy. What the graph explains of it is not.
            structure = scale(np.hstack([features["graf"], features["paths"], features["one-hot"]]))
            steadied = Ridge(10).fit(structure, scores).predict(structure).reshape(scores.shape)
            features["all"] = np.hstack([features["graf"], scores, steadied])
        return {name: each for name, each in features.items() if each.shape[1]}

    def has(self, predictor: Predictor) -> bool:
        return predictor.features in self._features

    def predict(
        self, predictor: Predictor, known: NDArray[np.int64], scores: Matrix, unknown: NDArray[np.int64]
    ) -> Matrix:
        """Guesses that rise with the score. They are fitted to ranks, which a few failed networks cannot bend."""
        features = self._features[predictor.features]
        if predictor.surrogate is None:
            return np.asarray(features[unknown, 0])
        return predictor.surrogate(features[known], _ranks(scores)).predict(features[unknown]).mean


def _ranks(values: Matrix) -> Matrix:
    """From 0 to 1 down each column, and a half where a value is missing."""
    ranks = rankdata(values, axis=0, nan_policy="omit") / (1 + np.isfinite(values).sum(0))
    filled: Matrix = np.nan_to_num(ranks, nan=0.5)
    return filled
