"""Describe the columns and values of a table that no feature holds."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from steadynet.tables.parsing.missing_tokens import match_missing_non_text
from steadynet.tables.parsing.values import convert_to_arrow
from steadynet.tables.schema.aligned_table import RejectedCell
from steadynet.tables.schema.roles import OPTION_REASON, Role
from steadynet.utils.formatting import join_words

_MAX_LISTED_COLUMNS = 50


def describe_losses(
    unused_roles: Mapping[Hashable, Role], rejected: Iterable[RejectedCell]
) -> list[str]:
    """Return one message for the columns excluded by inference, and one for unreadable cells."""
    messages = []
    columns = [
        f"{column!r} ({role.reason})"
        for column, role in unused_roles.items()
        if role.reason != OPTION_REASON
    ]
    if columns:
        messages.append(
            f"Not used as inputs: {join_words(columns, _MAX_LISTED_COLUMNS)}. Set a column's "
            "entry in `roles` to use it, or to 'ignored' to silence this warning."
        )
    cells = [(column, value) for _, column, value, cause in rejected if cause == "unreadable"]
    if not cells:
        return messages
    texts = convert_to_arrow(np.array([str(value).strip() for _, value in cells], dtype=object))
    cells = [cells[index] for index in np.flatnonzero(~match_missing_non_text(texts, None))]
    if cells:
        examples = dict(reversed(cells))
        descriptions = [
            f"{count:,} in {column!r} (such as {examples[column]!r})"
            for column, count in Counter(column for column, _ in cells).items()
        ]
        listing = join_words(descriptions, _MAX_LISTED_COLUMNS)
        messages.append(f"Unreadable values count as missing: {listing}.")
    return messages
