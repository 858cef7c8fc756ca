"""The reasons for each row's prediction: Shapley values on the input columns."""

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from steadynet.ensemble.decision_threshold import find_positive_index
from steadynet.ensemble.preprocessor import FeaturePreprocessor
from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.training_summary import count_background_rows
from steadynet.exceptions import InputError
from steadynet.inspection.encoded_rows import (
    EncodedRows,
    check_steady_model,
    encode_rows,
    get_coordinates,
    get_exposure,
    list_coordinate_columns,
    select_used_columns,
)
from steadynet.inspection.reasons import build_explanation
from steadynet.inspection.results import BASE_VALUE, Explanation
from steadynet.inspection.shapley import WeightedPredictor, estimate_shapley_values
from steadynet.tables.schema.schema import UNKNOWN
from steadynet.utils.dataframes import check_not_empty
from steadynet.utils.validation import check_integer


class _Contributions(NamedTuple):
    """The result of `explain_predictions`, and the class that each row explains, if any."""

    frame: pd.DataFrame
    classes: np.ndarray | None


def explain_predictions(
    model: Any, X: Any, *, class_label: Any = None, exposure: Any = None
) -> pd.DataFrame:
    """Return the Shapley value of each input column for each row of `X`.

    A value is the column's contribution to the difference between the row's prediction and the
    mean prediction on a synthetic background that resembles the training rows. A cell that the
    model replaces contributes as its replacement does, and raises the warning of `predict`.

    Parameters
    ----------
    model : fitted SteadyRegressor or SteadyClassifier
    X : table
    class_label : label, optional
        The class whose probability is explained. By default, the positive class of two (the
        last of `classes_`, unless the model names one), and otherwise each row's predicted class.
    exposure : array-like, number or column name, optional
        As in `predict`. It multiplies the whole row, `base_value` included.

    Returns
    -------
    DataFrame
        The index of `X`, one column per training column (0 for an unused one), and `base_value`.
        Each row sums to the prediction, or to the probability of the explained class.

    Examples
    --------
    >>> from steadynet import SteadyRegressor
    >>> from steadynet.tables.generated import houses
    >>> model = SteadyRegressor(effort="fast").fit(houses(500), "price")
    >>> rows = houses(3, seed=1)
    >>> np.allclose(explain_predictions(model, rows).sum(axis=1), model.predict(rows))
    True
    """
    check_steady_model(model, "explain_predictions")
    frame = model.schema_.as_frame(X)
    coordinates = model._predict_rows(frame, get_coordinates)
    return _compute_contributions(model, frame, coordinates, class_label, exposure).frame


def explain_rows(
    model: Any, X: Any, *, n_reasons: int = 3, class_label: Any = None, exposure: Any = None
) -> Explanation:
    """Return the values of `explain_predictions` with each row's `n_reasons` reasons in words.

    The result has a summary by column, and can be passed to `to_html` and `charts`.

    Examples
    --------
    >>> from steadynet import SteadyRegressor
    >>> from steadynet.tables.generated import houses
    >>> model = SteadyRegressor(effort="fast").fit(houses(500), "price")
    >>> list(explain_rows(model, houses(3, seed=1), n_reasons=2).reasons)
    ['reason_1', 'reason_2']
    """
    check_steady_model(model, "Explaining rows")
    check_integer("n_reasons", n_reasons, 1)
    frame = model.schema_.as_frame(X)
    check_not_empty(frame)
    encoded = encode_rows(model, frame)
    contributions = _compute_contributions(model, frame, encoded.coordinates, class_label, exposure)
    inputs = select_used_columns(model, frame)
    return build_explanation(
        contributions.frame,
        inputs=inputs,
        is_replaced=_find_replaced_cells(model, encoded, inputs),
        classes=contributions.classes,
        n_reasons=n_reasons,
    )


def get_background(model: Any) -> np.ndarray:
    """Return the embedding coordinates of the background rows of `model`."""
    if model.training_summary_ is None:
        return _build_background_from_encoder(model.preprocessor_)
    return model.training_summary_.background


