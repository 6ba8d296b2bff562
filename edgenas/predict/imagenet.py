"""Shipped predictors of ImageNet accuracy: small networks fitted to published benchmarks."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from edgenas.spaces.genes import Genes
from edgenas.spaces.staged import StagedSpace

type Matrix = NDArray[np.float64]


def encode(space: StagedSpace, population: Genes) -> Matrix:
    """For each gene and each option after its first, whether the gene is at least that."""
    steps = [(gene, option) for gene, count in enumerate(space.option_counts) for option in range(1, count)]
    genes, options = np.array(steps).T
    return np.array(population[:, genes] >= options, np.float64)


class AccuracyPredictor(BaseModel):
    """One hidden layer of tanh units."""

    credit: str
    kendall_tau: float
    mean_error_pct: float
    held_out_networks: int
    hidden_weights: list[list[float]]
    hidden_biases: list[float]
    output_weights: list[float]
    output_bias: float

    def predict_pct(self, encoded: Matrix) -> Matrix:
        predicted: Matrix = np.tanh(encoded @ self.hidden_weights + self.hidden_biases) @ self.output_weights
        return predicted + self.output_bias


def predictor_path(space: StagedSpace) -> Path:
    return Path(__file__).with_name(f"{space.name}.json")


def load_predictor(space: StagedSpace) -> AccuracyPredictor:
    return AccuracyPredictor.model_validate_json(predictor_path(space).read_bytes())
