"""The options of `fit` and `compare` that name columns with a special meaning."""

from typing import Annotated

from steadynet.cli.options import RepeatedValues, make_option

WeightOption = Annotated[str | None, make_option("Weight the fits and the scores.", "COLUMN")]
ExposureOption = Annotated[
    str | None, make_option("Time at risk; predictions are proportional to it.", "COLUMN")
]
TrustedColumnsOption = Annotated[
    RepeatedValues, make_option("Never screened; may be the target. Repeatable.", "COLUMN")
]
