"""Export of `TextEncodingStage`, with ONNX Runtime's operator `com.microsoft.Tokenizer`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from steadynet.ensemble.stages.base import FeatureBatch
from steadynet.ensemble.stages.text_encoding import TextEncodingStage
from steadynet.onnx_export.tracing import RUNTIME_DOMAIN
from steadynet.preprocessing.text.encoder import TextEncoder
from steadynet.preprocessing.text.ngrams import (
    MAX_NGRAM_LENGTH,
    MAX_READ_CHARACTERS,
    SPACE_SYMBOL,
    SYMBOL_BITS,
    UNKNOWN_SYMBOL,
    NgramVocabulary,
)
from steadynet.preprocessing.text.numbers import FRACTION_PATTERN, NUMBER_PATTERN, NumberLabel
from steadynet.tables.schema.schema import MISSING

# A batch holds one count per row and n-gram, and is padded to the length of its longest text.
MAX_BATCH_SIZE = 32


def export_text_encoding(stage: TextEncodingStage, batch: FeatureBatch) -> FeatureBatch:
    columns = [batch.numeric_features]
    for index, encoder in enumerate(stage.encoders):
        texts = batch.texts[:, [index]]
        features = texts.graph.map_batches(partial(_encode_texts, encoder), [texts], MAX_BATCH_SIZE)
        is_missing = batch.categorical_features[:, [stage.feature_indices[index]]] == MISSING
        columns.append(np.where(is_missing, np.nan, features))
    return replace(batch, numeric_features=np.hstack(columns))


def _encode_texts(encoder: TextEncoder, texts: Any) -> Any:
    """Export `TextEncoder.transform` for `texts` of shape (n_rows, 1)."""
    # The tokenizer rejects an empty tensor, so one row is appended and then removed.
    texts = texts.apply_operator("Concat", np.array([[""]], dtype=object), axis=0)[:, 0]
    numbers = [_extract_number(texts, label) for label in encoder.number_labels]
    features: Any = np.hstack([_project_ngrams(encoder, texts).astype(np.float64), *numbers])
    return features.apply_operator("Slice", [0], [-1], [0])


def _project_ngrams(encoder: TextEncoder, texts: Any) -> Any:
    vocabulary = encoder.vocabulary
    symbols = {
        character: symbol
        for symbol, characters in enumerate(vocabulary.alphabet, SPACE_SYMBOL)
        for character in characters
    }
    characters = _tokenize(texts, separators=[""])[:, :MAX_READ_CHARACTERS]
    symbol_ids = _encode_labels(characters, symbols, UNKNOWN_SYMBOL)
    if not len(vocabulary.keys):
        return symbol_ids[:, :1] * np.full(encoder.weights.shape[1], np.nan)
    vectors = np.minimum(_count_ngrams(vocabulary, symbol_ids), 1) * vocabulary.idf
    # Without a known n-gram, 0 / 0 gives NaN.
    return (vectors @ encoder.weights) / np.sqrt((vectors * vectors).sum(axis=1, keepdims=True))


def _count_ngrams(vocabulary: NgramVocabulary, symbol_ids: Any) -> Any:
    shifts = SYMBOL_BITS * np.arange(MAX_NGRAM_LENGTH)[::-1]
    key_symbols = (vocabulary.keys[:, None] >> shifts) % 2**SYMBOL_BITS
    lengths = np.count_nonzero(key_symbols, axis=1)
    max_length = int(lengths.max())
    return symbol_ids.apply_operator(
        "TfIdfVectorizer",
        dtype=np.float32,
        mode="TF",
        min_gram_length=1,
        max_gram_length=max_length,
        max_skip_count=0,
        # Despite its name, this is the offset in the pool of the n-grams of each length.
        ngram_counts=[int(lengths[lengths <= length].sum()) for length in range(max_length)],
        ngram_indexes=list(range(len(lengths))),
        pool_int64s=key_symbols[key_symbols > 0].tolist(),
    )


def _extract_number(texts: Any, label: NumberLabel) -> Any:
    """Export `extract_numbers` for one label, with a result of shape (n_rows, 1)."""
    tokens = _find_first_match(_find_first_match(texts, label.pattern), NUMBER_PATTERN)
    digit_values = {str(digit): digit for digit in range(10)}
    digits = _encode_labels(_tokenize(tokens, separators=[""]), digit_values, -1)
    is_digit = (digits >= 0).astype(np.float64)
    exponents = is_digit.apply_operator("CumSum", 1, exclusive=1, reverse=1)
    integers = (is_digit * digits * 10.0**exponents).sum(axis=1, keepdims=True)

    fractions = _tokenize(_find_first_match(tokens, FRACTION_PATTERN), separators=[""])
    is_decimal = (_encode_labels(fractions, digit_values, -1) >= 0).astype(np.float64)
    numbers = integers / 10.0 ** is_decimal.sum(axis=1, keepdims=True)
    return np.where(is_digit.sum(axis=1, keepdims=True) > 0, numbers, np.nan)


def _find_first_match(texts: Any, pattern: str) -> Any:
    """Return each text's first match of `pattern`, or else a mark that holds no digit."""
    # Without a match in any row, the tokenizer would return no column at all.
    tokens = _tokenize(texts, tokenexp=pattern)
    padding = texts[:, None].apply_operator("Shape", dtype=np.int64)
    padding = texts.graph.add_node("Expand", object, np.array([[""]], dtype=object), padding)
    return tokens.apply_operator("Concat", padding, padding, axis=1)[:, 1]


def _tokenize(texts: Any, **attributes: Any) -> Any:
    """Return each text's tokens between a start and an end mark, padded with ""."""
    return texts.apply_operator(
        "Tokenizer", domain=RUNTIME_DOMAIN, mark=1, mincharnum=1, pad_value="", **attributes
    )


def _encode_labels(tokens: Any, codes: dict[str, int], default: int) -> Any:
    return tokens.apply_operator(
        "LabelEncoder",
        dtype=np.int64,
        domain="ai.onnx.ml",
        keys_strings=list(codes),
        values_int64s=list(codes.values()),
        default_int64=default,
    )
