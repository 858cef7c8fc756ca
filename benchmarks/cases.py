"""What run.py times.

A call's parameters name its inputs, which are loaded before the clock starts. Each is a method of
`Sample`, or another case, whose result it then gets: steadynet's for steadynet, and the peer's for
the peer. A call that returns a page or a path also has its size shown.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import catboost
import joblib
import pandas as pd
import peers
from mlxtend.evaluate import bias_variance_decomp
from samples import SHAPES, TARGET
from sklearn import covariance, ensemble, linear_model, neural_network
from skrub import TableReport

import steadynet as sn
from steadynet.tables.reading import read_chunks
from steadynet.tables.writing import write_table

ALL = tuple(SHAPES)
SMALL = ("small",)
SMALL_AND_MEDIUM = ("small", "medium")
NARROW = ("small", "medium", "large")
NUMERIC = (*NARROW, "wide")
NETWORK = {"hidden_layer_sizes": (64, 32, 16), "batch_size": 32, "max_iter": 2, "random_state": 0}
GROWTH_CASES = (
    "read",
    "audit",
    "clip_iqr",
    "coder",
    "fit",
    "predict",
    "interval",
    "mlp",
    "audit_html",
)


@dataclass(frozen=True)
class Case:
    """With `command`, `function` returns the arguments of `steadynet` and is not itself timed."""

    label: str
    function: Callable
    peer_label: str = ""
    peer: Callable | None = None
    tables: tuple[str, ...] = ALL
    peer_tables: tuple[str, ...] = ALL
    command: bool = False


def write_and_get_path(write, content, path):
    write(content, path)
    return path


def make_clip_case(method):
    has_peer = method in peers.RULES
    return Case(
        f"`OutlierTreatment`, {method}, clip",
        lambda X: sn.OutlierTreatment(method).fit_transform(X),
        "feature-engine",
        (lambda X: peers.make_winsorizer(method).fit_transform(X)) if has_peer else None,
        ALL if method == "iqr" else NARROW,
    )


def make_treatment_case(action):
    return Case(
        f"`OutlierTreatment`, iqr, {action}",
        lambda X: sn.OutlierTreatment("iqr", action).fit_transform(X),
        tables=NARROW,
    )


def make_command_case(label, arguments, tables):
    return Case(f"`steadynet {label}`", arguments, tables=tables, command=True)


def run_mlxtend_decomposition(array, values):
    """As many fits as `bias_variance` makes, on as many rows, and tested on as many."""
    n_test = len(array) // 5
    split = array[: 2 * n_test], values[: 2 * n_test], array[-n_test:], values[-n_test:]
    return bias_variance_decomp(neural_network.MLPRegressor(**NETWORK), *split, "mse", 20, 0)


CASES = {
    "nothing": Case("No call: the libraries and the table", lambda table: None),
    "read": Case("`read`", lambda csv: sn.read(csv), "pandas", lambda csv: pd.read_csv(csv)),
    "read_chunks": Case(
        "`read_chunks`",
        lambda csv: sum(len(chunk.table) for chunk in read_chunks(csv)),
        "pandas, in chunks",
        lambda csv: sum(len(chunk) for chunk in pd.read_csv(csv, chunksize=25_000)),
        NARROW,
    ),
    "write": Case(
        "`write_table`",
        lambda table, output_directory: write_table(table, output_directory / "written.csv"),
        "pandas",
        lambda table, output_directory: table.to_csv(output_directory / "written.csv", index=False),
        SMALL_AND_MEDIUM,
    ),
    "coder": Case(
        "`ColumnCoder`",
        lambda X: sn.ColumnCoder().fit_transform(X),
        "scikit-learn",
        lambda X: peers.make_encoder().fit_transform(X),
    ),
    "audit": Case(
        "`audit`",
        lambda table: sn.audit(table, TARGET),
        "LightGBM residuals",
        lambda table: peers.compute_tree_residuals(table, joblib.cpu_count()),
        peer_tables=SMALL,
    ),
    "row_scores": Case(
        "`row_scores` of an audit",
        lambda audit: copy(audit).row_scores,  # An audit keeps them once they are computed.
        "Isolation forest",
        lambda array: ensemble.IsolationForest(random_state=0).fit(array).score_samples(array),
        SMALL_AND_MEDIUM,
    ),
    "cleaned": Case("`cleaned` of an audit", lambda audit: audit.cleaned(), tables=NARROW),
    "repaired": Case("`repaired` of an audit", lambda audit: audit.repaired(), tables=NARROW),
    "rule": Case("`OutlierRule`, iqr, flags", lambda X: sn.OutlierRule().fit(X).flags(X)),
    "mahalanobis": Case(
        "`OutlierRule`, mahalanobis",
        lambda X: sn.OutlierRule("mahalanobis").fit_predict(X),
        "scikit-learn",
        lambda X: covariance.EllipticEnvelope(random_state=0).fit_predict(X),
        SMALL_AND_MEDIUM,
        SMALL,
    ),
    **{
        f"clip_{method}": make_clip_case(method)
        for method in (*peers.RULES, "gap", "esd", "adjusted")
    },
    **{action: make_treatment_case(action) for action in ("squash", "median")},
    "trimmed": Case(
        "`Trimmed` ridge regression",
        lambda X, y: sn.Trimmed(linear_model.Ridge()).fit(X, y),
        tables=NARROW,
    ),
    "fit": Case(
        "`SteadyRegressor.fit`",
        lambda X, y: sn.SteadyRegressor().fit(X, y),
        "CatBoost",
        lambda X, y: peers.make_catboost(X).fit(X, y),
        peer_tables=(*NARROW, "category"),
    ),
    "fit_fast": Case(
        '`SteadyRegressor.fit`, "fast"',
        lambda X, y: sn.SteadyRegressor(effort="fast").fit(X, y),
        "Histogram boosting",
        lambda X, y: ensemble.HistGradientBoostingRegressor().fit(X, y),
        (*SMALL_AND_MEDIUM, "wide"),
        NUMERIC,
    ),
    "predict_one": Case(
        "`predict`, one row",
        lambda fit, row: fit.predict(row),
        "CatBoost",
        lambda fit, row: fit.predict(row),
    ),
    "predict": Case(
        "`predict`, all rows",
        lambda fit, X: fit.predict(X),
        "CatBoost",
        lambda fit, X: fit.predict(X),
    ),
    "predict_one_core": Case(
        "`predict`, all rows, one thread",
        lambda fit, X: fit.set_params(n_jobs=1).predict(X),
        "CatBoost",
        lambda fit, X: fit.predict(X, thread_count=1),
        SMALL_AND_MEDIUM,
    ),
    "interval": Case("`predict_interval`", lambda fit, X: fit.predict_interval(X)),
    "quantiles": Case("`predict_quantiles`", lambda fit, X: fit.predict_quantiles(X)),
    "reasons": Case(
        "`explain_predictions`, up to 1,000 rows",
        lambda fit, X: sn.explain_predictions(fit, X[:1000]),
        tables=SMALL_AND_MEDIUM,
    ),
    "drift": Case("`detect_drift`", lambda fit, table: sn.detect_drift(fit, table)),
    "answer": Case("`answer`", lambda fit, X: fit.answer(X), tables=SMALL_AND_MEDIUM),
    "flag_targets": Case(
        "`flag_targets`", lambda fit, X, y: fit.flag_targets(X, y), tables=SMALL_AND_MEDIUM
    ),
    "save": Case(
        "`save`",
        lambda fit, output_directory: write_and_get_path(
            sn.save, fit, output_directory / "model.steady"
        ),
        "joblib, CatBoost",
        lambda fit, output_directory: write_and_get_path(
            joblib.dump, fit, output_directory / "model.joblib"
        ),
    ),
    "load": Case(
        "`load`", lambda save: sn.load(save), "joblib, CatBoost", lambda save: joblib.load(save)
    ),
    "to_onnx": Case(
        "`to_onnx`",
        lambda fit, output_directory: write_and_get_path(
            sn.to_onnx, fit, output_directory / "model.onnx"
        ),
        "CatBoost",
        lambda fit, output_directory: write_and_get_path(
            lambda model, path: model.save_model(str(path), "onnx"),
            fit,
            output_directory / "peer.onnx",
        ),
        peer_tables=NUMERIC,  # CatBoost exports no categories.
    ),
    "classifier": Case(
        "`SteadyClassifier.fit`",
        lambda X, labels: sn.SteadyClassifier().fit(X, labels),
        "CatBoost",
        lambda X, labels: peers.make_catboost(X, catboost.CatBoostClassifier).fit(X, labels),
        SMALL,
    ),
    "predict_proba": Case(
        "`predict_proba`",
        lambda classifier, X: classifier.predict_proba(X),
        "CatBoost",
        lambda classifier, X: classifier.predict_proba(X),
        SMALL,
    ),
    "mlp": Case(
        "`MLPRegressor.fit`, 2 epochs",
        lambda array, values: sn.MLPRegressor(**NETWORK).fit(array, values),
        "scikit-learn",
        lambda array, values: neural_network.MLPRegressor(**NETWORK).fit(array, values),
        NUMERIC,
    ),
    "mlp_predict_one": Case(
        "`MLPRegressor.predict`, one row",
        lambda mlp, row: mlp.predict(row),
        "scikit-learn",
        lambda mlp, row: mlp.predict(row),
        NUMERIC,
    ),
    "mlp_predict": Case(
        "`MLPRegressor.predict`, all rows",
        lambda mlp, array: mlp.predict(array),
        "scikit-learn",
        lambda mlp, array: mlp.predict(array),
        NUMERIC,
    ),
    "mlp_classifier": Case(
        "`MLPClassifier.fit`, 2 epochs",
        lambda array, labels: sn.MLPClassifier(**NETWORK).fit(array, labels),
        "scikit-learn",
        lambda array, labels: neural_network.MLPClassifier(**NETWORK).fit(array, labels),
        SMALL_AND_MEDIUM,
    ),
    "evaluate": Case(
        "`evaluate`, 20% held out",
        lambda X, y: sn.evaluate(sn.SteadyRegressor(), X, y, test_share=0.2),
        "scikit-learn, CatBoost",
        lambda X, y: peers.score_on_holdout(X, y),
        SMALL_AND_MEDIUM,
    ),
    "compare": Case(
        "`compare`, 4 arms, 3 folds",
        lambda X, y: sn.compare(
            X, y, models=["linear", "boosting"], treatments=["none", "clip"], folds=3, repeats=1
        ),
        "`GridSearchCV`",
        lambda X, y: peers.run_grid_search(X, y),
        SMALL_AND_MEDIUM,
    ),
    "bias_variance": Case(
        "`bias_variance`, 20 fits",
        lambda array, values: sn.bias_variance(
            sn.MLPRegressor(**NETWORK), array, values, noise=0.09, n_rounds=10
        ),
        "mlxtend",
        run_mlxtend_decomposition,
        SMALL_AND_MEDIUM,
    ),
    "sensitivity": Case(
        "`sensitivity`",
        lambda fit, X, y: sn.sensitivity(fit, X, y),
        "scikit-learn, CatBoost",
        lambda fit, X, y: peers.inspect_model(fit, X, y),
        (*NARROW, "category"),
        NARROW,
    ),
    "audit_html": Case(
        "`to_html` of `audit`",
        lambda audit: sn.to_html(audit),
        "skrub",
        lambda table: TableReport(table, verbose=0).html(),
        peer_tables=(*SMALL_AND_MEDIUM, "wide"),
    ),
    "charts": Case("`charts` of `audit`", lambda audit: sn.charts(audit), tables=SMALL_AND_MEDIUM),
    **{
        f"{study}_html": Case(f"`to_html` of `{study}`", page, tables=SMALL_AND_MEDIUM)
        for study, page in {
            "evaluate": lambda evaluate: sn.to_html(evaluate),
            "compare": lambda compare: sn.to_html(compare),
            "bias_variance": lambda bias_variance: sn.to_html(bias_variance),
            "sensitivity": lambda sensitivity: sn.to_html(sensitivity),
        }.items()
    },
    "cli_fit": make_command_case(
        "fit --model",
        lambda csv, output_directory: [
            "fit",
            csv,
            "--target",
            TARGET,
            "--model",
            output_directory / "cli.steady",
        ],
        SMALL,
    ),
    "cli_predict": make_command_case(
        "predict",
        lambda save, csv, output_directory: [
            "predict",
            save,
            csv,
            "-o",
            output_directory / "out.csv",
        ],
        ALL,
    ),
    "cli_audit": make_command_case(
        "audit", lambda csv: ["audit", csv, "--target", TARGET], SMALL_AND_MEDIUM
    ),
    "cli_repaired": make_command_case(
        "audit --repaired",
        lambda csv, output_directory: ["audit", csv, "--repaired", output_directory / "copy.csv"],
        NARROW,
    ),
    "cli_reasons": make_command_case(
        "predict --reasons 3",
        lambda save, csv, output_directory: [
            *("predict", save, csv, "--reasons", "3"),
            *("-o", output_directory / "out.csv"),
        ],
        SMALL_AND_MEDIUM,
    ),
    "cli_drift": make_command_case("drift", lambda save, csv: ["drift", save, csv], ALL),
    "cli_compare": make_command_case(
        "compare", lambda csv: ["compare", csv, "--target", TARGET], SMALL
    ),
    "cli_explain": make_command_case(
        "explain", lambda save, csv: ["explain", save, csv], SMALL_AND_MEDIUM
    ),
}
