"""Check the outlier rules against the published answers of three tables.

Usage: python benchmarks/rules.py --data DIRECTORY

DIRECTORY holds classic/rosner.csv, classic/hbk.csv and classic/starsCYG.csv.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from steadynet import OutlierRule

# Method, number of leading columns used, and the outlying rows, counted from 1.
PUBLISHED_OUTLIERS = {
    "rosner": ("esd", 1, [52, 53, 54]),
    "hbk": ("mahalanobis", 3, list(range(1, 15))),
    "starsCYG": ("mahalanobis", 2, [11, 20, 30, 34]),
}


def check_published_outliers(data_directory):
    for name, (method, n_columns, published) in PUBLISHED_OUTLIERS.items():
        table = pd.read_csv(data_directory / "classic" / f"{name}.csv").iloc[:, :n_columns]
        scores = OutlierRule(method).fit(table).decision_function(table)
        flagged = (np.flatnonzero(scores < 0) + 1).tolist()
        lowest_scores = sorted((np.argsort(scores)[: len(published)] + 1).tolist())
        print(
            f"{name} by {method}: published {published}, "
            f"lowest scores {lowest_scores}, flagged {flagged}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    check_published_outliers(parser.parse_args().data)
