"""The generated tables of run.py, kept as files so that a case loads only what it uses."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from steadynet.tables.faults import plant_cells
from steadynet.tables.writing import write_table

TARGET, CATEGORY = "y", "shop"
MIN_ROWS, MIN_COLUMNS = 300, 20


@dataclass(frozen=True)
class Shape:
    """`n_columns` counts the inputs. With `n_categories`, the last of them is a category."""

    n_rows: int
    n_columns: int = MIN_COLUMNS
    n_categories: int = 0

    def scale_down(self, factor):
        return replace(
            self,
            n_rows=max(MIN_ROWS, self.n_rows // factor),
            n_columns=max(MIN_COLUMNS, self.n_columns // factor),
            n_categories=-(-self.n_categories // factor),
        )

    def __str__(self):
        category = f", one of them a category of {self.n_categories:,} levels" * bool(
            self.n_categories
        )
        return f"{self.n_rows:,} rows by {self.n_columns:,} columns{category}"


SHAPES = {
    "small": Shape(300),
    "medium": Shape(30_000),
    "large": Shape(1_000_000),
    "wide": Shape(1000, 1000),
    "category": Shape(150_000, n_categories=50_000),
}


def generate_table(shape):
    """Inputs that share three factors, a curved and noisy target, and 1% of faults in both."""
    rng = np.random.default_rng(0)
    n_numbers = shape.n_columns - bool(shape.n_categories)
    values = rng.normal(size=(shape.n_rows, 3)) @ rng.normal(0, 0.5, (3, n_numbers))
    values += rng.normal(0, 0.5, values.shape)
    target = values[:, 0] * values[:, 1] + np.sin(2 * values[:, 2]) + values[:, 3:8].sum(axis=1) / 2
    table = pd.DataFrame(values.round(4)).add_prefix("x")
    if shape.n_categories:
        category_codes = rng.permutation(shape.n_rows) % shape.n_categories
        table[CATEGORY] = "s" + pd.Series(category_codes).astype(str)
        target += rng.normal(0, 0.5, shape.n_categories)[category_codes]
    table[TARGET] = rng.normal(target, 0.3).round(4)
    return plant_cells(table, 0.01, seed=0)[0]


@dataclass(frozen=True)
class Sample:
    """A table on disk. Each method but `write` is an input that a case requests by name."""

    shape: Shape
    directory: Path

    def write(self):
        table = generate_table(self.shape)
        table.to_pickle(self.directory / "table.pickle")
        write_table(table, self.csv())

    def output_directory(self):
        return self.directory

    def csv(self):
        return self.directory / "table.csv"

    def table(self):
        return pd.read_pickle(self.directory / "table.pickle")

    def X(self):
        return self.table().drop(columns=TARGET)

    def y(self):
        return self.table()[TARGET].copy()

    def labels(self):
        return self.y() > 0

    def row(self):
        """The first row: an array, or a frame if there is a category."""
        first = self.X().iloc[:1]
        return first.copy() if self.shape.n_categories else first.to_numpy(copy=True)

    def array(self):
        """The numeric inputs in float64, with the faults clipped, as a plain network needs them."""
        return np.ascontiguousarray(self.X().select_dtypes("number").clip(-5, 5))

    def values(self):
        """The target that goes with `array`."""
        return self.y().clip(-10, 10).to_numpy()
