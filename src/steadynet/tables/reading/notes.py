"""Collect the messages that report the reader's inferences."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

_MAX_EXAMPLES = 5


class Notes:
    """An ordered set of messages, each aggregated over the lines or columns that it concerns."""

    def __init__(self) -> None:
        self._examples: dict[str, list[object]] = {}
        self._counts: Counter[str] = Counter()
        self._remarks: set[str] = set()  # The templates that report no guess and no loss.

    def add_message(self, message: str, *, is_warning: bool = True) -> None:
        """Record a message about the whole file. A warning reports a guess or a loss."""
        self._examples.setdefault(message, [])
        if not is_warning:
            self._remarks.add(message)

    def add_occurrences(
        self, subjects: Sequence[Any] | np.ndarray, template: str, *, is_warning: bool = True
    ) -> None:
        """Record line numbers or column names, to be listed at the `{}` of `template`."""
        if len(subjects):
            self.add_message(template, is_warning=is_warning)
            self._accumulate(template, np.asarray(subjects[:_MAX_EXAMPLES]).tolist(), len(subjects))

    def merge(self, other: Self) -> None:
        """Append the notes of a later block of the file."""
        self._remarks |= other._remarks
        for template, examples in other._examples.items():
            self._accumulate(template, examples, other._counts[template])

    def to_list(self, *, only_warnings: bool = False) -> list[str]:
        """Return the formatted messages, in order of first occurrence."""
        excluded = self._remarks if only_warnings else set()
        return [self._format_message(key) for key in self._examples if key not in excluded]

    def _accumulate(self, template: str, examples: list[object], count: int) -> None:
        self._examples[template] = [*self._examples.get(template, []), *examples][:_MAX_EXAMPLES]
        self._counts[template] += count

    def _format_message(self, template: str) -> str:
        examples = self._examples[template]
        if not examples:
            return template
        count = self._counts[template]
        noun = "column" if isinstance(examples[0], str) else "line"
        if count > 1:
            noun += "s"
        subjects = f"{noun} {', '.join(map(repr, examples))}"
        if count > len(examples):
            subjects += f" and {count - len(examples):,} more"
        return template.replace("{}", subjects, 1)
