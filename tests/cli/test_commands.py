import dataclasses
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import steadynet
from steadynet.cli.app import app
from steadynet.tables.generated import houses
from steadynet.tables.reading.options import ReadOptions

FAST_OPTIONS = "--target price --effort fast --test-share 0.2"


def list_directory():
    return sorted(path.name for path in Path().iterdir())


def test_fit_prints_results_and_writes_outputs(cli):
    table = houses(300)
    table.loc[:4, "price"] = np.nan
    Path("s.csv").write_text("Sales\n\n" + table.to_csv(index=False, sep=";", decimal=","))
    result = cli("fit s.csv", FAST_OPTIONS, "--model m.steady --report r.html")
    assert result.exit_status == 0, result.stderr
    for expected_text in (
        "(option --skip-rows)",
        "id: sale_id",
        "category: district",
        "300 read, 5 left out",
        "95% intervals",
        "RMSE",
        "R²",
        " constant ",
        " linear ",
        " boosting ",
        "model: m.steady",
    ):
        assert expected_text in result.stdout
    page = Path("r.html").read_text()
    assert "Findings" in page
    assert "decimal commas" in page
    reference = steadynet.SteadyRegressor(effort="fast").fit(steadynet.read("s.csv"), "price")
    assert (steadynet.load("m.steady").predict(table) == reference.predict(table)).all()


