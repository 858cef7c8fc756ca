"""The audit's F1 on dirty and clean pairs, before and after a simulated review.

    python benchmarks/review.py DIRECTORY [--count 20] [--pairs NAME ...]

Each subdirectory of DIRECTORY holds `dirty.csv` and `clean.csv`. The findings that the audit offers
first are marked from the clean table: reject, or the right value. Empty cells of the dirty table
count on neither side.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import steadynet
from steadynet.exceptions import DataLossWarning

MISSING_TOKENS = ["", "n/a", "na", "nan", "null", "empty", "?"]


def read_text_table(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False).map(str.strip)


def find_errors(dirty: pd.DataFrame, clean: pd.DataFrame) -> pd.DataFrame:
    """Return the mask of the cells that differ both as text and as numbers."""
    numbers = [
        table.apply(pd.to_numeric, errors="coerce").astype(float) for table in (dirty, clean)
    ]
    return (dirty != clean) & ~np.isclose(*numbers, rtol=1e-9, atol=0)


def compute_f1(result, is_error: pd.DataFrame, is_scored: pd.DataFrame) -> float:
    findings = result.findings[result.findings["kind"].isin(["code", "error"])]
    is_flagged = np.zeros(is_error.shape, bool)
    is_flagged[findings["row"], is_error.columns.get_indexer(findings["column"])] = True
    is_flagged = is_flagged[is_scored.to_numpy()]
    is_true = is_error.to_numpy()[is_scored.to_numpy()]
    return 2 * (is_flagged & is_true).sum() / (is_flagged.sum() + is_true.sum())


def mark_findings(findings: pd.DataFrame, clean: pd.DataFrame, is_error: pd.DataFrame) -> list[str]:
    decisions = []
    for row, column in zip(findings["row"], findings["column"], strict=True):
        value = clean.at[row, column]
        correction = "blank" if value.lower() in MISSING_TOKENS else f'"{value}"'
        decisions.append(correction if is_error.at[row, column] else "reject")
    return decisions


def score_pair(directory: Path, count: int) -> dict[str, float]:
    """Return the F1 of all cells, and of the unreviewed ones, which shows the generalisation."""
    dirty = read_text_table(directory / "dirty.csv")
    clean = read_text_table(directory / "clean.csv").set_axis(dirty.columns, axis=1)
    is_error = find_errors(dirty, clean)
    is_present = ~dirty.map(str.lower).isin(MISSING_TOKENS)
    reading = steadynet.read(directory / "dirty.csv")
    before = steadynet.audit(reading, n_jobs=1)
    findings = before.to_review(count)
    findings["decision"] = mark_findings(findings, clean, is_error)
    with tempfile.TemporaryDirectory() as output_directory:
        path = Path(output_directory, "findings.csv")
        findings.to_csv(path, index=False)
        after = steadynet.audit(reading, decisions=path, n_jobs=1)
    is_unreviewed = is_present.copy()
    for row, column in zip(findings["row"], findings["column"], strict=True):
        is_unreviewed.at[row, column] = False
    return {
        "before": compute_f1(before, is_error, is_present),
        "after": compute_f1(after, is_error, is_present),
        "unreviewed before": compute_f1(before, is_error, is_unreviewed),
        "unreviewed after": compute_f1(after, is_error, is_unreviewed),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("directory", type=Path)
    parser.add_argument("--count", type=int, default=20, help="Reviewed findings for each pair.")
    parser.add_argument("--pairs", nargs="+")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", DataLossWarning)
    names = arguments.pairs or sorted(
        path.parent.name for path in arguments.directory.glob("*/dirty.csv")
    )
    scores = pd.DataFrame(
        {name: score_pair(arguments.directory / name, arguments.count) for name in names}
    ).T
    scores.loc["mean"] = scores.mean()
    print(scores.round(3).to_string())


if __name__ == "__main__":
    main()