def _compute_contributions(
    model: Any, X: pd.DataFrame, coordinates: np.ndarray, class_label: Any, exposure: Any
) -> _Contributions:
    output_indices = _select_outputs(model, coordinates, class_label)
    exposure_factors = get_exposure(model, X, exposure)
    # A feature of two columns, such as their ratio, is a player whose value they share equally.
    coordinate_columns = list_coordinate_columns(model.preprocessor_)
    players = {columns: index for index, columns in enumerate(dict.fromkeys(coordinate_columns))}
    shapley = estimate_shapley_values(
        model._predict_encoded,
        _list_member_predictors(model),
        coordinates,
        get_background(model),
        layout=model.preprocessor_.layout,
        player_indices=np.array([players[columns] for columns in coordinate_columns]),
        output_indices=output_indices,
        n_jobs=model.n_jobs,
    )

    columns = model.schema_.columns
    values = np.zeros((len(coordinates), len(columns) + 1))
    for player_columns, player_index in players.items():
        indices = [columns.index(column) for column in player_columns]
        values[:, indices] += shapley.values[:, [player_index]] / len(indices)
    values[:, -1] = shapley.base_values
    names = [f"input_{BASE_VALUE}" if column == BASE_VALUE else column for column in columns]
    frame = pd.DataFrame(values * exposure_factors, X.index, [*names, BASE_VALUE])
    frame.attrs["target"] = "the target" if model.target_name_ is None else str(model.target_name_)
    frame.attrs["task"] = "classification" if is_classifier(model) else "regression"
    return _Contributions(frame, model.classes_[output_indices] if is_classifier(model) else None)


def _list_member_predictors(model: Any) -> list[WeightedPredictor]:
    """Return the prediction function that `model` would have with each member alone."""
    predictors = []
    for member in model.members_:
        single_model = copy(model)
        single_model.members_ = [replace(member, weight=1.0)]
        predictors.append(WeightedPredictor(single_model._predict_encoded, member.weight))
    return predictors


def _select_outputs(model: Any, coordinates: np.ndarray, class_label: Any) -> np.ndarray:
    """Return the index of the output that each row explains."""
    if not is_classifier(model):
        if class_label is not None:
            raise InputError(
                f"The class {class_label!r} cannot be explained, because the model is a regressor."
            )
        return np.zeros(len(coordinates), np.intp)
    if class_label is not None:
        class_index = _find_class_index(class_label, model.classes_.tolist())
    elif len(model.classes_) > 2:
        return model._predict_coordinates(coordinates).argmax(axis=1)
    elif decision := getattr(model, "decision_threshold_", None):
        class_index = decision.positive_index
    else:
        class_index = 1
    return np.full(len(coordinates), class_index)


def _find_class_index(class_label: Any, classes: list[Any]) -> int:
    try:
        return find_positive_index(class_label, classes)
    except InputError as error:
        raise InputError(str(error).replace("positive_class", "class_label", 1)) from None


def _find_replaced_cells(model: Any, encoded: EncodedRows, inputs: pd.DataFrame) -> pd.DataFrame:
    """Return a mask, shaped like `inputs`, of the cells whose value the model did not use."""
    index_by_column = {column: index for index, column in enumerate(inputs)}
    is_replaced = np.zeros(inputs.shape, bool)
    for column, flags in zip(model.schema_.source_columns, encoded.is_replaced.T, strict=True):
        is_replaced[:, index_by_column[column]] |= flags
    for row_index, column, _, cause in encoded.features.rejected:
        if cause != "unknown level" or column not in model.schema_.text_columns:
            is_replaced[row_index, index_by_column[column]] = True
    return pd.DataFrame(is_replaced, inputs.index, inputs.columns)


def _build_background_from_encoder(preprocessor: FeaturePreprocessor) -> np.ndarray:
    """Return rows of independent columns, for a format 1 model, which has no training summary.

    The inner knots of a numeric feature approximate its quantiles.
    """
    schema = preprocessor.schema
    n_rows = count_background_rows(len(schema.source_columns))
    levels = (np.arange(n_rows) + 0.5) / n_rows
    rng = np.random.default_rng(0)
    numeric_features = np.empty((n_rows, len(schema.numeric_features)))
    for values, knots in zip(numeric_features.T, preprocessor.encoder.knots, strict=False):
        # Of many knots, the extremes are dropped too: they delimit fractions of a bin.
        inner_knots = knots[2:-2] if len(knots) > n_rows else knots[1:-1]
        values[:] = inner_knots[(rng.permutation(levels) * len(inner_knots)).astype(np.intp)]
    codes = np.full((n_rows, len(schema.categorical_features)), UNKNOWN, np.int32)
    for column_codes, feature in zip(codes.T, schema.categorical_features, strict=True):
        if feature.counts:
            cumulative_counts = np.cumsum(feature.counts)
            column_codes[:] = cumulative_counts.searchsorted(
                rng.permutation(levels) * sum(feature.counts)
            )
    batch = FeatureBatch.from_arrays(numeric_features, codes)
    return preprocessor.transform(batch, screen=False).coordinates
