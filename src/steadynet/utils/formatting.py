"""Formatting of numbers, user text and results for terminals, JSON and notebooks."""

import math
from collections.abc import Iterable
from html import escape
from typing import Any

import numpy as np
import pandas as pd

_MAX_NOTEBOOK_ROWS = 20


def format_number(value: float) -> str:
    """Format with four significant digits, or from 1,000 to 1e15 as a comma-separated integer."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def sanitize_text(value: object, max_length: int | None = None) -> str:
    """Truncate `str(value)` to `max_length`, and replace non-printable characters with spaces.

    Examples
    --------
    >>> sanitize_text("two\\nlines of text", max_length=10)
    'two lines…'
    """
    text = str(value)
    if max_length is not None and len(text) > max_length:
        text = text[: max_length - 1] + "…"
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else " " for character in text)


def join_words(words: list[str], max_words: int = 5) -> str:
    """Join `words` as an English list of at most `max_words` items, counting the omitted ones.

    Examples
    --------
    >>> join_words(["a", "b", "c"]), join_words(["a", "b", "c", "d"], max_words=3)
    ('a, b and c', 'a, b and 2 more')
    """
    if len(words) > max_words:
        n_listed = max_words - 1
        words = [*words[:n_listed], f"{len(words) - n_listed:,} more"]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"


def to_json_compatible(value: Any) -> Any:
    """Convert `value` recursively to strict JSON types.

    A data frame becomes a list of row dicts. Missing and non-finite values become None.
    """
    if isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, dict):
        return {str(key): to_json_compatible(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json_compatible(item) for item in value]
    if isinstance(value, np.number | np.bool_):
        value = value.item()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return value
    return None if pd.isna(value) is True else str(value)


def render_notebook_html(sentences: Iterable[str], frame: pd.DataFrame) -> str:
    """Render `sentences` as a list, followed by the first rows of `frame`, for `_repr_html_`."""
    items = "".join(f"<li>{escape(sentence)}</li>" for sentence in sentences)
    head = frame.head(_MAX_NOTEBOOK_ROWS)
    table = head.to_html(index=False, float_format=format_number, na_rep="") if len(head) else ""
    if len(head) < len(frame):
        table += f"<p>The first {len(head)} of {len(frame):,} lines.</p>"
    # The CSS classes prevent MathJax 2 and 3 from typesetting a column name such as $x^2$.
    return f'<div class="tex2jax_ignore mathjax_ignore"><ul>{items}</ul>{table}</div>'
