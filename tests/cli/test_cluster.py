"""Scoring of many files and of Dask data frames, on a cluster of two worker processes."""

import os
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import steadynet
from steadynet.tables.generated import houses

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

FILE_NAMES = ["a.csv", "b.parquet", "month=2/a.csv"]


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "5s"}),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address=None,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as cluster_client,
    ):
        yield cluster_client


@pytest.fixture
def input_directory(tmp_path):
    directory = tmp_path / "in"
    (directory / "month=2").mkdir(parents=True)
    (directory / "_SUCCESS").touch()
    for seed, name in enumerate(FILE_NAMES):
        rows = houses(20 + seed, seed=seed)
        write = rows.to_csv if name.endswith(".csv") else rows.to_parquet
        write(directory / name, index=False)
    return directory


def read_tree(directory):
    paths = [path for path in Path(directory).rglob("*") if path.is_file()]
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def test_dask_frame_gives_lazy_results_equal_to_local_ones(client, model_path):
    regressor = steadynet.load(model_path)
    classifier = steadynet.SteadyClassifier(effort="fast", n_jobs=1)
    classifier.fit(houses(150)[["distance_km", "district"]], "district")
    rows = houses(30, seed=1)
    frame = dd.from_pandas(rows, npartitions=3)
    frame = frame[frame["sale_id"] > 10_010]  # The first partition becomes empty.
    for model in regressor, classifier:
        predictions = model.predict(frame)
        assert isinstance(predictions, dd.Series)
        assert_array_equal(predictions.compute(scheduler=client), model.predict(rows[10:]))
        answers = model.answer(frame).compute(scheduler=client)
        pd.testing.assert_frame_equal(answers, model.answer(rows[10:]), check_dtype=False)


def test_dask_frame_is_validated_without_computing_it(model_path):
    model = steadynet.load(model_path)
    frame = dd.from_map(lambda _: pytest.fail("computed"), [0], meta=houses(1)[:0])
    assert list(model.answer(frame).columns) == ["prediction", "lower", "upper", "warning"]
    with pytest.raises(steadynet.InputError, match="area_m2"):
        model.predict(frame.drop(columns="area_m2"))


def test_killed_worker_and_rerun_lose_and_repeat_no_row(cli, client, model_path, input_directory):
    Path("local/month=2").mkdir(parents=True)
    for name in FILE_NAMES:
        cli("predict", model_path, input_directory / name, f"--keep sale_id -o local/{name}")
    marker_path = Path("killed").absolute()

    def exit_once_before_the_output_is_complete():
        from steadynet.cli.prediction import many_files

        predict_file = many_files.predict_file

        def predict_and_exit(model, table_file, *arguments):
            summary = predict_file(model, table_file, *arguments)
            if table_file.path.name == "b.parquet" and not marker_path.exists():
                marker_path.touch()
                os._exit(1)
            return summary

        many_files.predict_file = predict_and_exit

    client.run(exit_once_before_the_output_is_complete)
    for _ in range(2):
        options = "--keep sale_id -o out --json --scheduler"
        result = cli("predict", model_path, "in", options, client.scheduler.address)
        assert result.parse_json()["n_rows"] == 63
        assert marker_path.exists()
        assert read_tree("out") == read_tree("local")
        assert len(read_tree("out")) == 3


def test_pattern_runs_locally_and_does_not_read_its_own_outputs(cli, model_path, input_directory):
    for _ in range(2):
        assert cli("predict", model_path, "in/**/*.csv -o in/out").exit_status == 0
        assert sorted(read_tree("in/out")) == ["a.csv", "month=2/a.csv"]


def test_empty_files_are_skipped_and_a_damaged_one_is_named(cli, model_path, input_directory):
    houses(1)[:0].to_csv("in/empty.csv", index=False)
    houses(1)[:0].to_parquet("in/empty.parquet")
    result = cli("predict", model_path, "in -o out --json").parse_json()
    assert sum("has no rows" in note for note in result["notes"]) == 2
    assert sorted(read_tree("out")) == FILE_NAMES
    assert len(result["files"]["outputs"]) == 3
    Path("in/b.parquet").write_bytes(Path("in/b.parquet").read_bytes()[:200])
    result = cli("predict", model_path, "in -o out --jobs 1")
    assert (result.exit_status, "in/b.parquet" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("in", "--output"),
        ("in -o in", "is an input"),
        ("in -o out.csv", "directory"),
        ("in/*.tsv -o out", "matches no file"),
        ("in -o out --keep absent", "absent"),
    ],
)
def test_invalid_arguments_write_no_file(cli, model_path, input_directory, arguments, expected):
    files = read_tree(".")
    result = cli("predict", model_path, arguments, "--jobs 1")
    assert (result.exit_status, expected in result.stderr) == (2, True)
    assert read_tree(".") == files
