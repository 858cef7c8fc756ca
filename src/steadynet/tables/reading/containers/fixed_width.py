"""Split lines whose cells are separated by whitespace."""

import re
from itertools import groupby

import numpy as np


class FixedWidthSplitter:
    """Splits lines at runs of whitespace, or by position if the token count of `sample` varies.

    The count varies if some cells are empty or contain spaces.
    """

    def __init__(self, sample: list[str], quote: str) -> None:
        # Group 1 is a quoted token and group 2 an unquoted one.
        pattern = rf"{quote}([^{quote}]*){quote}(?!\S)|(\S+)" if quote else r"()(\S+)"
        self.token_pattern = re.compile(pattern)
        lines = [line.expandtabs().rstrip() for line in sample]
        # The table is the longest run of padded lines; titles and footers are not padded.
        runs = [list(run) for is_padded, run in groupby(lines, _is_padded) if is_padded]
        table_lines = max(runs, key=len, default=[])
        self.column_starts: np.ndarray = np.empty(0)
        self.column_ends: np.ndarray = np.empty(0)
        if len({len(self.token_pattern.findall(line)) for line in table_lines}) > 1:
            is_occupied = np.zeros(max(map(len, table_lines)) + 1, np.int8)
            for line in table_lines:
                for token in self.token_pattern.finditer(line):
                    is_occupied[token.start() : token.end()] = 1
            edges = np.flatnonzero(np.diff(is_occupied, prepend=0))
            if len(edges) > 2:
                self.column_starts = edges[::2]
                self.column_ends = edges[1::2]

    def split_line(self, line: str) -> list[str]:
        """Return the cells of `line`. By position, a token joins the column it overlaps most."""
        if not len(self.column_starts) or not line.strip():
            return [quoted or unquoted for quoted, unquoted in self.token_pattern.findall(line)]
        cells = [""] * len(self.column_starts)
        for token in self.token_pattern.finditer(line.expandtabs()):
            overlap_starts = np.maximum(self.column_starts, token.start())
            overlap_ends = np.minimum(self.column_ends, token.end())
            index = (overlap_ends - overlap_starts).argmax()
            cells[index] = f"{cells[index]} {token[1] or token[2] or ''}".lstrip()
        return cells


def _is_padded(line: str) -> bool:
    return "  " in line
