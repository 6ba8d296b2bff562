"""Surrogates made of trees, and their mean with a Gaussian process. Like it, they say how sure they are."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor, RandomForestRegressor

from edgenas.predict.surrogate import GaussianProcess, Guess, Matrix

_TREES, _FEATURE_SHARE = 100, 0.3
_BOOSTED_MEMBERS = 4


def _pooled(members: list[Matrix]) -> Guess:
    return Guess(np.mean(members, 0), np.std(members, 0))


class Forest:
    """Its deviation is its trees' disagreement."""

    regressor = RandomForestRegressor

    def __init__(self, features: Matrix, scores: Matrix) -> None:
        self._forest = self.regressor(_TREES, max_features=_FEATURE_SHARE, random_state=0).fit(
            features, scores
        )

    @property
    def feature_weights(self) -> Matrix:
        """For a Gaussian process. Importances from few samples are too sure of themselves, so they are evened out."""
        weights: Matrix = np.sqrt(self._forest.feature_importances_) + 1e-3
        return weights

    def predict(self, features: Matrix) -> Guess:
        single = features.astype(np.float32)
        return _pooled([tree.predict(single, check_input=False) for tree in self._forest])


class ExtraTrees(Forest):
    regressor = ExtraTreesRegressor


class Boosting:
    """Gradient boosting, several times over on other subsamples. Its deviation is their disagreement."""

    def __init__(self, features: Matrix, scores: Matrix) -> None:
        self._members = [
            GradientBoostingRegressor(
                n_estimators=100,
                learning_rate=0.07,
                max_depth=5,
                subsample=0.6,
                max_features=0.1,
                random_state=seed,
            ).fit(features, scores)
            for seed in range(_BOOSTED_MEMBERS)
        ]

    def predict(self, features: Matrix) -> Guess:
        return _pooled([member.predict(features) for member in self._members])


class Ensemble:
    """Extra trees, boosting, and a Gaussian process that heeds the features which the trees found useful."""

    def __init__(self, features: Matrix, scores: Matrix) -> None:
        trees = ExtraTrees(features, scores)
        self._members = (
            trees,
            Boosting(features, scores),
            GaussianProcess(features, scores, trees.feature_weights),
        )

    def predict(self, features: Matrix) -> Guess:
        means, deviations = np.array([member.predict(features) for member in self._members]).transpose(
            1, 0, 2
        )
        return Guess(means.mean(0), np.sqrt((deviations**2).mean(0) + means.var(0)))
