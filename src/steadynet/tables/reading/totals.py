"""Recognize rows of totals, subtotals and averages by their arithmetic."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from steadynet.tables.reading.blocks import Block

# A label lowers the arithmetic evidence that is required, but is never sufficient.
_TOTAL_LABEL = re.compile(
    r"(?i)total|totaal|\bsum(a|me|ma)?\b|summe\b|gesamt|razem|celkem|toplam|итого|всего|합계|소계"
    r"|[合总總小][计計]"
)
_STATISTIC_LABEL = re.compile(
    r"(?i)(average|avg|mean|median|min(imum)?|max(imum)?|count|std|mittelwert|moyenne|平均)\W*"
)
_MAX_FOOTER_ROWS = 6
# A subtotal is searched for in this many rows after the previous one. A final total has no limit.
_MAX_GROUP_ROWS = 20_000
_MAX_BOUNDARIES = 500
# A wide table is searched for candidates in this many of its numeric columns.
_MAX_SEARCHED_COLUMNS = 32
# The relative difference between a total and the sum of its rounded addends.
_TOLERANCE = 5e-3
# The agreeing digits that rule out coincidence in an unlabelled row in the middle of a table. A
# footer, which is one of few rows, and a row with a blank label require fewer.
_REQUIRED_DIGITS = 6
_FOOTER_DIGITS = 3
_BLANK_LABEL_DIGITS = 2


class _Sums(NamedTuple):
    """By column, the sum and the number of nonzero values of `n_rows` data rows."""

    sums: np.ndarray
    nonzero_counts: np.ndarray
    n_rows: int

    def add_rows(self, values: np.ndarray) -> "_Sums":
        """Add `values`, of shape (n_columns, n_rows)."""
        nonzero_counts = self.nonzero_counts + np.count_nonzero(values, axis=1)
        return _Sums(self.sums + values.sum(axis=1), nonzero_counts, self.n_rows + values.shape[1])

    def subtract(self, other: "_Sums") -> "_Sums":
        nonzero_counts = self.nonzero_counts - other.nonzero_counts
        return _Sums(self.sums - other.sums, nonzero_counts, self.n_rows - other.n_rows)


class TotalDetector:
    """Finds the summary rows of a table. Pass it every block in order."""

    def __init__(self, n_columns: int) -> None:
        self.running = _Sums(np.zeros(n_columns), np.zeros(n_columns, np.int64), 0)
        # The running sums at the start and after each total, where the next total may start.
        self.boundaries = [self.running]

    @np.errstate(all="ignore")
    def find_total_rows(self, block: Block, columns: list[np.ndarray]) -> list[int]:
        """Return row indices. `columns` has the block's numbers, and 0 for any other cell."""
        if not block.is_last and self.running.n_rows > self.boundaries[-1].n_rows + _MAX_GROUP_ROWS:
            # No subtotal is searched for, and a count only matters while it is small.
            sums = np.array([column.sum(dtype=np.float64) for column in columns])
            counts = self.running.nonzero_counts + (sums != 0)
            self.running = _Sums(
                self.running.sums + sums, counts, self.running.n_rows + block.n_rows
            )
            return []
        values = np.array(columns, np.float64)
        is_whole_table = block.is_last and not self.running.n_rows
        total_rows: list[int] = []
        start = 0
        footer_start = block.n_rows - _MAX_FOOTER_ROWS * block.is_last
        while start < block.n_rows:
            row = next(self._iter_candidates(values, start, footer_start), block.n_rows)
            self.running = self.running.add_rows(values[:, start:row])
            if row < block.n_rows and self._is_summary(block, values, row, row >= footer_start):
                total_rows.append(row)
                del self.boundaries[1:-_MAX_BOUNDARIES]
                self.boundaries.append(self.running)
            else:
                self.running = self.running.add_rows(values[:, row : row + 1])
            start = row + 1
        if is_whole_table and block.n_rows > 3 and 0 not in total_rows:
            other_rows = self.running.subtract(self.boundaries[0].add_rows(values[:, :1]))
            if _is_total(block, values, 0, [other_rows], is_footer=True):
                total_rows.insert(0, 0)
        return total_rows

    def _iter_candidates(self, values: np.ndarray, start: int, footer_start: int) -> Iterator[int]:
        """Yield a row that follows a total, is in the footer, or has a cell near the group sum."""
        group = self.running.subtract(self.boundaries[-1])
        if not group.n_rows:
            yield start
        stop = min(footer_start, start + _MAX_GROUP_ROWS - group.n_rows)
        is_numeric = (group.nonzero_counts > 0) | values[:, start : start + 64].any(axis=1)
        columns = np.argsort(~is_numeric, kind="stable")[:_MAX_SEARCHED_COLUMNS]
        sums = group.sums[columns, None]
        size = 64
        while start < stop:
            window = values[columns, start : min(start + size, stop)]
            cumulative = sums + window.cumsum(axis=1)
            is_candidate = _is_near(window, cumulative - window).any(axis=0)
            yield from (start + np.flatnonzero(is_candidate)).tolist()
            sums = cumulative[:, -1:]
            start += window.shape[1]
            size *= 2
        yield max(start, footer_start)

    def _is_summary(self, block: Block, values: np.ndarray, row: int, is_footer: bool) -> bool:
        spans = [self.running.subtract(boundary) for boundary in self.boundaries]
        follows_total = len(spans) > 1 and not spans[-1].n_rows
        numbers = values[:, row]
        spans = [span for span in spans if span.n_rows]
        if not spans or not numbers.any():
            return False
        if _is_total(block, values, row, spans, is_footer=is_footer):
            return True
        is_large = spans[0].n_rows > 4 and (np.abs(numbers) > np.abs(spans[0].sums) / 2).any()
        if is_footer and is_large and any(map(_TOTAL_LABEL.search, _get_new_labels(block, row))):
            block.notes.add_occurrences(
                block.line_numbers[[row]],
                "Kept {}: it is labelled as a total, but does not add up (option `skip_footer`).",
            )
        n_means = max(
            _is_near(numbers, span.sums / span.n_rows).sum() for span in spans[:1] + spans[-1:]
        )
        is_mean = spans[0].n_rows > 2 and n_means > np.count_nonzero(numbers) / 2
        is_labelled = any(map(_STATISTIC_LABEL.fullmatch, _get_new_labels(block, row)))
        is_footer_after_total = follows_total and is_footer
        is_final_mean = is_mean and row == block.n_rows - 1 and n_means > 1
        if is_labelled:
            return bool(is_mean or is_footer_after_total)
        return bool(is_final_mean and is_footer_after_total)


