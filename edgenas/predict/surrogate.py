"""Regressors that guess a score or a cost from a network's features, and say how sure they are."""

import warnings
from math import sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, WhiteKernel
from sklearn.preprocessing import StandardScaler

type Matrix = NDArray[np.float64]

_MOST_SAMPLES = 400


class Guess(NamedTuple):
    mean: Matrix
    deviation: Matrix


class GaussianProcess:
    """A linear trend, which is safe from a dozen samples, plus what bends it."""

    def __init__(self, features: Matrix, scores: Matrix) -> None:
        features, scores = features[-_MOST_SAMPLES:], scores[-_MOST_SAMPLES:]
        self._scaler = StandardScaler().fit(features)
        kernel = 0.1 * DotProduct(1, "fixed") + 0.3 * RBF(4, (2, 30)) + WhiteKernel(0.02, (3e-3, 1))
        self._process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit(self._scaled(features), scores)

    def _scaled(self, features: Matrix) -> Matrix:
        scaled: Matrix = self._scaler.transform(features) * sqrt(11 / features.shape[1])
        return scaled

    def predict(self, features: Matrix) -> Guess:
        return Guess(*self._process.predict(self._scaled(features), return_std=True))
