"""The out-of-fold distribution of a target, given a model's inputs."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from steadynet.detection.distributions import FeatureDistributions
from steadynet.detection.training import (
    CalibratedNetworks,
    build_training_data,
    fit_calibrated_networks,
)
from steadynet.engine.config import NetworkConfig
from steadynet.engine.embedding import EmbeddingLayout
from steadynet.engine.network import Network
from steadynet.utils.progress import track_progress

# Constant dropout, the L1 penalty and swap noise limit the memorization of wrong targets.
_NETWORK_CONFIG = NetworkConfig(n_increments=32).replace_training(
    n_epochs=30,
    learning_rate=0.015,
    dropout=0.15,
    anneal_dropout=False,
    l1=0.5,
    swap_noise_probability=0.02,
)


@dataclass(frozen=True, kw_only=True)
class DetectionProblem:
    """The encoded inputs that a target is predicted from, and the settings of the training.

    Attributes
    ----------
    layout : EmbeddingLayout
    coordinates : float32 ndarray of shape (n_rows, n_columns)
    sample_weight : ndarray of shape (n_rows,), optional
    groups : ndarray of shape (n_rows,), optional
        Rows with the same ID share a fold.
    """

    layout: EmbeddingLayout
    coordinates: np.ndarray
    seed: int
    n_jobs: int | None
    epoch_factor: float = 1.0
    sample_weight: np.ndarray | None = None
    groups: np.ndarray | None = None


class TargetNetworks(NamedTuple):
    """The networks of the folds, and their out-of-fold `outputs`, (n_rows, n_outputs)."""

    calibrated: CalibratedNetworks
    outputs: np.ndarray


def fit_target_networks(
    problem: DetectionProblem, distributions: FeatureDistributions, bin_indices: np.ndarray
) -> TargetNetworks:
    """Learn to predict `bin_indices`, of shape (n_rows, 1), with -1 for a missing target."""
    layout = problem.layout
    inputs = layout.make_inputs(problem.coordinates)
    data = build_training_data(
        distributions, inputs, bin_indices, masked_only=False, sample_weight=problem.sample_weight
    )

    def predict_fold(network: Network, rows: np.ndarray) -> np.ndarray:
        return network.compute_outputs(layout.make_inputs(problem.coordinates[rows]))

    with track_progress("Screening the target", 1) as report_progress:
        calibrated = fit_calibrated_networks(
            distributions,
            bin_indices,
            layout=layout,
            data=data,
            config=_NETWORK_CONFIG,
            predict_rows=predict_fold,
            epoch_factor=problem.epoch_factor,
            seed=problem.seed,
            n_jobs=problem.n_jobs,
            report_progress=report_progress,
            groups=problem.groups,
        )
    outputs = np.empty((len(bin_indices), len(distributions.marginal_outputs)), np.float32)
    for network, fold in zip(calibrated.networks, calibrated.folds, strict=True):
        outputs[fold.validation_rows] = predict_fold(network, fold.validation_rows)
    return TargetNetworks(calibrated, outputs)
