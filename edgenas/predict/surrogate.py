"""Guesses a candidate's score from a few descriptive numbers."""

import warnings

import numpy as np
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, DotProduct, WhiteKernel
from sklearn.preprocessing import StandardScaler

type Matrix = NDArray[np.float64]

_MOST_SAMPLES = 400


class Surrogate:
    """A Gaussian process: a linear trend, which is safe from a dozen samples, plus what bends it."""

    def __init__(self, features: Matrix, scores: Matrix) -> None:
        features, scores = features[-_MOST_SAMPLES:], scores[-_MOST_SAMPLES:]
        self._scaler = StandardScaler().fit(features)
        kernel = 0.1 * DotProduct(1, "fixed") + 0.3 * RBF(4, (2, 30)) + WhiteKernel(0.02, (3e-3, 1))
        self._process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            self._process.fit(self._scaler.transform(features), scores)

    def predict(self, features: Matrix) -> Matrix:
        guesses: Matrix = self._process.predict(self._scaler.transform(features))
        return guesses
