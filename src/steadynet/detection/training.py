"""Out-of-fold training of the networks of the cell detector and the target detector."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from steadynet.detection.calibration import estimate_max_contamination, select_shrinkage
from steadynet.detection.contamination import compute_max_label_noise, estimate_contamination
from steadynet.detection.distributions import CellDistributions, FeatureDistributions
from steadynet.engine.config import NetworkConfig
from steadynet.engine.cross_fitting import Fold, FoldJob, cross_fit, make_folds
from steadynet.engine.embedding import EmbeddingLayout, train_embedding_network
from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.network import Network
from steadynet.engine.objectives import LossTerm
from steadynet.engine.trainer import TrainingData
from steadynet.utils.splitting import assign_folds

# The label noise rate that the softmax loss assumes, so that wrong labels do not flatten logits.
_ASSUMED_LABEL_NOISE = 0.15
# Limits the samples that a network sees over all epochs, and so the training time.
_MAX_TRAINING_SAMPLES = 1.2e6
# A wider table gets fewer folds and masked passes, whose cost grows with its width.
MAX_NARROW_FEATURES = 100
# Limits the float64 temporaries of the likelihood computation.
_BATCH_CELLS = 50_000


class CalibratedNetworks(NamedTuple):
    """A calibrated network for each fold, with the out-of-fold distribution of every cell.

    `prior_log_odds` is the logit of each feature's contamination.
    """

    networks: list[Network]
    folds: list[Fold]
    predicted: CellDistributions
    prior_log_odds: np.ndarray


def build_training_data(
    distributions: FeatureDistributions,
    inputs: InputMatrix,
    bin_indices: np.ndarray,
    *,
    masked_only: bool,
    sample_weight: np.ndarray | None = None,
) -> TrainingData:
    """Return the data for predicting the bin of every feature from `inputs`.

    With `masked_only`, a feature contributes to the loss only in rows where its input is masked.
    """
    n_numeric = distributions.n_numeric_features
    targets = np.where(bin_indices < 0, np.float32(np.nan), bin_indices.astype(np.float32))
    _, first_outputs = np.unique(distributions.output_feature_indices, return_index=True)
    loss_terms = []
    for feature_index, output_index in enumerate(first_outputs.tolist()):
        masked_column = feature_index if masked_only else -1
        if feature_index < n_numeric:
            loss_term = LossTerm(
                loss="ordinal",
                output_index=output_index,
                scale_index=n_numeric + feature_index,
                masked_column=masked_column,
                min_scale=distributions.min_scale,
            )
        else:
            priors = distributions.class_priors[feature_index - n_numeric]
            loss_term = LossTerm(
                loss="softmax",
                output_index=output_index,
                n_outputs=len(priors),
                masked_column=masked_column,
                loss_parameter=min(_ASSUMED_LABEL_NOISE, compute_max_label_noise(priors)),
            )
            targets[:, feature_index] -= distributions.bin_offsets[feature_index]
        loss_terms.append(loss_term)
    return TrainingData(
        inputs, targets, loss_terms, sample_weight, distributions.normal_score_edges
    )


def fit_calibrated_networks(
    distributions: FeatureDistributions,
    bin_indices: np.ndarray,
    *,
    layout: EmbeddingLayout,
    data: TrainingData,
    config: NetworkConfig,
    predict_rows: Callable[[Network, np.ndarray], np.ndarray],
    epoch_factor: float,
    seed: int,
    n_jobs: int | None,
    report_progress: Callable[[float], None],
    groups: np.ndarray | None = None,
) -> CalibratedNetworks:
    """Train one network for each fold, and calibrate all on the out-of-fold outputs.

    `predict_rows(network, row_indices)` returns a network's outputs for its validation rows.
    The amounts passed to `report_progress` sum to 1. Rows with equal `groups` share a fold.
    """
    n_rows = len(bin_indices)
    folds = _split_rows(n_rows, distributions.n_features, seed, groups)
    marginal_outputs = distributions.marginal_outputs
    config = config.scale_to_dataset(
        n_rows, data.inputs.n_columns, epoch_factor, _MAX_TRAINING_SAMPLES
    )

    def fit_network(job: FoldJob[NetworkConfig]) -> Network:
        return train_embedding_network(
            layout,
            data,
            job.config,
            initial_bias=marginal_outputs,
            seed=[seed, job.fold_index],
            rows=job.fold.training_rows,
            report_progress=lambda amount: report_progress(amount / len(folds)),
        ).network

    result = cross_fit(
        [config],
        folds,
        fit_network,
        predict_rows,
        n_outputs=len(marginal_outputs),
        n_jobs=n_jobs,
        dtype=np.float32,
        row_order=np.arange(n_rows),
    )
    networks = result.models[0]
    outputs = result.predictions[0]

    max_contamination = estimate_max_contamination(distributions, outputs, bin_indices)
    shrinkage = select_shrinkage(distributions, outputs, bin_indices, max_contamination)
    _apply_shrinkage(outputs, marginal_outputs, shrinkage)
    for network in networks:
        network.weights[-1][:] *= shrinkage
        _apply_shrinkage(network.biases[-1], marginal_outputs, shrinkage)

    predicted = _compute_log_likelihood_in_batches(distributions, outputs, bin_indices)
    log_ratios = distributions.get_outlier_log_probabilities(bin_indices) - predicted.log_likelihood
    contamination = estimate_contamination(log_ratios, max_contamination)
    return CalibratedNetworks(networks, folds, predicted, logit(contamination))


def _split_rows(n_rows: int, n_features: int, seed: int, groups: np.ndarray | None) -> list[Fold]:
    """Return 4 folds, or 2 for a wide table and from 5,000 rows up, where half of them suffice."""
    n_groups = n_rows if groups is None else len(np.unique(groups))
    n_folds = min(n_groups, 4 if n_rows < 5000 and n_features <= MAX_NARROW_FEATURES else 2)
    if n_folds < 2:
        return make_folds(np.zeros(n_rows, np.intp), 1)
    return make_folds(assign_folds(n_rows, n_folds, seed, groups=groups), n_folds)


def _apply_shrinkage(
    outputs: np.ndarray, marginal_outputs: np.ndarray, shrinkage: np.ndarray
) -> None:
    """Multiply the deviation of `outputs` from `marginal_outputs` by `shrinkage`, in place."""
    outputs *= shrinkage
    outputs += (1 - shrinkage) * marginal_outputs


def _compute_log_likelihood_in_batches(
    distributions: FeatureDistributions, outputs: np.ndarray, bin_indices: np.ndarray
) -> CellDistributions:
    predicted = CellDistributions.allocate(bin_indices.shape)
    batch_size = _BATCH_CELLS // distributions.n_features + 1
    for start in range(0, len(bin_indices), batch_size):
        rows = slice(start, start + batch_size)
        batch = distributions.compute_log_likelihood(outputs[rows], bin_indices[rows])
        predicted.assign(rows, batch)
    return predicted
