"""The audit's repairs that a schema applies to raw cells: sentinel dates and misspellings."""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from steadynet.auditing.detectors.sentinel_dates import CONVENTIONAL_DAYS, find_sentinel_days
from steadynet.auditing.detectors.text.misspelling_model import (
    PRIOR_MISSPELLINGS,
    count_neighbor_pairs,
    find_misspellings,
)
from steadynet.auditing.findings import ERROR_PROBABILITY
from steadynet.preprocessing.privacy import MIN_SUPPORT
from steadynet.tables.parsing.categories import get_spelling
from steadynet.tables.parsing.values import convert_to_days
from steadynet.tables.schema.calendar import select_calendar_parts
from steadynet.tables.schema.schema import CategoricalFeature, Schema
from steadynet.utils.formatting import join_words
from steadynet.utils.spelling import TYPING_EDIT_KINDS, SpellingMatcher

# A conventional date this far from all training dates is a sentinel value in new rows too.
_MIN_UNSEEN_GAP_DAYS = 20 * 365
# In a larger vocabulary, most unknown values are new categories, and matching them is slow.
_MAX_VOCABULARY_SIZE = 2000
# Each pair of valid categories that look like a typing error lowers the odds of one by this weight.
_SIMILAR_PAIR_WEIGHT = 10


def add_repairs(
    schema: Schema,
    frame: pd.DataFrame,
    trusted_columns: Collection[Hashable],
    confirmed_cells: pd.DataFrame | None,
) -> Schema:
    """Return `schema` with `sentinel_dates` and `misspelling_odds` for the training `frame`.

    `schema` must still have its rare categories. No repair changes `trusted_columns`, or the cells
    in the mask `confirmed_cells`.
    """
    confirmed_values = {
        column: frame[column][mask.to_numpy()]
        for column, mask in ({} if confirmed_cells is None else confirmed_cells).items()
        if column in frame and mask.any()
    }
    for column in schema.date_formats:
        if column not in trusted_columns:
            schema = _add_sentinel_dates(schema, column, frame[column], confirmed_values)
    misspelling_odds = {}
    notes = list(schema.notes)
    for feature in schema.categorical_features:
        if feature.column in trusted_columns or frame[feature.column].dtype.kind != "O":
            continue
        confirmed_texts = set(map(get_spelling, confirmed_values.get(feature.column, ())))
        matcher = _fit_spelling_matcher(feature, confirmed_texts)
        if matcher is not None:
            misspelling_odds[feature.column] = matcher.prior_odds
            notes += _describe_corrections(feature, matcher)
    return replace(schema, misspelling_odds=misspelling_odds, notes=notes)


def _add_sentinel_dates(
    schema: Schema, column: Hashable, cells: pd.Series, confirmed_values: Mapping
) -> Schema:
    """Return `schema` with the sentinel dates of `column`, and the calendar parts of the rest."""
    column_format = schema.date_formats[column]
    times = convert_to_days(cells, column_format)
    times = times[np.isfinite(times)]
    days = np.floor(times)
    # Storing all distant conventional dates does not disclose which of them a few rows held.
    candidates = np.array(find_sentinel_days(np.r_[days, CONVENTIONAL_DAYS]))
    other_days = days[~np.isin(days, candidates)]
    if not len(candidates) or not len(other_days):
        return schema
    gaps = np.maximum(other_days.min() - candidates, candidates - other_days.max())
    is_distant = np.isin(candidates, CONVENTIONAL_DAYS) & (gaps > _MIN_UNSEEN_GAP_DAYS)
    is_supported = np.array([np.count_nonzero(days == day) >= MIN_SUPPORT for day in candidates])
    sentinel_days = candidates[is_distant | is_supported]
    if column in confirmed_values:
        confirmed_days = np.floor(convert_to_days(confirmed_values[column], column_format))
        sentinel_days = np.setdiff1d(sentinel_days, confirmed_days)

    is_sentinel = np.isin(days, sentinel_days)
    features = schema.numeric_features
    notes = list(schema.notes)
    if is_sentinel.any():
        parts = ["days", *select_calendar_parts(times[~is_sentinel])]
        features = [item for item in features if item.column != column or item.date_part in parts]
        dates = np.unique(days[is_sentinel]).astype("M8[D]").astype(str).tolist()
        notes.append(
            f"Sentinel dates count as missing in column {column!r}: {join_words(dates)} "
            f"({is_sentinel.sum():,} cell(s)). List the column in `trusted_columns` to keep them."
        )
    sentinel_dates = {**schema.sentinel_dates, column: sentinel_days.tolist()}
    return replace(schema, numeric_features=features, sentinel_dates=sentinel_dates, notes=notes)


def _fit_spelling_matcher(
    feature: CategoricalFeature, confirmed_texts: set[str]
) -> SpellingMatcher | None:
    """Return a matcher for the stored categories, or None if it would change valid values.

    The audit's model sees the rare categories too, so it decides which values are valid.
    """
    texts = feature.categories
    # Categories are ordered by decreasing count.
    n_stored = sum(count >= MIN_SUPPORT for count in feature.counts)
    if not n_stored or len(texts) > _MAX_VOCABULARY_SIZE:
        return None
    pairs = find_misspellings(texts, np.array(feature.counts))
    pairs = pairs[pairs["probability"] >= ERROR_PROBABILITY]
    misspellings = {texts[index] for index in pairs["text"]} - confirmed_texts
    valid_texts = [text for text in texts if text not in misspellings]
    n_rare_valid = len(set(texts[n_stored:]) - misspellings)
    n_similar_pairs = count_neighbor_pairs(valid_texts)[TYPING_EDIT_KINDS].sum()
    valid_weight = (1 + n_rare_valid) * (1 + _SIMILAR_PAIR_WEIGHT * n_similar_pairs)
    matcher = SpellingMatcher(
        categories=texts[:n_stored],
        counts=feature.counts[:n_stored],
        prior_odds=float((PRIOR_MISSPELLINGS + len(misspellings)) / valid_weight),
    )
    matches = matcher.match_texts(texts[n_stored:]).keys()
    is_precise = len(matches & misspellings) >= ERROR_PROBABILITY * len(matches)
    return matcher if is_precise and matches.isdisjoint(confirmed_texts) else None


def _describe_corrections(feature: CategoricalFeature, matcher: SpellingMatcher) -> list[str]:
    """Return one note that lists the corrected training values, if there are any."""
    matches = matcher.match_texts(feature.categories[len(matcher.categories) :])
    corrections = [f"{text!r} as {feature.categories[index]!r}" for text, index in matches.items()]
    if not corrections:
        return []
    return [
        f"Read misspellings in column {feature.column!r}: {join_words(corrections)}. List the "
        "column in `trusted_columns` to keep them."
    ]
