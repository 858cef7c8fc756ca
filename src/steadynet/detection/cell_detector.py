"""The cell outlier detector: the log odds that a cell is wrong, given the rest of its row.

One small network learns the conditional distribution of masked cells. To score a cell, it is
masked, and the likelihood of its value under the outlier distribution is compared with its
likelihood under the predicted distribution.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadynet.detection.distributions import CellDistributions, CellScores, FeatureDistributions
from steadynet.detection.training import (
    MAX_NARROW_FEATURES,
    build_training_data,
    fit_calibrated_networks,
)
from steadynet.engine.config import NetworkConfig
from steadynet.engine.input_matrix import Substitutions
from steadynet.engine.network import Network
from steadynet.preprocessing.piecewise_linear import MASKED_INDEX
from steadynet.utils.parallel import run_jobs
from steadynet.utils.progress import track_progress

# Defaults of the `CellOutlierDetector` fields.
MAX_PASSES = 32
RESCORE_LOG_ODDS = -1.5
# In a wide table, the other seven eighths of a row predict a cell about as well as all of it.
_WIDE_PASSES = 8
# Input masking already regularizes this network, so it has no dropout and little weight decay.
_NETWORK_CONFIG = NetworkConfig(activation="silu").replace_training(
    dropout=0.0, learning_rate=0.02, weight_decay=0.05
)


class _MaskedPasses(NamedTuple):
    """The passes, and a network whose outputs are ordered by pass and lie at `output_indices`."""

    substitutions: Substitutions
    network: Network
    output_indices: np.ndarray


@dataclass
class CellOutlierDetector:
    """A fitted detector of outlier cells.

    Attributes
    ----------
    distributions : FeatureDistributions
    network : Network
    prior_log_odds : array of shape (n_features,)
        The logit of each feature's contamination.
    max_passes : int
        The maximum number of forward passes for a row. With more features, each pass masks
        several, so that the cost stays linear in the number of features.
    rescore_log_odds : float
        A row whose highest log odds exceed this is scored again with that cell masked.
    """

    distributions: FeatureDistributions
    network: Network
    prior_log_odds: np.ndarray
    max_passes: int = MAX_PASSES
    rescore_log_odds: float = RESCORE_LOG_ODDS

    def score_cells(self, bin_indices: np.ndarray) -> CellScores:
        """Score each cell of `bin_indices`, of shape (n_rows, n_features). Rows are independent."""
        outputs = self.predict_masked(self.distributions.get_embedding_coordinates(bin_indices))
        predicted = self.distributions.compute_log_likelihood(outputs, bin_indices)
        return self.rescore_without_top_outlier(bin_indices, predicted)

    def predict_masked(self, coordinates: np.ndarray) -> np.ndarray:
        """Return outputs of shape (n_rows, n_outputs), each computed with its feature masked."""
        passes = self._masked_passes
        inputs = self.distributions.layout.make_inputs(coordinates, passes.substitutions)
        return passes.network.compute_outputs(inputs)[:, passes.output_indices]

    @cached_property
    def _masked_passes(self) -> _MaskedPasses:
        n_features = self.distributions.n_features
        n_passes = min(n_features, self.max_passes)
        feature_passes = np.arange(n_features) % n_passes
        output_passes = feature_passes[self.distributions.output_feature_indices]
        output_order = np.argsort(output_passes, kind="stable")
        substitutions = Substitutions(
            starts=np.r_[0, np.cumsum(np.bincount(feature_passes))],
            columns=np.argsort(feature_passes, kind="stable"),
            coordinates=np.full(n_features, MASKED_INDEX),
            is_cumulative=np.zeros(n_passes, bool),
            output_starts=np.r_[0, np.cumsum(np.bincount(output_passes))],
        )
        *weights, output_weights = self.network.weights
        *biases, output_biases = self.network.biases
        network = Network.from_layers(
            [*weights, output_weights[:, output_order]],
            [*biases, output_biases[output_order]],
            self.network.activations,
        )
        return _MaskedPasses(substitutions, network, np.argsort(output_order))

    def rescore_without_top_outlier(
        self, bin_indices: np.ndarray, predicted: CellDistributions
    ) -> CellScores:
        """Return the final scores, given the distributions `predicted` from the complete rows.

        An outlier distorts the predictions for the other cells of its row. So in each row whose
        log odds exceed `rescore_log_odds`, they are recomputed with the top cell masked.
        """
        distributions = self.distributions
        outlier_log_joint = distributions.get_outlier_log_probabilities(bin_indices)
        outlier_log_joint += self.prior_log_odds.astype(np.float32)
        log_odds = outlier_log_joint - predicted.log_likelihood
        comparable_log_odds = np.fmax(log_odds, -np.inf)  # Replaces NaN with -inf.
        rows = np.flatnonzero(comparable_log_odds.max(axis=1) > self.rescore_log_odds)
        if not len(rows):
            return CellScores(log_odds, predicted)

        initial_log_odds = comparable_log_odds[rows]
        top_features = initial_log_odds.argmax(axis=1)
        top_cells = np.arange(len(rows)), top_features
        coordinates = distributions.get_embedding_coordinates(bin_indices[rows])
        coordinates[top_cells] = MASKED_INDEX
        outputs = self.predict_masked(coordinates)
        repredicted = distributions.compute_log_likelihood(outputs, bin_indices[rows])
        predicted = predicted.copy()
        predicted.assign(rows, repredicted)
        masked_log_odds = outlier_log_joint[rows] - repredicted.log_likelihood
        normalized_log_odds = _normalize_competing_odds(
            initial_log_odds, masked_log_odds, top_cells
        )
        log_odds[rows] = normalized_log_odds

        # A cell that remains an outlier may explain away the top cell's score. Mask those cells
        # too, and keep the lower of the top cell's two scores.
        is_other_outlier = normalized_log_odds > 0
        is_other_outlier[top_cells] = False
        has_other_outlier = is_other_outlier.any(axis=1)
        if has_other_outlier.any():
            coordinates[is_other_outlier] = MASKED_INDEX
            rows = rows[has_other_outlier]
            features = top_features[has_other_outlier]
            outputs = self._compute_outputs(coordinates[has_other_outlier])
            repredicted = distributions.compute_log_likelihood(outputs, bin_indices[rows])
            top_predicted = repredicted.select((np.arange(len(rows)), features))
            predicted.assign((rows, features), top_predicted)
            rescored_log_odds = outlier_log_joint[rows, features] - top_predicted.log_likelihood
            log_odds[rows, features] = np.minimum(log_odds[rows, features], rescored_log_odds)
        return CellScores(log_odds, predicted)

    def _compute_outputs(self, coordinates: np.ndarray) -> np.ndarray:
        return self.network.compute_outputs(self.distributions.layout.make_inputs(coordinates))


def _normalize_competing_odds(
    initial_log_odds: np.ndarray,
    masked_log_odds: np.ndarray,
    top_cells: tuple[np.ndarray, np.ndarray],
) -> np.ndarray:
    """Combine the log odds from before and after masking the `top_cells`, one in each row.

    If masking the highest-scoring cell lowers another cell's outlier odds, the two are competing
    explanations. The odds are normalized over them, so a symmetric pair gets equal probabilities.
    """
    initial_odds = np.exp(initial_log_odds, dtype=np.float64)
    masked_odds = np.exp(masked_log_odds, dtype=np.float64)
    competing_odds = np.fmax(initial_odds - masked_odds, 0)
    competing_odds[top_cells] = 0
    normalizer = 1 + competing_odds.sum(axis=1, keepdims=True)
    top_log_odds = initial_log_odds[top_cells][:, None]
    alternative_odds = np.exp(top_log_odds) + normalizer - competing_odds
    log_odds = np.log(masked_odds + competing_odds / alternative_odds)
    log_odds[top_cells] = (top_log_odds - np.log(normalizer))[:, 0]
    return log_odds


class CellDetectorFit(NamedTuple):
    """A detector for new rows, and the out-of-fold scores of the training cells."""

    detector: CellOutlierDetector
    scores: CellScores


def fit_cell_detector(
    distributions: FeatureDistributions,
    bin_indices: np.ndarray,
    *,
    seed: int,
    n_jobs: int | None,
    epoch_factor: float = 1.0,
    sample_weight: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    is_withheld: np.ndarray | None = None,
) -> CellDetectorFit:
    """Fit a detector to `bin_indices`, of shape (n_rows, n_features), and score those cells.

    The returned detector has the network of the first fold. The numeric cells in the mask
    `is_withheld` are scored, but count as missing in training.
    """
    coordinates = distributions.get_embedding_coordinates(bin_indices)
    training_bin_indices = bin_indices.copy()
    if is_withheld is not None:
        training_bin_indices[:, : is_withheld.shape[1]][is_withheld] = -1
    training_coordinates = distributions.get_embedding_coordinates(training_bin_indices)
    inputs = distributions.layout.make_inputs(training_coordinates)
    max_passes = MAX_PASSES if distributions.n_features <= MAX_NARROW_FEATURES else _WIDE_PASSES
    data = build_training_data(
        distributions, inputs, training_bin_indices, masked_only=True, sample_weight=sample_weight
    )
    # Mask about 1.5 cells in a row, because scoring masks one or two.
    mask_probability = float(np.clip(1.5 / distributions.n_features, 0.2, 0.5))

    def predict_fold(network: Network, rows: np.ndarray) -> np.ndarray:
        # The priors are estimated from these outputs, and `predict_masked` does not use them.
        detector = CellOutlierDetector(distributions, network, np.zeros(0), max_passes)
        return detector.predict_masked(coordinates[rows])

    with track_progress("Screening cells", 1) as report_progress:
        calibrated = fit_calibrated_networks(
            distributions,
            bin_indices,
            layout=distributions.layout,
            data=data,
            config=_NETWORK_CONFIG.replace_training(mask_probabilities=mask_probability),
            predict_rows=predict_fold,
            epoch_factor=epoch_factor,
            seed=seed,
            n_jobs=n_jobs,
            report_progress=report_progress,
            groups=groups,
        )
        detectors = [
            CellOutlierDetector(distributions, network, calibrated.prior_log_odds, max_passes)
            for network in calibrated.networks
        ]

        def rescore_fold(fold_index: int) -> CellScores:
            rows = calibrated.folds[fold_index].validation_rows
            return detectors[fold_index].rescore_without_top_outlier(
                bin_indices[rows], calibrated.predicted.select(rows)
            )

        fold_scores = run_jobs(rescore_fold, range(len(detectors)), n_jobs)

    scores = CellScores(np.empty(bin_indices.shape, np.float32), calibrated.predicted)
    for fold, validation_scores in zip(calibrated.folds, fold_scores, strict=True):
        scores.assign(fold.validation_rows, validation_scores)
    return CellDetectorFit(detectors[0], scores)
