"""The base class of the Steady models: the order of the steps of `fit`, and batch prediction."""

import warnings
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from steadynet.engine.input_matrix import InputMatrix
from steadynet.engine.summary import summarize_networks
from steadynet.ensemble.hyperparameters import TRAINING_BUDGETS
from steadynet.ensemble.prediction import PredictFunction, predict_in_batches
from steadynet.ensemble.prediction_warnings import (
    build_row_warnings,
    describe_replaced_cells,
    detect_feature_drift,
)
from steadynet.ensemble.steps.decisions import apply_review
from steadynet.ensemble.steps.encoding import encode_features
from steadynet.ensemble.steps.feature_outliers import detect_feature_outliers
from steadynet.ensemble.steps.task import Calibration, Task
from steadynet.ensemble.steps.training_set import (
    TrainingTable,
    extract_training_set,
    infer_schema,
    list_distrusted_cells,
    list_distrusted_rows,
    mask_confirmed_features,
    resolve_sample_weight,
    split_training_table,
)
from steadynet.ensemble.training import EnsembleProblem
from steadynet.ensemble.training_summary import summarize_training
from steadynet.exceptions import DataLossWarning
from steadynet.preprocessing.target import (
    convert_target,
    drop_trailing_target,
    get_schema_options,
    warn_if_column_vector,
)
from steadynet.tables.format import Format
from steadynet.tables.schema.losses import describe_losses
from steadynet.tables.schema.schema import FeatureArrays, Schema
from steadynet.utils.parallel import effective_n_jobs, limit_blas_threads
from steadynet.utils.validation import check_choice, resolve_seed

# The assumed fraction of erroneous cells that hold plausible values and cannot be detected.
# Training simulates them with swap noise.
UNDETECTED_OUTLIER_FRACTION = 0.4


class PredictionsWithWarnings(NamedTuple):
    predictions: np.ndarray
    warnings: pd.api.extensions.ExtensionArray


class ScoringData(NamedTuple):
    """The arguments of a metric, for the rows that have a target."""

    y_true: np.ndarray
    y_pred: np.ndarray
    sample_weight: np.ndarray


