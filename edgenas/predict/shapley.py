"""SHAP values (Lundberg and Lee, 2017) of any model, by sampling the orders in which features are revealed."""

from collections.abc import Callable

import numpy as np

from edgenas.predict.surrogate import Matrix

_BACKGROUND_ROWS = 24


def shap_values(predict: Callable[[Matrix], Matrix], features: Matrix, random: np.random.Generator) -> Matrix:
    """What each feature adds to each row's prediction, over that of a sample of the rows.

    Every order is also walked backwards, which makes the values exact for a model with only pairwise interactions.
    """
    rows, columns = features.shape
    background = random.permutation(features)[:_BACKGROUND_ROWS]
    values = np.zeros(features.shape)
    for other in background:
        shuffled = random.permutation(columns)
        for turns in (shuffled, columns - 1 - shuffled):
            revealed = turns < np.arange(columns + 1)[:, None, None]
            predictions = predict(np.where(revealed, features, other).reshape(-1, columns)).reshape(-1, rows)
            values += np.diff(predictions, axis=0)[turns].T
    return values / (2 * len(background))
