"""Locate the cell of each line of a findings file, and interpret its decision."""

import re
import warnings
from collections.abc import Hashable
from difflib import get_close_matches
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steadynet.auditing.review.cell_values import ColumnCells, is_spreadsheet_conversion
from steadynet.auditing.review.findings_file import DecisionTable
from steadynet.auditing.review.fingerprints import FingerprintIndex
from steadynet.exceptions import InputError, StaleDecisionWarning
from steadynet.tables.format import Reading
from steadynet.tables.parsing.categories import normalize_category
from steadynet.utils.dataframes import as_frame

# Findings of these kinds describe a row or a column, so accepting one changes no cell.
NON_CELL_KINDS = ("duplicate", "capped")
_ACTIONS = {
    "accept": "accept",
    "accepted": "accept",
    "reject": "reject",
    "rejected": "reject",
    "blank": "blank",
}
# In a text column these could be values, but they are more likely to be meant as a verdict.
_AMBIGUOUS_WORDS = re.compile(
    r"[ynxar?-]|yes|no|ok(ay)?|true|false|maybe|unsure|keep|skip|ignore|wrong|right|correct|"
    r"(in)?valid|fix|delete|remove|approved?|confirm(ed)?"
)
# "acept" and "rejcet" are at least this similar to an action.
_TYPO_SIMILARITY = 0.8
# A spreadsheet translates the TRUE of the column `sure`.
_TRUE_WORDS = re.compile(
    r"1|wahr|vrai|verdadei?ro|vero|waar|san[tdn]|tosi|pra[wv]da|igaz|doğru|истина"
)
_MAX_REPORTED_LINES = 10


class Decision(NamedTuple):
    """A decision on the cell at `position` in `column`.

    `action` is "accept", "reject", "blank" or "correct". `value` is the correction; for "accept",
    it is the sure value that the reviewer saw, or None. `kind` and `issue` may be "".
    """

    position: int
    column: Hashable
    action: str
    value: Any
    text: str
    kind: str
    issue: str
    origin: str

    @property
    def is_about_cell(self) -> bool:
        return self.kind not in NON_CELL_KINDS or self.action in ("blank", "correct")


class MatchedDecisions(NamedTuple):
    """The decisions that apply, and a message for each line that no longer matches a cell."""

    decisions: list[Decision]
    stale_messages: list[str]


class _StaleDecisionError(Exception):
    """Raised for a line whose cell has changed or is no longer in the table."""


def match_decisions(
    table: DecisionTable, source: Reading | pd.DataFrame, key: tuple[Hashable, ...]
) -> MatchedDecisions:
    """Match the lines of `table` to cells. Malformed lines raise InputError; stale ones warn."""
    matcher = _LineMatcher(source, key, table.decimal)
    decisions: dict[tuple[Any, ...], Decision] = {}
    stale_messages = []
    errors = []
    for line in table.lines.itertuples(index=False):
        try:
            for decision in matcher.match_line(line):
                subject = "" if decision.is_about_cell else decision.kind
                first = decisions.setdefault(
                    (decision.position, decision.column, subject), decision
                )
                if (first.action, first.value) != (decision.action, decision.value):
                    raise InputError(f"it contradicts {first.origin}, which decides the same cell")
        except _StaleDecisionError as error:
            stale_messages.append(f"{line.origin}: the decision is ignored, because {error}.")
        except InputError as error:
            errors.append(f"{line.origin}: {error}.")
    if errors:
        raise InputError(" ".join(_truncate_messages(errors)))
    stale_messages = _truncate_messages(stale_messages)
    if stale_messages:
        warnings.warn(" ".join(stale_messages), StaleDecisionWarning, stacklevel=4)
    return MatchedDecisions(list(decisions.values()), stale_messages)


def _truncate_messages(messages: list[str]) -> list[str]:
    """Keep the first messages, and only the line numbers of the others."""
    if len(messages) <= _MAX_REPORTED_LINES:
        return messages
    omitted = messages[_MAX_REPORTED_LINES:]
    numbers = [message.partition(": ")[0].rpartition(" ")[2] for message in omitted[:100]]
    return [*messages[:_MAX_REPORTED_LINES], f"So for {len(omitted):,} more: {', '.join(numbers)}."]


