"""A table means the same in every container."""

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from steadynet import InputError, SteadyRegressor, read
from steadynet.tables.schema import Schema

pytestmark = pytest.mark.filterwarnings("ignore::steadynet.exceptions.DataLossWarning")


def generate_table(seed, n_rows=120):
    """Return a table with every type of column, and missing cells in each."""
    rng = np.random.default_rng(seed)
    time_zone = ["America/New_York", "Europe/Berlin", "Asia/Seoul"][seed % 3]
    times = pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(0, 20_000, n_rows), "h")
    amounts = rng.uniform(1, 5000, n_rows)
    table = pd.DataFrame(
        {
            "float": amounts,
            "single": rng.normal(size=n_rows).astype(np.float32),
            "integer": pd.array(rng.integers(0, 30, n_rows), "Int64"),
            "flag": pd.array(rng.random(n_rows) < 0.5, "boolean"),
            "genotype": rng.choice(["AA", "Aa", "aa", "é"], n_rows),
            "version": rng.choice(["3.1", "3.9", "3.10"], n_rows),
            "postcode": rng.choice(["01234", "001234", "99999"], n_rows),
            "factor": pd.Categorical(rng.choice(["low", "high"], n_rows)),
            "naive": times,
            "zoned": times.tz_localize("UTC").tz_convert(time_zone),
            "date": times.date,
            "date_text": times.strftime(["%d/%m/%y", "%m/%d/%Y", "%d %b %Y %H:%M"][seed % 3]),
            "time": times.time,
            "duration": pd.to_timedelta(rng.integers(0, 200_000, n_rows), "s"),
            "price": [f"${amount:,.2f}" for amount in amounts],
            "comma": [f"{amount:.3f}".replace(".", ",") for amount in amounts],
            "rate": [f"{amount / 50:.1f}%" for amount in amounts],
            "mass": [
                f"{amount:.0f} g" if amount < 999 else f"{amount / 1000:.2f} kg"
                for amount in amounts
            ],
        }
    )
    return table.mask(rng.random(table.shape) < 0.03)


def write_workbook(table, path):
    """Write typed cells. `DataFrame.to_excel` would write durations as fractions of a day."""
    workbook = openpyxl.Workbook()
    workbook.active.append(list(table))
    for row in table.astype(object).where(table.notna(), None).to_numpy():
        workbook.active.append(list(row))
    workbook.save(path)


def iter_containers(table, directory, like=None):
    yield table
    yield table.astype(object).to_dict("records")
    yield pl.from_pandas(table).lazy()
    yield pa.Table.from_pandas(table, preserve_index=False)
    table.to_csv(directory / "table.csv", index=False)
    yield read(directory / "table.csv", like=like)
    table.to_parquet(directory / "table.parquet", index=False)
    yield read(directory / "table.parquet", like=like)
    # A workbook has no time zones, so it holds these instants as text.
    zoned_text = table["zoned"].map(pd.Timestamp.isoformat, na_action="ignore")
    write_workbook(table.assign(zoned=zoned_text), directory / "table.xlsx")
    yield read(directory / "table.xlsx", like=like)


@pytest.mark.parametrize("seed", range(3))
def test_features_do_not_depend_on_the_training_or_the_new_container(tmp_path, seed):
    table = generate_table(seed)
    reference = Schema.learn(table)
    assert set(reference.source_columns) == set(table)
    expected = reference.extract(table)
    assert not expected.rejected
    # Each seed trains on two or three of the seven containers.
    for index, training in enumerate(list(iter_containers(table, tmp_path))[seed::3]):
        schema = Schema.learn(training)
        # Both the path for a few rows and the vectorized one.
        rows = slice(index, index + [1, 40][(index + seed) % 2])
        containers = list(iter_containers(table[rows], tmp_path))[:-3]
        for new_rows in [*containers, *sorted(tmp_path.iterdir())]:
            actual = schema.extract(new_rows)
            # The text of a float32 cell is its shortest decimal, which differs in the 8th digit.
            assert_allclose(actual.numeric_features, expected.numeric_features[rows], rtol=1e-7)
            assert_array_equal(actual.categorical_features, expected.categorical_features[rows])


def test_predictions_do_not_depend_on_the_container(tmp_path):
    # Training amplifies rounding differences, so the floats are exact in every container.
    table = generate_table(2).astype({"single": float}).round({"single": 6, "float": 6})
    y = table["zoned"].dt.hour.fillna(0) + table["float"].fillna(0) / 500
    expected = None
    for training in list(iter_containers(table, tmp_path)):
        model = SteadyRegressor(effort="fast", screen=False, n_jobs=1).fit(training, y.to_numpy())
        expected = model.predict(table[:40]) if expected is None else expected
        for new_rows in iter_containers(table[:40], tmp_path, like=model):
            assert_allclose(model.predict(new_rows), expected, rtol=1e-4)


def test_types_that_pandas_lacks_are_converted():
    wide = pl.DataFrame({"x": pl.Series([1, None, 7], dtype=pl.Int128)})
    assert_array_equal(Schema.learn(wide).extract(wide).numeric_features[:, 0], [1, np.nan, 7])
    views = pa.table({"x": pa.array(["a", "b", "a"], pa.string_view())})
    for table in (views, views.to_pandas(types_mapper=pd.ArrowDtype)):
        assert Schema.learn(table).extract(table).categorical_features.tolist() == [[0], [1], [0]]


def test_series_is_one_row():
    table = pd.DataFrame({"a": [1.5, 2.5], "b": ["x", "y"]})
    features = Schema.learn(table).extract(table.iloc[1])
    assert features.numeric_features.tolist() == [[2.5]]
    assert features.categorical_features.tolist() == [[1]]


def test_file_read_without_like_is_converted_to_the_training_unit(read_content):
    schema = Schema.learn({"mass": ["1.5 kg", "2 kg"]})
    features = schema.extract(read_content("item,mass\na,500 g\nb,250 g\n"))
    assert features.numeric_features[:, 0].tolist() == [0.5, 0.25]


@pytest.mark.parametrize("n_rows", [3, 60])
def test_float32_cells_match_options_and_categories(n_rows):
    table = pd.DataFrame({"a": [-999.9, 0.3, 0.1] * 20, "b": [0.1, 0.1, 0.7] * 20}, dtype="f4")
    options = {"missing_codes": [-999.9], "valid_ranges": {"a": (None, 0.3)}}
    schema = Schema.learn(table, roles={"b": "category"}, **options)
    assert schema.categorical_features[0].categories == ["0.1", "0.7"]
    for new_rows in (table[:n_rows], table[:n_rows].to_numpy()):
        features = schema.extract(new_rows)
        assert np.isnan(features.numeric_features[:3, 0]).tolist() == [True, False, False]
        assert features.categorical_features[:3, 0].tolist() == [0, 0, 1]


def test_huge_sparse_matrix_is_refused():
    with pytest.raises(InputError, match="250,000,000 cells"):
        Schema.learn(sparse.csr_array((20_000, 50_000)))


def test_float32_parquet_cells_match_sentinels_and_bounds(tmp_path):
    table = pd.DataFrame({"x": [0.05, 0.1, -999.9, 0.2]}, dtype=np.float32)
    table.to_parquet(tmp_path / "single.parquet")
    options = {"missing_codes": [-999.9], "valid_ranges": {"x": (0, 0.1)}}
    rejected = Schema.learn(table, **options).extract(tmp_path / "single.parquet").rejected
    assert [(row, cause) for row, _, _, cause in rejected] == [(2, "code"), (3, "range")]
