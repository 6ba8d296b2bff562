"""Fits the shipped ImageNet accuracy predictors.

    python -m fitting.predictors FOLDER        (holding ofa_mbv3_accuracy.csv and accel_nasbench.csv)

A fifth of the distinct networks is held out. Settings are chosen by cross-validation on the rest.
"""

import csv
import warnings
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer
from scipy.stats import kendalltau
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neural_network import MLPRegressor

from edgenas.files import write_atomically
from edgenas.predict.imagenet import AccuracyPredictor, Matrix, encode, predictor_path
from edgenas.spaces.accel import Accel
from edgenas.spaces.once_for_all import OnceForAll
from edgenas.spaces.staged import StagedSpace

SOURCES = {
    OnceForAll(): ("ofa_mbv3_accuracy.csv", "Fitted to Intel's DyNAS-T search results (Apache-2.0)"),
    Accel(): ("accel_nasbench.csv", "Fitted to Accel-NASBench, by Afzal Ahmad et al. (Apache-2.0)"),
}


def distinct_networks(space: StagedSpace, path: Path) -> tuple[Matrix, Matrix]:
    repeats = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        repeats[tuple(space.encode(row))].append(float(row["imagenet_top1_pct"]))
    return encode(space, np.array(list(repeats))), np.array([np.mean(each) for each in repeats.values()])


def fit(space: StagedSpace, path: Path, credit: str) -> AccuracyPredictor:
    inputs, unseen_inputs, top1_pct, unseen_pct = train_test_split(
        *distinct_networks(space, path), test_size=0.2, random_state=0
    )
    centre, mean, spread = inputs.mean(0), top1_pct.mean(), top1_pct.std()
    network = MLPRegressor(
        hidden_layer_sizes=(16,), activation="tanh", solver="lbfgs", max_iter=600, random_state=0
    )
    search = GridSearchCV(network, {"alpha": [0.03, 0.1, 0.3, 1]}, cv=3)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        best = search.fit(inputs - centre, (top1_pct - mean) / spread).best_estimator_
    predictor = AccuracyPredictor(
        credit=credit,
        kendall_tau=0,
        mean_error_pct=0,
        held_out_networks=len(unseen_pct),
        hidden_weights=best.coefs_[0].round(5).tolist(),
        hidden_biases=(best.intercepts_[0] - centre @ best.coefs_[0]).round(5).tolist(),
        output_weights=(spread * best.coefs_[1].ravel()).round(5).tolist(),
        output_bias=round(mean + spread * best.intercepts_[1].item(), 5),
    )
    predicted_pct = predictor.predict_pct(unseen_inputs)
    predictor.kendall_tau = round(float(kendalltau(predicted_pct, unseen_pct).statistic), 4)
    predictor.mean_error_pct = round(float(np.abs(predicted_pct - unseen_pct).mean()), 3)
    return predictor


def main(folder: Path) -> None:
    for space, (file_name, credit) in SOURCES.items():
        predictor = fit(space, folder / file_name, credit)
        write_atomically(predictor_path(space), predictor.model_dump_json() + "\n")
        print(
            space.name, predictor.model_dump(include={"kendall_tau", "mean_error_pct", "held_out_networks"})
        )


if __name__ == "__main__":
    typer.run(main)