def test_fit_exports_onnx(cli, sales_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert cli("fit", sales_path, FAST_OPTIONS, "--onnx m.onnx --json").parse_json()["files"] == {
        "onnx": "m.onnx"
    }
    assert "area_m2" in [item.name for item in onnxruntime.InferenceSession("m.onnx").get_inputs()]


def test_result_depends_on_seed_but_not_on_thread_count(cli, sales_path):
    run_options = ["--seed 1 --jobs 1", "--seed 1 --jobs 2", "--seed 2"]
    one_thread, two_threads, other_seed = (
        cli("fit", sales_path, FAST_OPTIONS, "--json", options).parse_json()["scores"]
        for options in run_options
    )
    assert one_thread == two_threads != other_seed
    assert list_directory() == []


def test_flags_override_or_extend_toml_options(cli, sales_path):
    Path("o.toml").write_text(
        """
        target = "price"
        effort = "best"
        screen = false
        test-share = 0.25
        groups = "District"
        ignore = ["sold"]
        keep = "sale_id"
        roles = {bedrooms = "category", bathrooms = "category"}
        missing_codes = {plot_m2 = [-1, 0]}
        valid_ranges = {area_m2 = [10, inf]}
        """
    )
    flags = "--effort fast --ignore heating_kwh --roles bathrooms=number --missing-codes -9"
    result = cli("fit", sales_path, "--config o.toml --model m --json", flags).parse_json()
    assert result["split"] == "a random 25% hold-out, with groups kept whole"
    estimator = steadynet.load("m")
    assert (estimator.effort, estimator.screen) == ("fast", False)
    roles = {name: role.kind for name, role in estimator.schema_.roles.items()}
    assert [roles[name] for name in ("sold", "heating_kwh")] == ["ignored"] * 2
    assert "district" not in roles
    assert (roles["bedrooms"], roles["bathrooms"]) == ("category", "number")
    sentinel_values = estimator.schema_.missing_codes
    assert (set(sentinel_values["plot_m2"]), sentinel_values["area_m2"]) == ({-9, -1, 0}, [-9])
    assert estimator.schema_.valid_ranges == {"area_m2": [10, None]}
    assert cli("predict m", sales_path, "--config o.toml").stdout.startswith("sale_id,prediction,")


@pytest.mark.parametrize("split", ["--time sold", "--ordered"])
def test_temporal_split_with_explicit_task(cli, sales_path, split):
    result = cli(
        "fit", sales_path, "--target bathrooms --task regression --effort fast --json", split
    )
    assert "last 20% of rows in time" in result.parse_json()["split"]
    assert result.parse_json()["task"] == "regression"


@pytest.mark.parametrize("command", ["fit", "predict", "audit", "compare", "explain"])
def test_reader_options_are_exposed_and_flags_are_documented(cli, command):
    names = {item.name for item in dataclasses.fields(ReadOptions) if item.init} - {"like", "keep"}
    parameters = typer.main.get_command(app).commands[command].params
    assert names <= {parameter.name for parameter in parameters}
    documentation = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    options = [parameter for parameter in parameters if parameter.param_type_name == "option"]
    assert [flag for option in options for flag in option.opts if flag not in documentation] == []
    assert cli(command, "--help").exit_status == 0


def test_reader_options_are_passed_to_reader(cli):
    Path("t.txt").write_text("junk\n1.500|none\n2.500|4\n3.500|5\nend|end\n")
    options = (
        "--skip-rows 1 --skip-footer 1 --no-header --decimal , --missing none --kinds 1=number"
    )
    assert cli("audit t.txt --cleaned c.csv", options).exit_status == 0
    assert Path("c.csv").read_text() == "0,1\n1.500,none\n2.500,4\n3.500,5\n"


def test_audit_prints_line_numbers_and_writes_outputs(cli):
    table = houses(500)
    table.loc[7, "price"] *= 100
    table.to_csv("s.csv", index=False)
    result = cli("audit s.csv --target price --findings f.csv --cleaned c.csv --report r.html")
    assert "line 9 (sale_id 10008), price: " in result.stdout
    assert pd.read_csv("f.csv").loc[0, ["line", "column"]].tolist() == [9, "price"]
    assert pd.read_csv("c.csv")["price"].isna().to_numpy().nonzero()[0].tolist() == [7]
    assert list_directory() == ["c.csv", "f.csv", "r.html", "s.csv"]
    assert cli("audit s.csv --json").parse_json()["findings"][0]["line"] == 9


def test_compare_runs_stress_test_and_resumes_from_checkpoints(cli, sales_path):
    grid = "--target price --models linear --rules iqr,mad --treatments none --treatments clip"
    command = "compare", sales_path, grid, "--shares 0.1 --folds 2 --resume checkpoints"
    first_result = cli(*command, "--json").parse_json()
    expected_candidates = {"constant", "linear", "linear + clip (iqr)", "linear + clip (mad)"}
    assert {record["arm"] for record in first_result["arms"]} == expected_candidates
    assert {record["share"] for record in first_result["stress"]} == {0, 0.1}
    assert (
        cli(*command, "--json").parse_json() == first_result
    )  # Including the checkpointed fit_seconds.
    stdout = cli(*command, "--report r.html").stdout
    assert first_result["verdict"] in stdout
    assert "10%" in stdout
    assert list_directory() == ["checkpoints", "r.html"]


def test_compare_on_cluster_matches_local_errors(cli, sales_path):
    distributed = pytest.importorskip("distributed")
    command = "compare", sales_path, "--target price --models linear --folds 2 --json"
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        cluster_result = cli(*command, "--scheduler", cluster.scheduler_address).parse_json()
    local_result = cli(*command).parse_json()
    assert [arm["error"] for arm in cluster_result["arms"]] == [
        arm["error"] for arm in local_result["arms"]
    ]


def test_explain_ranks_most_important_column(cli, model_path, sales_path):
    result = cli(
        "explain", model_path, sales_path, "--span 5..95 --points 5 --shuffles 1 --json"
    ).parse_json()
    area = next(record for record in result["inputs"] if record["column"] == "area_m2")
    assert area["importance"] == max(record["importance"] for record in result["inputs"])
    assert area["high"] == pytest.approx(houses(500)["area_m2"].quantile(0.95), rel=0.02)
    assert "area_m2" in cli("explain", model_path, sales_path, "--report r.html").stdout
    assert list_directory() == ["r.html"]


def test_demo_detects_injected_faults_and_preserves_existing_files(cli):
    Path("steadynet-demo").mkdir()
    Path("steadynet-demo/report.html").write_text("existing")
    assert cli("demo --folder steadynet-demo").exit_status == 2
    result = cli("demo --rows 400 --effort fast")
    assert "steadynet predict steadynet-demo-2/houses.steady" in result.stdout
    assert Path("steadynet-demo/report.html").read_text() == "existing"
    assert "<html" in Path("steadynet-demo-2/report.html").read_text()
    ground_truth_scores = cli("demo --rows 400 --effort fast --json").parse_json()["truth"]
    assert ground_truth_scores["found"] > max(
        0.5 * ground_truth_scores["planted"], 0.8 * ground_truth_scores["called"]
    )
    assert ground_truth_scores["clean_r2"] > 0.85


@pytest.fixture
def forbid_computation(monkeypatch, sales_path, model_path):
    """Fail if a command starts a study or an audit. `model` is fitted before the patch."""
    for name in ("evaluate", "audit", "compare", "sensitivity"):
        monkeypatch.setattr(
            steadynet, name, lambda *_, **__: pytest.fail("Computation started before validation.")
        )


@pytest.mark.parametrize(
    ("command_line", "expected_text"),
    [
        ("fit nowhere.csv --target a", "nowhere.csv"),
        ("fit empty.csv --target a", "empty.csv"),
        ("fit s.csv --target prize", "Did you mean 'price'?"),
        ("fit s.csv", "--target"),
        ("fit s.csv --target sold", "pass --task classification"),
        ("compare s.csv --target sold", "distinct values in 500 rows"),
        ("fit s.csv --target price --report ~nobody-here/r.html", "directory is missing"),
        ("fit s.csv --target price --effort most", "'most'"),
        ("fit s.csv --target price --ignore are_m2", "'area_m2'"),
        ("fit s.csv --target price --roles district", "COLUMN=VALUE"),
        ("fit s.csv --target price --roles district=town", "'town'"),
        ("fit s.csv --target price --valid-ranges area_m2=5", "LOW..HIGH"),
        ("fit s.csv --target price --missing-codes -9,-99", "one code at a time"),
        ("fit s.csv --target price --jobs 0", "--jobs"),
        ("fit s.csv --target price --model s.csv", "is an input"),
        ("fit s.csv --target price --report link.csv", "is an input"),
        ("fit s.csv --target price --model a --report a", "two outputs"),
        ("fit s.csv --target price --report no/r.html", "directory is missing"),
        ("fit s.csv --target price --model -", "name of a file"),
        ("fit s.csv --config nowhere.toml", "nowhere.toml"),
        ("fit s.csv --config s.csv", "as TOML"),
        ("fit s.csv --config typo.toml", "Did you mean 'target'?"),
        ("fit s.csv --config good.toml --model good.toml", "is an input"),
        ("audit s.csv --findings /dev/stdout", "name of a file"),
        ("audit s.csv --cleaned s.csv", "is an input"),
        ("audit s.csv --findings f.csv --cleaned c.xlsx", ".xlsx output is not supported"),
        ("audit s.csv --encoding klingon", "'klingon'"),
        ("compare s.csv --target price --depths two", "two"),
        ("compare s.csv --target price --report .", "is a directory"),
        ("predict s.csv s.csv", "s.csv"),
        ("predict m s.csv --output m", "is an input"),
        ("predict m s.csv --keep sale", "'sale_id'"),
        ("predict m s.csv --coverage 90", "90"),
        ("explain m s.csv --report m", "is an input"),
        ("fly", "'fly'"),
    ],
)
@pytest.mark.usefixtures("forbid_computation")
def test_invalid_input_prints_one_error_and_modifies_no_file(
    cli, sales_path, model_path, command_line, expected_text
):
    shutil.copy(sales_path, "s.csv")
    shutil.copy(model_path, "m")
    Path("link.csv").symlink_to("s.csv")
    Path("empty.csv").touch()
    Path("typo.toml").write_text('targt = "price"')
    Path("good.toml").write_text('target = "price"')
    original_contents = {name: Path(name).read_bytes() for name in list_directory()}
    result = cli(command_line)
    assert (result.exit_status, result.stdout, len(result.stderr.splitlines())) == (2, "", 1)
    assert expected_text in result.stderr
    assert {name: Path(name).read_bytes() for name in list_directory()} == original_contents


@pytest.mark.usefixtures("forbid_computation")
def test_missing_extra_is_reported_before_training(cli, sales_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert "'onnx' extra" in cli("fit", sales_path, FAST_OPTIONS, "--onnx m.onnx").stderr


def test_markup_and_escape_sequences_in_data_are_not_interpreted(cli, monkeypatch):
    name = "[/bold]:smile:\x1b[2J"
    category = "[red]\x1b]0;title\x07\x9b"
    table = houses(200).rename(columns={"area_m2": name})
    table.loc[3, name] *= 100
    table.assign(price=np.where(table["price"] > 3.5e5, category, "[/]")).to_parquet("s.pq")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "dumb")
    for command_line in (
        f"fit s.pq {FAST_OPTIONS} --model m",
        "audit s.pq",
        "explain m s.pq",
        "predict m s.pq --keep price",
        "audit s.pq --json",
        "audit s.pq --target none",
    ):
        result = cli(command_line)
        assert "[/bold]:smile:" in result.stdout + result.stderr
        assert not {"\x1b", "\x07", "\x9b"} & set(result.stdout + result.stderr)


def test_version_and_help(cli):
    assert cli("--version").stdout == f"steadynet {steadynet.__version__}\n"
    assert "predict" in cli().stdout
