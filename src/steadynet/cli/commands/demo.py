"""`steadynet demo`: run `fit` on a generated table with injected faults, and score the audit."""

from collections.abc import Iterator
from contextlib import contextmanager
from os.path import lexists
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from steadynet.cli.commands.fit import FitResult, fit_file, print_evaluation
from steadynet.cli.options import EffortOption, JsonOption, make_option, make_output_option
from steadynet.cli.output import print_result
from steadynet.cli.progress_display import show_progress
from steadynet.cli.table_file import TableFile
from steadynet.cli.terminal import print_section
from steadynet.exceptions import InputError

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_DIRECTORY_NAME = "steadynet-demo"
_FAULT_FRACTION = 0.02
_TEST_ROW_COUNT = 1000
_FILE_NAMES = {
    "table": "houses.csv",
    "new_table": "new_houses.csv",
    "model": "houses.steady",
    "report": "report.html",
}


class _DemoData(NamedTuple):
    """A corrupted training table, the boolean mask of its faults, and a clean test table."""

    training_table: "pd.DataFrame"
    corruption_mask: "pd.DataFrame"
    test_table: "pd.DataFrame"


def run_demo(
    *,
    rows: Annotated[int, make_option("The size of the table.", "N", min=100)] = 2000,
    effort: EffortOption = "default",
    output_directory: Annotated[
        Path | None,
        make_output_option("A new directory; by default, steadynet-demo.", "PATH", "--folder"),
    ] = None,
    as_json: JsonOption = False,
    random_state: int,
    n_jobs: int | None,
) -> None:
    """Run fit on generated house sales with injected faults, and write a report."""
    output_directory = output_directory or _find_unused_directory()
    paths = {name: output_directory / file_name for name, file_name in _FILE_NAMES.items()}
    with show_progress("Running the demo"):
        from steadynet.tables.writing import write_table

        with _create_output_directory(output_directory):
            data = _generate_data(rows, random_state)
            write_table(data.training_table, paths["table"])
            write_table(data.test_table, paths["new_table"])
            result = fit_file(
                TableFile(paths["table"]),
                "price",
                effort=effort,
                model_path=paths["model"],
                report_path=paths["report"],
                random_state=random_state,
                n_jobs=n_jobs,
            )
        ground_truth_scores = _score_against_ground_truth(result, data)
    print_result(
        result.evaluation,
        print_evaluation,
        reader_notes=result.reader_notes,
        output_paths=paths,
        as_json=as_json,
        extra_json={"truth": ground_truth_scores},
    )
    if not as_json:
        _print_ground_truth_scores(ground_truth_scores)
        _print_next_steps(paths)


def _find_unused_directory() -> Path:
    """Return the first of steadynet-demo, steadynet-demo-2, ... that does not exist."""
    directory = Path(_DEFAULT_DIRECTORY_NAME)
    suffix = 1
    while lexists(directory):
        suffix += 1
        directory = Path(f"{_DEFAULT_DIRECTORY_NAME}-{suffix}")
    return directory


@contextmanager
def _create_output_directory(directory: Path) -> Iterator[None]:
    """Create `directory`, which must not exist, and delete it if the block raises."""
    import shutil

    try:
        directory.mkdir()
    except OSError as error:
        raise InputError(
            f"Cannot create the directory {directory}: {error.strerror}. "
            "Pass the path of a new directory with --folder."
        ) from None
    try:
        yield
    except BaseException:
        shutil.rmtree(directory)
        raise


def _generate_data(n_rows: int, random_state: int) -> _DemoData:
    from steadynet.tables.faults import plant_cells
    from steadynet.tables.generated import houses

    clean_table = houses(n_rows, [random_state, 0])
    training_table, corruption_mask = plant_cells(clean_table, _FAULT_FRACTION, random_state)
    # Revert corrupted prices above the clean maximum: one test target that is 100 times too large
    # would dominate the error of every model.
    clean_prices = clean_table["price"]
    corruption_mask["price"] &= training_table["price"].abs() <= clean_prices.max()
    training_table["price"] = training_table["price"].where(corruption_mask["price"], clean_prices)
    return _DemoData(training_table, corruption_mask, houses(_TEST_ROW_COUNT, [random_state, 1]))


def _score_against_ground_truth(result: FitResult, data: _DemoData) -> dict[str, float]:
    """Return the JSON object "truth": injected, flagged and true positive counts, and test R²."""
    from steadynet.auditing.result import BAD_KINDS

    is_flagged = result.audit.findings["kind"].isin(BAD_KINDS).to_numpy()
    row_indices, column_indices = result.audit.cells[is_flagged].T
    is_corrupted = data.corruption_mask.to_numpy()
    return {
        "planted": int(is_corrupted.sum()),
        "called": len(row_indices),
        "found": int(is_corrupted[row_indices, column_indices].sum()),
        "clean_r2": result.estimator.score(data.test_table, data.test_table["price"]),
    }


def _print_ground_truth_scores(scores: dict[str, float]) -> None:
    templates = [
        "{planted:,} faults were planted. The audit calls {called:,} cells wrong, of which "
        "{found:,} are planted ones.",
        "On new houses without faults, the saved model scores R² {clean_r2:.3f}.",
    ]
    print_section("Against the truth", [template.format(**scores) for template in templates])


def _print_next_steps(paths: dict[str, Path]) -> None:
    import shlex

    templates = [
        "open {report} in a browser",
        "steadynet audit {table} --target price",
        "steadynet predict {model} {new_table} --keep sale_id",
    ]
    quoted_paths = {name: shlex.quote(str(path)) for name, path in paths.items()}
    print_section("Next", [template.format(**quoted_paths) for template in templates])
