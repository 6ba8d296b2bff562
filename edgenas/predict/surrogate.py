"""Regressors that guess a score or a cost from networks' features, and say how sure they are."""

import warnings
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, Matern, WhiteKernel
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.preprocessing import StandardScaler

type Matrix = NDArray[np.float64]

# The work grows with the cube of the samples, and the kernel's settings take dozens of fits to find.
_MOST_SAMPLES, _MOST_SAMPLES_FOR_SETTINGS = 1500, 256
# Features are scaled to this mean squared length, so that one kernel suits any number of them.
_SQUARED_LENGTH = 11


class Guess(NamedTuple):
    mean: Matrix
    deviation: Matrix


class _Matern(Matern):  # type: ignore[misc]
    """The same kernel at nu = 1.5. Its distances to new points come from a matrix product, several times faster."""

    def __call__(self, first: Matrix, second: Matrix | None = None, eval_gradient: bool = False) -> object:
        if second is None:
            return super().__call__(first, eval_gradient=eval_gradient)
        distances = euclidean_distances(first, second) * (sqrt(3) / self.length_scale)
        return (1 + distances) * np.exp(-distances)


class GaussianProcess:
    """A linear trend, which is safe from a dozen samples, plus what bends it.

    `weights` say how much each feature is expected to matter. Features that are `standardised` already, over a
    whole space, keep their scale, which a few samples would misjudge.
    """

    def __init__(
        self, features: Matrix, scores: Matrix, weights: Matrix | None = None, standardised: bool = False
    ) -> None:
        features, scores = features[-_MOST_SAMPLES:], scores[-_MOST_SAMPLES:]
        weights = np.ones(features.shape[1]) if weights is None else weights
        scaler = StandardScaler().fit(features)
        self._centre: Matrix | float = 0 if standardised else scaler.mean_
        spreads = 1 if standardised else scaler.scale_
        self._gains = np.sqrt(_SQUARED_LENGTH * weights / weights.sum()) / spreads
        scaled = self._scaled(features)
        kernel = 0.1 * DotProduct(1, "fixed") + 0.3 * _Matern(4, (2, 60)) + WhiteKernel(0.02, (3e-3, 1))
        self._process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit(scaled[-_MOST_SAMPLES_FOR_SETTINGS:], scores[-_MOST_SAMPLES_FOR_SETTINGS:])
        if len(scores) > _MOST_SAMPLES_FOR_SETTINGS:
            self._process.set_params(kernel=self._process.kernel_, optimizer=None).fit(scaled, scores)

    def _scaled(self, features: Matrix) -> Matrix:
        scaled: Matrix = (features - self._centre) * self._gains
        return scaled

    def mean(self, features: Matrix) -> Matrix:
        mean: Matrix = self._process.predict(self._scaled(features))
        return mean

    def predict(self, features: Matrix) -> Guess:
        return Guess(*self._process.predict(self._scaled(features), return_std=True))
