"""The exception and warning classes of steadynet."""


class InputError(ValueError):
    """Raised for an invalid file, table or parameter that the user must correct."""


class DataLossWarning(UserWarning):
    """A value, row or column was dropped, merged or interpreted by a guess."""


class IndexMismatchWarning(UserWarning):
    """`y` has the row labels of `X` in another order, and is matched by position."""


class StaleDecisionWarning(UserWarning):
    """A decision was ignored, because its cell has changed or is no longer in the table."""
