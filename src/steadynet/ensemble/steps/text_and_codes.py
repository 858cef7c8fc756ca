"""Select the columns that are also text or codes, and fit the encoders of the texts."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.text_encoding import TextEncodingStage
from steadynet.preprocessing.codes import measure_code_effect
from steadynet.preprocessing.privacy import MIN_SUPPORT, pool_rare_categories
from steadynet.preprocessing.target_encoding import CARDINALITY_THRESHOLD
from steadynet.preprocessing.text.encoder import TextColumn, fit_text_encoder, is_predictive
from steadynet.tables.schema.roles import OPTION_REASON
from steadynet.tables.schema.schema import UNKNOWN, FeatureArrays, Schema
from steadynet.tables.schema.texts import check_text_lengths, convert_to_texts
from steadynet.utils.splitting import sample_rows

MAX_TEST_ROWS = 10_000
MAX_TESTED_CLASSES = 8
# A categorical column is tested as text if it has many categories, or this fraction of its rows
# is in pooled ones.
MIN_POOLED_FRACTION = 0.05
# A code must explain this fraction of the target's variance.
MIN_CODE_EFFECT = 0.01
MAX_CODE_COLUMNS = 4
# Each singular vector is one more input of every network. The text columns share the total.
MAX_TOTAL_COMPONENTS = 24
MAX_COMPONENTS = 20
MIN_COMPONENTS = 3
MIN_ROWS_PER_COMPONENT = 100


class TextStageFit(NamedTuple):
    """A stage, and the features that it appends for the training rows, computed out of fold."""

    stage: TextEncodingStage
    features: np.ndarray


def add_texts_and_codes(
    schema: Schema,
    frame: pd.DataFrame,
    arrays: FeatureArrays,
    y: np.ndarray,
    *,
    is_classification: bool,
    seed: int,
) -> Schema:
    """Return `schema` with the text and code columns that predict `y`; itself if there is none.

    `arrays` holds the features of `frame`. `y` holds numbers or class indices, and NaN if missing.
    A text column is also a categorical feature, which may have no category.
    """
    rows = np.flatnonzero(~np.isnan(y))
    rows = rows[sample_rows(len(rows), MAX_TEST_ROWS)]
    candidates = _list_text_candidates(schema, arrays)
    if candidates:
        rows = _drop_copies(frame, candidates, arrays, y, rows)
    targets = _encode_test_targets(y[rows], is_classification)
    sample = FeatureBatch.from_arrays(
        arrays.numeric_features[rows], arrays.categorical_features[rows]
    )
    text_columns = []
    for column in candidates:
        check_text_lengths(column, frame[column], frame.index)
        role = schema.roles[column]
        is_required = role.kind == "text" and (
            role.reason == OPTION_REASON or not schema.source_columns
        )
        texts = convert_to_texts(frame[column].iloc[rows])
        candidate = _make_text_column(schema, column, texts, sample, targets, groups=rows)
        if is_required or (len(rows) > 2 * MIN_SUPPORT and is_predictive(candidate, seed)):
            text_columns.append(column)

    added_columns = _select_code_columns(schema, frame, rows, sample, targets)
    added_columns += [column for column in text_columns if column not in schema.source_columns]
    if not added_columns and not text_columns:
        return schema
    schema = pool_rare_categories(schema.add_categories(frame, added_columns))
    return replace(schema, text_columns=text_columns)


def fit_text_stage(
    schema: Schema, features: FeatureBatch, targets: np.ndarray, groups: np.ndarray, seed: int
) -> TextStageFit:
    """Fit an encoder to each column of `features.texts`. Rows with equal `groups` share a fold."""
    n_components = min(MAX_TOTAL_COMPONENTS, len(targets) // MIN_ROWS_PER_COMPONENT)
    n_components = min(n_components // len(schema.text_columns), MAX_COMPONENTS)
    fits = [
        fit_text_encoder(
            _make_text_column(schema, column, texts, features, targets, groups),
            max(n_components, MIN_COMPONENTS),
            seed,
        )
        for column, texts in zip(schema.text_columns, features.texts.T, strict=True)
    ]
    stage = TextEncodingStage(
        encoders=[fit.encoder for fit in fits], feature_indices=schema.text_feature_indices
    )
    return TextStageFit(stage, np.hstack([fit.features for fit in fits]))


def _drop_copies(
    frame: pd.DataFrame,
    text_columns: list[Hashable],
    arrays: FeatureArrays,
    y: np.ndarray,
    rows: np.ndarray,
) -> np.ndarray:
    """Return `rows` without exact copies, which would let any text predict the target."""
    texts = [convert_to_texts(frame[column].iloc[rows]) for column in text_columns]
    text_ids = [pd.factorize(values)[0] for values in texts]
    values = [y[rows], arrays.numeric_features[rows], arrays.categorical_features[rows], *text_ids]
    return rows[~pd.DataFrame(np.column_stack(values)).duplicated().to_numpy()]


def _encode_test_targets(y: np.ndarray, is_classification: bool) -> np.ndarray:
    """Return normal scores, or indicators of the most frequent classes, as (n_rows, n_targets)."""
    if not is_classification:
        return ndtri(pd.Series(y).rank().to_numpy() / (len(y) + 1))[:, None]
    classes = pd.Series(y).value_counts().index.to_numpy()
    n_classes = np.clip(len(classes) - 1, 1, MAX_TESTED_CLASSES)
    return np.equal.outer(y, classes[:n_classes]).astype(np.float64)


def _list_text_candidates(schema: Schema, arrays: FeatureArrays) -> list[Hashable]:
    """Return the columns of free text, of string IDs and of many categories, in table order."""
    candidates = set(schema.list_free_text_columns())
    for feature, codes in zip(
        schema.categorical_features, arrays.categorical_features.T, strict=True
    ):
        has_many_categories = len(feature.categories) > CARDINALITY_THRESHOLD
        is_inferred = schema.roles[feature.column].reason != OPTION_REASON
        if is_inferred and (has_many_categories or np.mean(codes == UNKNOWN) > MIN_POOLED_FRACTION):
            candidates.add(feature.column)
    return [column for column in schema.columns if column in candidates]


def _make_text_column(
    schema: Schema,
    column: Hashable,
    texts: np.ndarray,
    features: FeatureBatch,
    targets: np.ndarray,
    groups: np.ndarray,
) -> TextColumn:
    values = [*features.numeric_features.T, *features.categorical_features.T]
    covariates = [
        covariate
        for source, covariate in zip(schema.source_columns, values, strict=True)
        if source != column
    ]
    # In a script without spaces, an address or a product name also gets the role "id".
    is_identifier = schema.roles[column].kind == "id"
    is_identifier = is_identifier and np.mean([text.isascii() for text in texts]) > 0.5
    return TextColumn(texts, bool(is_identifier), covariates, targets, groups)


def _select_code_columns(
    schema: Schema, frame: pd.DataFrame, rows: np.ndarray, sample: FeatureBatch, targets: np.ndarray
) -> list[Hashable]:
    """Return the numeric columns with the largest effects as codes. `sample` holds the `rows`."""
    effects = {
        feature.column: measure_code_effect(values, targets)
        for feature, values in zip(schema.numeric_features, sample.numeric_features.T, strict=True)
        if feature.date_part is None and schema.roles[feature.column].reason != OPTION_REASON
    }
    columns = [
        column
        for column in sorted(effects, key=effects.__getitem__, reverse=True)
        if effects[column] > MIN_CODE_EFFECT and _has_plain_digits(frame[column].iloc[rows])
    ]
    return columns[:MAX_CODE_COLUMNS]


def _has_plain_digits(values: pd.Series) -> bool:
    """Return whether nearly all cells are written without a unit or a thousands separator."""
    return bool(np.mean([text.isdigit() for text in convert_to_texts(values) if text]) > 0.9)