def _is_near(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.abs(values - expected) < _TOLERANCE * np.abs(values)


def _get_neighbour_text(block: Block, row: int) -> list[list[str]]:
    """Return the text of the two rows above `row`, or below it if it is the first."""
    rows = range(max(row - 2, 0), row) if row else range(1, min(3, block.n_rows))
    return [block.get_row_text(index) for index in rows]


def _get_new_labels(block: Block, row: int) -> set[str]:
    """Return the cells of `row` that its neighbours lack."""
    return set(block.get_row_text(row)).difference(*_get_neighbour_text(block, row))


def _is_total(
    block: Block, values: np.ndarray, row: int, spans: list[_Sums], *, is_footer: bool
) -> bool:
    """Return whether `row` holds the sums of one of `spans`."""
    numbers = values[:, row]
    is_match_by_span = _is_near(numbers, np.array([span.sums for span in spans]))
    best_index = is_match_by_span.sum(axis=1).argmax()
    span = spans[best_index]
    is_match = is_match_by_span[best_index]
    if not is_match.any():
        return False
    # A rate or a price in a row of totals is often the mean.
    n_agreeing = (is_match | _is_near(numbers, span.sums / span.n_rows)).sum()
    is_majority = n_agreeing >= np.count_nonzero(numbers) / 2
    digit_counts = [len(f"{abs(x):.11e}"[:13].replace(".", "").rstrip("0")) for x in numbers]
    digits = np.minimum(digit_counts, -np.log10(np.abs(span.sums / numbers - 1)) - 1)
    digits = np.where(is_match, digits, 0)
    if any(map(_TOTAL_LABEL.search, _get_new_labels(block, row))):
        if span.n_rows == 1:
            return bool(is_match.sum() == np.count_nonzero(numbers) and digits.sum() >= 2)
        return bool(is_majority or digits[span.nonzero_counts > 1].sum() >= 2)
    cells = block.get_row_text(row)
    has_blank_label = not cells[0] and all(text[0] for text in _get_neighbour_text(block, row))
    # With two addends, a progression such as 37, 74, 111 would be a total.
    is_evidence = span.nonzero_counts >= (2 if has_blank_label else 3)
    required = _REQUIRED_DIGITS - _FOOTER_DIGITS * is_footer - _BLANK_LABEL_DIGITS * has_blank_label
    return bool(is_majority and digits[is_evidence].sum() >= max(required, 2))