@dataclass(eq=False, repr=False, kw_only=True)
class SteadyModel(BaseEstimator):
    """The shared parameters and methods. A subclass supplies the `Task` for its type of target."""

    effort: str = "default"
    screen: bool = True
    roles: Any = None
    missing_codes: Any = None
    valid_ranges: Any = None
    trusted_columns: Any = None
    random_state: Any = 0
    n_jobs: int | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        time: Any = None,
        decisions: Any = None,
    ) -> Self:
        """Detect outliers and train the ensemble. Rows without a target are ignored.

        Parameters
        ----------
        X : pandas or Polars DataFrame, array or Reading of shape (n_rows, n_columns)
        y : array-like of shape (n_rows,), or the name of a column of `X`
        sample_weight : array-like of shape (n_rows,), or the name of a column, optional
            Non-negative. Rows of zero weight are ignored.
        groups : array-like of shape (n_rows,), or the name of a column, optional
            Rows with the same value stay on one side of every internal split, so intervals and
            probabilities are calibrated for new groups. Duplicates and the repeated visits of a
            subject are grouped in any case.
        time : array-like of shape (n_rows,), or the name of a column, optional
            Numbers or dates. Calibration then uses the latest rows, predicted from earlier ones.
        decisions : path or DataFrame, optional
            Reviewed findings, as `audit` takes them. Accepted cells are corrected or blanked, and
            the detectors keep rejected ones. Also accepts `Audit.get_reviewed_cells()`.

        A column that `sample_weight` or `groups` names is not an input, and `predict` does not
        need it. A `time` column remains an input.
        """
        return self._fit(
            X,
            y,
            sample_weight=sample_weight,
            groups=groups,
            time=time,
            exposure=None,
            decisions=decisions,
        )

    def _fit(
        self,
        X: Any,
        y: Any,
        *,
        sample_weight: Any,
        groups: Any,
        time: Any,
        exposure: Any,
        decisions: Any,
    ) -> Self:
        self._check_parameters()
        warn_if_column_vector(y, stacklevel=3)
        seed = resolve_seed(self.random_state, method="random_state")
        screen = bool(self.screen)
        task = self._make_task()

        with limit_blas_threads():
            # Split the target and infer the schema.
            audit_options = {
                **get_schema_options(self),
                "random_state": seed,
                "n_jobs": self.n_jobs,
            }
            table = split_training_table(
                apply_review(X, y, decisions, audit_options),
                sample_weight=sample_weight,
                groups=groups,
                time=time,
                exposure=exposure,
                trusted_columns=self.trusted_columns,
                schema_options=get_schema_options(self),
            )
            screen_target = screen and not table.is_target_trusted
            schema = infer_schema(table, _get_file_format(X), screen=screen)
            schema, features, target = extract_training_set(
                table,
                schema,
                is_classification=is_classifier(self),
                screen=screen_target,
                seed=seed,
            )
            encoded_targets = task.encode_target(target)
            budget = TRAINING_BUDGETS[self.effort].scale_to_dataset(len(target.y))

            # Detect the outliers of the features, and encode the features.
            feature_outliers = detect_feature_outliers(
                schema,
                features,
                encoded_targets,
                screen=screen,
                epoch_factor=budget.detector_epoch_factor,
                seed=seed,
                n_jobs=self.n_jobs,
                trusted_columns=table.trusted_columns,
                trusted_cells=mask_confirmed_features(table, target, schema),
                sample_weight=target.sample_weight,
                groups=target.groups,
            )
            encoded = encode_features(
                schema,
                feature_outliers,
                encoded_targets,
                numeric_target=None if is_classifier(self) else target.convert_to_rates(target.y),
                seed=seed,
                groups=target.groups,
            )
            del features, feature_outliers  # Free the float64 features before training.

            # Detect the errors of the target, cross-validate, train and calibrate.
            problem = EnsembleProblem(
                layout=encoded.preprocessor.layout,
                coordinates=encoded.coordinates,
                y=target.y,
                sample_weight=target.sample_weight,
                groups=target.groups,
                repeat_factor=target.repeat_factor,
                time_ranks=target.time_ranks,
                budget=budget,
                seed=seed,
                n_jobs=self.n_jobs,
                swap_noise_probability=UNDETECTED_OUTLIER_FRACTION * encoded.contamination,
            )
            target_outliers, validation = task.cross_validate(problem, target, screen=screen_target)
            ensemble = task.train_ensemble(validation)
            calibration = task.calibrate(target, target_outliers, validation, ensemble)

            self.__dict__.pop("migrated_from_", None)
            self.preprocessor_ = encoded.preprocessor
            self.target_detector_ = target_outliers.detector
            self.members_ = ensemble.members
            self.loss_curves_ = ensemble.loss_curves
            self._set_calibration(calibration, table)
            self.target_name_ = table.target.name
            self.format_ = _get_file_format(X)
            self.distrusted_rows_ = list_distrusted_rows(
                table, target, calibration.is_target_outlier
            )
            self.distrusted_cells_ = list_distrusted_cells(
                table, target, schema, encoded.is_flagged
            )
            self.training_summary_ = summarize_training(
                table,
                target._replace(y=target_outliers.corrected),
                encoded,
                validation,
                self._predict_coordinates,
                seed,
            )
        return self

    @property
    def schema_(self) -> Schema:
        return self.preprocessor_.schema

    @property
    def n_features_in_(self) -> int:
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not all(isinstance(name, str) for name in self.schema_.columns):
            raise AttributeError(
                "feature_names_in_ is defined only if all column names of X were strings in fit."
            )
        return np.array(self.schema_.columns, dtype=object)

    def summary(self) -> pd.DataFrame:
        """Return one row per layer of each member, with the member's `recipe` and `weight`."""
        check_is_fitted(self)
        layers = summarize_networks(member.network for member in self.members_)
        links = [member.objective.link for member in self.members_]
        layers.loc[layers["layer"] == "output", "activation"] = links
        layer_members = [self.members_[index] for index in layers["network"]]
        return layers.assign(
            recipe=[member.config_name for member in layer_members],
            weight=[member.weight for member in layer_members],
        )

    def _make_task(self) -> Task[Calibration]:
        """Return the steps of `fit` that depend on the type of target."""
        raise NotImplementedError

    def _set_calibration(self, calibration: Any, table: TrainingTable) -> None:
        """Store the result of the task's `calibrate` as fitted attributes."""
        raise NotImplementedError

    def _predict_coordinates(self, coordinates: np.ndarray) -> np.ndarray:
        return self._predict_encoded(self.preprocessor_.layout.make_inputs(coordinates))

    def _predict_encoded(self, inputs: InputMatrix) -> np.ndarray:
        """Return the mean per unit of exposure, or the probabilities, as (n_rows, n_outputs)."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_choice("effort", self.effort, TRAINING_BUDGETS)
        check_choice("screen", self.screen, (True, False))
        effective_n_jobs(self.n_jobs)

    def _extract_features(self, X: Any) -> FeatureArrays:
        # check_is_fitted is slow enough to matter when predicting a single row.
        if not hasattr(self, "preprocessor_"):
            check_is_fitted(self)
        schema = self.preprocessor_.schema
        return schema.extract(drop_trailing_target(X, schema.columns, self.target_name_))

    def _predict_rows(self, X: Any, predict: PredictFunction) -> np.ndarray:
        """Apply `predict` to the encoded rows of `X`, and warn about drift and replaced cells."""
        features = self._extract_features(X)
        result = predict_in_batches(
            self.preprocessor_, features, predict, screen=self.screen, n_jobs=self.n_jobs
        )
        drift_messages = detect_feature_drift(
            self.preprocessor_, features.numeric_features, result.is_sentinel
        )
        for message in drift_messages + describe_replaced_cells(self.preprocessor_, result):
            warnings.warn(message, stacklevel=3)
        for message in describe_losses({}, features.rejected) if features.rejected else ():
            warnings.warn(message, DataLossWarning, stacklevel=3)
        return result.predictions

    def _predict_with_warnings(self, X: Any, predict: PredictFunction) -> PredictionsWithWarnings:
        """Apply `predict` to the encoded rows of `X`, and return a warning string per row."""
        features = self._extract_features(X)
        result = predict_in_batches(
            self.preprocessor_, features, predict, screen=self.screen, n_jobs=self.n_jobs
        )
        row_warnings = build_row_warnings(self.preprocessor_, X, features, result)
        return PredictionsWithWarnings(result.predictions, pd.array(row_warnings, dtype="str"))

    def _predict_for_scoring(
        self, X: Any, y: Any, sample_weight: Any, predictions: np.ndarray
    ) -> ScoringData:
        target = convert_target(self, X, y)
        has_target = ~np.isnan(target)
        weights = resolve_sample_weight(sample_weight, self.schema_.as_frame(X))
        return ScoringData(
            y_true=target[has_target],
            y_pred=predictions[has_target],
            sample_weight=weights[has_target],
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags


def _get_file_format(X: Any) -> Format | None:
    """Return the format of `X` if it is a `Reading`."""
    file_format = getattr(X, "format", None)
    return file_format if isinstance(file_format, Format) else None
