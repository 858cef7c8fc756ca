"""The validated options that override the reader's inferences."""

import codecs
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from steadynet.exceptions import InputError
from steadynet.tables.format import ColumnFormat, Format
from steadynet.utils.validation import check_choice

_SEPARATOR_ALIASES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(kw_only=True)
class ReadOptions:
    """The keyword arguments of `steadynet.read`, which documents them. None means "infer"."""

    like: Format | None = None
    encoding: str | None = None
    separator: str | None = None
    quote: str | None = None
    sheet: str | int | None = None
    header: bool | None = None
    skip_rows: int | None = None
    skip_footer: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: tuple[str, ...] | None = None
    kinds: Mapping[str, str] = field(default_factory=dict)
    keep: Sequence[str] = ()
    # The target column of the model that was passed as `like`.
    target_name: str | None = field(default=None, init=False)
    # By column name. A model has them even if it was fitted on a frame, and so has no `like`.
    training_formats: dict[str, ColumnFormat] = field(default_factory=dict, init=False)

    @classmethod
    def from_keywords(cls, like: Any, keywords: Mapping[str, Any]) -> Self:
        """Validate the arguments of `read`, and resolve `like` to a `Format`."""
        option_names = [option.name for option in fields(cls) if option.init]
        for name in keywords:
            check_choice("An option of the reader", name, option_names)
        training_format = like
        for attribute in ("format_", "format"):
            training_format = getattr(training_format, attribute, training_format)
        if not isinstance(training_format, Format | None):
            raise InputError(
                "`like` must be a Format, a Reading or a fitted Steady model; "
                f"got {type(like).__name__}."
            )
        overrides = {name: value for name, value in keywords.items() if value is not None}
        options = cls(like=training_format, **overrides)
        options.target_name = getattr(like, "target_name_", None)
        schema_formats = getattr(getattr(like, "schema_", None), "column_formats", {})
        for column in (*schema_formats.values(), *getattr(training_format, "columns", ())):
            options.training_formats[column.name] = column
        return options

    @property
    def training_columns(self) -> list[str]:
        """The column names of `like`, or an empty list."""
        return [column.name for column in self.like.columns] if self.like else []

    def __post_init__(self) -> None:
        check_choice("header", self.header, [None, True, False])
        check_choice("quote", self.quote, [None, '"', "'", ""])
        check_choice("decimal", self.decimal, [None, ".", ","])
        check_choice("date_order", self.date_order, [None, "dmy", "mdy", "ymd"])
        for name, kind in self.kinds.items():
            check_choice(f"The kind of column {name!r}", kind, ["number", "date", "text"])
        # Not `check_integer`, which would import scikit-learn just to read a file.
        for name in ("skip_rows", "skip_footer"):
            count = getattr(self, name)
            if count is not None and not (isinstance(count, int) and count >= 0):
                raise InputError(f"{name} must be an integer in [0, inf) or None; got {count!r}.")
        if self.separator is not None:
            self.separator = _resolve_separator(self.separator)
        if self.encoding is not None:
            self.encoding = _resolve_encoding(self.encoding)
        self.keep = _to_string_list(self.keep)
        if self.missing is None and self.like:
            self.missing = self.like.missing
        if self.missing is not None:
            self.missing = tuple(_to_string_list(self.missing))


def _resolve_separator(separator: str) -> str:
    character = _SEPARATOR_ALIASES.get(separator, separator)
    if len(character) != 1 or not character.isascii() or character in "\"'\r\n\0":
        raise InputError(
            "separator must be 'tab', 'space' or one ASCII character other than a quote or a "
            f"newline; got {separator!r}."
        )
    return character


def _resolve_encoding(encoding: str) -> str:
    try:
        "a".encode(encoding)  # Unlike `codecs.lookup`, this rejects binary codecs such as "hex".
    except LookupError:
        raise InputError(
            f"encoding must name a text encoding, such as 'cp1252'; got {encoding!r}."
        ) from None
    return codecs.lookup(encoding).name


def _to_string_list(values: Iterable[object]) -> list[str]:
    return [values] if isinstance(values, str) else [str(value) for value in values]