class _LineMatcher:
    def __init__(
        self, source: Reading | pd.DataFrame, key: tuple[Hashable, ...], decimal: str | None
    ) -> None:
        self._source = source
        self._table = as_frame(source)
        self._key = key
        self._decimal = decimal
        self._names = {normalize_category(str(name)): name for name in self._table.columns}
        self._names |= {str(name).strip(): name for name in self._table.columns}
        self._columns: dict[Hashable, ColumnCells] = {}

    @cached_property
    def _fingerprints(self) -> FingerprintIndex:
        return FingerprintIndex(self._table)

    @cached_property
    def _row_labels(self) -> ColumnCells:
        return ColumnCells(pd.DataFrame({"row": self._table.index.to_flat_index()}), "row", None)

    def match_line(self, line: Any) -> list[Decision]:
        """Return the decision of `line`, once for each row that it cannot tell apart."""
        if not line.column or not (line.key or line.cell_id or line.row or line.line):
            raise InputError("a decision needs a `column`, and a `key`, `row` or `line`")
        cells = self._get_column(line.column)
        action = _parse_action(line.decision, cells)
        value = None
        if action == "correct":
            is_quoted = len(line.decision) > 2 and line.decision[0] == line.decision[-1] == '"'
            value = cells.parse_value(line.decision[1:-1] if is_quoted else line.decision)
        elif (
            action == "accept"
            and line.expected
            and _TRUE_WORDS.fullmatch(normalize_category(line.sure))
        ):
            try:
                value = cells.parse_value(line.expected)
            except InputError:  # A spreadsheet rewrote it; the audit's own correction applies.
                value = None
        return [
            Decision(
                position=position,
                column=cells.name,
                action=action,
                value=value,
                text=line.decision if action == "correct" else action,
                kind=line.kind,
                issue=line.issue,
                origin=line.origin,
            )
            for position in self._locate_rows(line, cells)
        ]

    def _get_column(self, text: str) -> ColumnCells:
        name = self._names.get(text, self._names.get(normalize_category(text)))
        if name is None:
            raise _StaleDecisionError(f"the table has no column {text!r}")
        if name not in self._columns:
            self._columns[name] = ColumnCells(self._source, name, self._decimal)
        return self._columns[name]

    def _locate_rows(self, line: Any, cells: ColumnCells) -> list[int]:
        """Select by key, then by the content of the row, and last by row label or line number."""
        unchanged_rows = []
        if line.cell_id:
            unchanged_rows = self._fingerprints.find_rows(line.cell_id, cells.name).tolist()
        numbered_rows = self._find_numbered_rows(line)
        if line.key and (line.key_column or len(self._key) == 1):
            keys = self._get_column(line.key_column or str(self._key[0]))
            # A spreadsheet may have turned the key into 1.2E+18, or into a date such as 1-Mar.
            is_converted = line.key[0].isdigit() and not line.key.isalnum()
            rows = [
                row
                for row in unchanged_rows
                if keys.holds_text(row, line.key)
                or (is_converted and is_spreadsheet_conversion(line.key, keys.texts[row]))
            ]
            rows = rows or keys.find_rows(line.key).tolist()
            description = f"{keys.name} {line.key!r}"
        else:
            rows = unchanged_rows or numbered_rows
            description = f"row {line.row}" if line.row else f"line {line.line}"
        if not rows:
            raise _StaleDecisionError(f"the table has no {description}")

        matching_rows = [
            row
            for row in rows
            if not line.value
            or (row in unchanged_rows and is_spreadsheet_conversion(line.value, cells.texts[row]))
            or cells.holds_text(row, line.value)
        ]
        if not matching_rows:
            raise _StaleDecisionError(
                f"{cells.name!r} at {description} is now {cells.texts[rows[0]]!r:.80}, and was "
                f"{line.value!r:.80}"
            )
        return [row for row in matching_rows if row in numbered_rows] or matching_rows

    def _find_numbered_rows(self, line: Any) -> list[int]:
        if line.row:
            return self._row_labels.find_rows(line.row).tolist()
        if line.line.isdigit() and isinstance(self._source, Reading):
            return np.flatnonzero(self._source.line_numbers == int(line.line)).tolist()
        return []


def _parse_action(text: str, cells: ColumnCells) -> str:
    word = text.casefold()
    if word in _ACTIONS:
        return _ACTIONS[word]
    is_ambiguous = _AMBIGUOUS_WORDS.fullmatch(word) or get_close_matches(
        word, _ACTIONS, 1, _TYPO_SIMILARITY
    )
    if is_ambiguous and not len(cells.find_rows(text)):
        raise InputError(
            f"{text!r} is not a decision. Write accept, reject, blank or the right value; to use "
            f'this word as the value, write "{text}" with the quotes'
        )
    return "correct"
