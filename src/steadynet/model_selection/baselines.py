"""The estimators that a study can construct by name."""

from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline

import steadynet
from steadynet.model_selection.dataset import Dataset
from steadynet.model_selection.estimators import CalibratedClassifier, LogLinearRegressor
from steadynet.model_selection.metrics import POWER_BY_DEVIANCE
from steadynet.preprocessing.column_coder import ColumnCoder

MODEL_NAMES = (
    "steady",
    "network",
    "linear",
    "svm",
    "neighbours",
    "forest",
    "boosting",
    "adaboost",
    "constant",
)
# Below this row count, boosting uses fewer and smaller trees.
SMALL_DATASET_THRESHOLD = 1000
# With fewer non-zero targets, the validation set of early stopping holds too few of them.
MIN_EARLY_STOPPING_EVENTS = 300
# An MLP processes about this many rows in total, within a range of 10 to 200 epochs.
MLP_TRAINING_ROW_BUDGET = 800_000


def make_baseline(name: str, dataset: Dataset, **mlp_parameters: Any) -> Any:
    """Return the unfitted estimator `name`, one of `MODEL_NAMES`, with the encoding it requires.

    `mlp_parameters` override the defaults of the model "network".
    """
    if name == "constant":
        return DummyClassifier() if dataset.is_classification else DummyRegressor()
    if name == "steady":
        options = dict(dataset.schema_options)
        options["trusted_columns"] = dataset.trusted_columns or None
        if dataset.is_classification:
            return steadynet.SteadyClassifier(random_state=None, **options)
        return steadynet.SteadyRegressor(random_state=None, **options)
    if name == "network":
        estimator = _make_mlp(dataset, mlp_parameters)
    elif name == "boosting":
        estimator = _make_gradient_boosting(dataset)
    else:
        estimator = _make_sklearn_estimator(name, dataset)
    return Pipeline([("code", ColumnCoder(**dataset.schema_options)), ("model", estimator)])


def get_estimator_name(estimator: Any) -> str:
    """Return the class name of `estimator`, or of the last step of a pipeline."""
    final_estimator = estimator[-1] if isinstance(estimator, Pipeline) else estimator
    return type(final_estimator).__name__


def _make_mlp(dataset: Dataset, overrides: dict[str, Any]) -> Any:
    """Return an MLP whose batch size and epoch count are scaled to `dataset.n_rows`."""
    parameters = {
        "solver": "adamw",
        "adam_schedule": "warmup_decay",
        "learning_rate_init": 0.005,
        "weight_decay": 0.1,
        "batch_size": int(np.clip(dataset.n_rows // 200, 32, 512)),
        "max_iter": int(np.clip(MLP_TRAINING_ROW_BUDGET // dataset.n_rows, 10, 200)),
        "early_stopping": dataset.n_rows >= 100,
        "n_iter_no_change": 200,
        **overrides,
    }
    mlp: Any
    if dataset.is_classification:
        mlp = steadynet.MLPClassifier(**parameters)
    else:
        mlp = steadynet.MLPRegressor(scale_target=True, **parameters)
    # Raise for an invalid parameter now, instead of reporting a failed fit after the study.
    mlp.validate_parameters()
    return mlp


def _make_sklearn_estimator(name: str, dataset: Dataset) -> Any:
    """Return the scikit-learn estimator `name`, with defaults wherever they suit any row count."""
    from sklearn import compose, ensemble, linear_model, neighbors, preprocessing, svm

    is_classification = dataset.is_classification
    n_neighbors = min(5, dataset.n_rows // 3)
    match name:
        case "linear" if is_classification:
            return linear_model.LogisticRegression(max_iter=1000, tol=1e-3)
        case "linear" if dataset.deviance:
            return LogLinearRegressor(POWER_BY_DEVIANCE[dataset.deviance])
        case "linear":
            return linear_model.RidgeCV(np.logspace(-3, 3, 7))
        case "svm" if is_classification:
            return CalibratedClassifier(svm.SVC())
        case "svm":
            scaler = preprocessing.StandardScaler()
            return compose.TransformedTargetRegressor(svm.SVR(), transformer=scaler)
        case "neighbours" if is_classification:
            return neighbors.KNeighborsClassifier(n_neighbors=n_neighbors)
        case "neighbours":
            return neighbors.KNeighborsRegressor(n_neighbors=n_neighbors)
        case "forest" if is_classification:
            return ensemble.RandomForestClassifier()
        case "forest":
            return ensemble.RandomForestRegressor()
        case "adaboost" if is_classification:
            return ensemble.AdaBoostClassifier()
        case "adaboost":
            return ensemble.AdaBoostRegressor()
    raise ValueError(f"Unknown model name {name!r}.")


def _make_gradient_boosting(dataset: Dataset) -> Any:
    """Return a histogram gradient boosting estimator scaled to the shape of `dataset`."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    # A leaf costs one histogram per feature regardless of its row count, so small or wide
    # datasets get fewer leaves and bins.
    is_small = dataset.n_rows < max(SMALL_DATASET_THRESHOLD, 20 * dataset.n_encoded_features)
    base_iterations = 50 if is_small else 100
    # Each iteration fits one tree per class.
    n_iterations = max(20, base_iterations // max(1, dataset.n_classes // 3))
    if dataset.is_classification:
        estimator_class = HistGradientBoostingClassifier
    else:
        estimator_class = HistGradientBoostingRegressor
    estimator = estimator_class(
        max_iter=n_iterations,
        learning_rate=0.1 if n_iterations == 100 else 0.2,
        max_leaf_nodes=8 if is_small else 31,
        max_bins=63 if is_small else 255,
        min_samples_leaf=int(np.clip(dataset.n_rows // 50, 2, 20)),
        early_stopping=False,
    )
    if dataset.deviance:
        # Rare events carry little signal per row, so the default trees overfit them.
        estimator.set_params(
            loss="poisson",
            max_leaf_nodes=8,
            min_samples_leaf=int(np.clip(dataset.n_rows // 50, 2, 200)),
            early_stopping=bool(np.count_nonzero(dataset.y_encoded) >= MIN_EARLY_STOPPING_EVENTS),
        )
    return estimator
