"""Time `read_table` beside `pandas.read_csv`, each in a fresh process, start-up included.

Also measures the growth of time and memory with the rows, and the memory of `read_chunks`.

Usage: python benchmarks/reading.py [--megabytes N] [--tables NAME ...] [--rows N]
    [--data DIRECTORY]

DIRECTORY holds wild/expected.csv and the files that it lists; each is checked against it.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from timing import measure_python

from steadynet import read_table
from steadynet.tables.generated import houses

BLOCK_ROWS = 20_000
PROGRAMS = [
    "import sys, steadynet; steadynet.read_table(sys.argv[1])",
    "import sys, pandas; pandas.read_csv(sys.argv[1])",
]
STREAM = """
import sys
from steadynet.tables.reading import read_chunks
for chunk in read_chunks(sys.argv[1]):
    pass
"""


def make_numeric_table(n_columns, digits, n_rows=BLOCK_ROWS):
    values = np.random.default_rng(0).normal(50, 20, (n_rows, n_columns))
    return pd.DataFrame(values.round(digits)).add_prefix("x")


def make_text_table():
    table = houses(BLOCK_ROWS)
    remark = table["district"] + ', "lot" ' + table["sale_id"].astype(str)
    return table[["district", "area_m2", "price"]].assign(remark=remark)


TABLES = {
    "houses": partial(houses, BLOCK_ROWS),
    "floats": partial(make_numeric_table, 20, 15),
    "short": partial(make_numeric_table, 20, 2),
    "integers": lambda: make_numeric_table(20, 0).astype(int),
    "text": make_text_table,
    "wide": partial(make_numeric_table, 500, 4, 1000),
}


def write_repeated(path, table, n_bytes=None, n_rows=None):
    header, body = table.to_csv(index=False).encode().split(b"\n", 1)
    with path.open("wb") as stream:
        stream.write(header + b"\n")
        stream.writelines([body] * round(n_bytes / len(body) if n_bytes else n_rows / len(table)))


def measure_readers(path):
    """Return the best of three fresh processes for each reader, interleaved."""
    runs = [[measure_python(["-c", program, path]) for program in PROGRAMS] for _ in range(3)]
    return [min(measurements) for measurements in zip(*runs, strict=True)]


def compare_readers(path, name):
    ours, peer = measure_readers(path)
    print(
        f"{name:<9} {path.stat().st_size / 1e6:.0f} MB  "
        f"steadynet {ours.seconds:.2f} s, {ours.peak_mb:.0f} MB  "
        f"pandas {peer.seconds:.2f} s, {peer.peak_mb:.0f} MB  {peer.seconds / ours.seconds:.2f}x"
    )


def measure_growth(path, n_bytes):
    measurements = []
    for size in (n_bytes / 10, n_bytes):
        write_repeated(path, TABLES["houses"](), n_bytes=size)
        measurements.append(min(measure_python(["-c", PROGRAMS[0], path]) for _ in range(3)))
    small, large = measurements
    print(
        f"10 times the rows: {large.seconds / small.seconds:.1f} times the time, "
        f"{large.peak_mb / small.peak_mb:.1f} times the memory"
    )


def check_published_files(directory):
    for expected in pd.read_csv(
        directory / "expected.csv", dtype={"mean_column": str}
    ).itertuples():
        table = read_table(directory / expected.file)
        actual = (*table.shape, table.select_dtypes("number").shape[1])
        matches = actual == (expected.rows, expected.columns, expected.numeric_columns)
        matches = matches and np.isclose(
            table[expected.mean_column].mean(), expected.mean, rtol=1e-8
        )
        print(f"{expected.file}: {'matches' if matches else 'DIFFERS'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=200)
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--rows", type=int, default=10_000_000, help="to stream; 0 for none")
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    if options.data:
        check_published_files(options.data / "wild")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        for name in options.tables:
            write_repeated(path, TABLES[name](), n_bytes=options.megabytes * 1e6)
            compare_readers(path, name)
        measure_growth(path, options.megabytes * 1e6)
        if options.rows:
            write_repeated(path, TABLES["houses"](), n_rows=options.rows)
            peak = measure_python(["-c", STREAM, path]).peak_mb
            print(f"read_chunks: about {options.rows:,} rows, peak memory {peak:.0f} MB")
