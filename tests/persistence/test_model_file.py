import datetime
import hashlib
import json
import subprocess
import sys
import tracemalloc
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge

from steadynet import (
    InputError,
    MLPClassifier,
    MLPRegressor,
    SteadyClassifier,
    SteadyRegressor,
    load,
    read,
    save,
)
from steadynet.persistence.serialization import decode_value, encode_value, resolve_arrays
from steadynet.tables.generated import houses

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

NUMBERS = np.random.default_rng(0).normal(size=(60, 3))


def make_corrupted_houses(n_rows, seed):
    table = houses(n_rows, seed).astype({"price": float})
    table["street"] = [f"Street {row % 70}" for row in range(n_rows)]
    table.loc[::25, "area_m2"] *= 100
    table.loc[3::20, "heating_kwh"] = -9999
    table.loc[7::50, "price"] *= 30
    return table


NEW = make_corrupted_houses(200, 1)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def models(directory):
    """One of each estimator, each also saved under its key."""
    table = make_corrupted_houses(300, 0)
    table.to_csv(directory / "houses.csv", sep=";", decimal=",", index=False)
    options = {
        "roles": {"street": "category"},
        "missing_codes": {"year_built": {0}},
        "valid_ranges": {"sold": (datetime.date(2000, 1, 1), None), "bedrooms": (1, np.inf)},
    }
    mlp_parameters = {
        "hidden_layer_sizes": (3,),
        "scaling": "robust",
        "max_iter": 3,
        "random_state": 0,
    }
    fitted = {
        "regressor": SteadyRegressor(effort="fast", **options).fit(
            read(directory / "houses.csv"), "price"
        ),
        "classifier": SteadyClassifier(effort="fast", class_weight={"Old Town": 2}).fit(
            table.set_axis([f"sale {row}" for row in table.index]), "district"
        ),
        "mlp": MLPRegressor(
            loss="student_t",
            scale_target=True,
            committee=[{}, {"l1": 0.1}],
            blend="stack",
            **mlp_parameters,
        ).fit(table[["sold", "district", "area_m2"]], table["price"]),
        "mlp_classifier": MLPClassifier(**mlp_parameters).fit(
            table[["distance_km"]], table["district"]
        ),
    }
    for name, model in fitted.items():
        save(model, directory / name, include_training_data=True)
    return fitted


def save_and_load(model, directory):
    save(model, directory / "again", include_training_data=True)
    return load(directory / "again")


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_steady_model_round_trip_preserves_all_attributes(models, directory, name):
    model, loaded = models[name], load(directory / name)
    assert type(loaded) is type(model) and vars(loaded).keys() == vars(model).keys()
    assert_frame_equal(loaded.answer(NEW), model.answer(NEW), check_exact=True)
    target = model.target_name_
    assert_array_equal(loaded.flag_targets(NEW, target), model.flag_targets(NEW, target))
    assert loaded.get_params() == model.get_params()
    assert (loaded.schema_, loaded.format_) == (model.schema_, model.format_)
    assert loaded.loss_curves_ == model.loss_curves_
    assert len(model.distrusted_cells_) > 10
    assert_frame_equal(loaded.distrusted_cells_, model.distrusted_cells_)
    assert_index_equal(loaded.distrusted_rows_, model.distrusted_rows_, exact="equiv")
    assert_frame_equal(loaded.summary(), model.summary())


def test_mlp_round_trip_preserves_predictions_and_history(models, directory):
    model, expected = models["mlp"], models["mlp"].predict(NEW, return_std=True)
    loaded = load(directory / "mlp")
    with sklearn.config_context(transform_output="pandas"):
        assert_array_equal(loaded.predict(NEW, return_std=True), expected)
    assert loaded.get_params() == model.get_params() and loaded.histories_ == model.histories_
    assert (loaded.n_iter_, loaded.loss_curve_) == (model.n_iter_, model.loss_curve_)
    probabilities = load(directory / "mlp_classifier").predict_proba(NEW)
    assert_array_equal(probabilities, models["mlp_classifier"].predict_proba(NEW))


def test_assigned_weights_are_saved_and_training_can_resume(directory):
    model = MLPRegressor(hidden_layer_sizes=(), max_iter=2).fit(NUMBERS, NUMBERS[:, :2])
    model.coefs_, model.intercepts_ = [np.eye(3, 2) * 2], [np.zeros(2)]
    loaded = save_and_load(model, directory)
    assert_array_equal(loaded.predict([[1.0, 2.0, 3.0]]), [[2, 4]])
    assert loaded.partial_fit(NUMBERS, NUMBERS[:, :2]).coefs_[0][0, 0] < 2


@pytest.mark.parametrize("name", ["regressor", "classifier", "mlp"])
def test_saving_a_loaded_model_gives_the_same_bytes(models, directory, name):
    save_and_load(load(directory / name), directory)
    assert (directory / "again").read_bytes() == (directory / name).read_bytes()


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series([False, True]),
        pd.Series([3, 200], dtype=np.uint8),
        pd.Series([1.0, 2.0]),
        pd.Series(["né", 'a\x00"x'], dtype=object),
        pd.Series(["low", "high"], dtype="category"),
        pd.Series(pd.cut([1, 9], 2)),
        pd.Series(pd.to_datetime(["2020-01-01", "2021-06-01"])),
        pd.Series([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
        np.array(["yes", "no"]),
        np.array([b"yes", b"no"]),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_round_trip_preserves_label_dtype(directory, labels):
    y = labels.take((NUMBERS[:, 0] > 0).astype(int))
    model = MLPClassifier(hidden_layer_sizes=(), max_iter=2, random_state=0).fit(NUMBERS, y)
    actual, expected = save_and_load(model, directory).predict(NUMBERS), model.predict(NUMBERS)
    assert (actual.dtype, actual.tolist()) == (expected.dtype, expected.tolist())


def encode_and_decode(value):
    arrays = {}
    stored = json.loads(json.dumps(encode_value(value, arrays, "value"), allow_nan=False))
    return decode_value(
        resolve_arrays(stored, safetensors.numpy.load(safetensors.numpy.save(arrays)))
    )


@given(
    st.recursive(
        st.none()
        | st.booleans()
        | st.integers()
        | st.floats()
        | st.text('a\udce9\x00"')
        | st.binary(),
        lambda inner: (
            st.lists(inner)
            | st.tuples(inner, inner)
            | st.dictionaries(st.text('a\udce9\x00"'), inner)
        ),
        max_leaves=8,
    )
)
def test_plain_values_keep_their_type(value):
    assert repr(encode_and_decode(value)) == repr(value)


def test_other_values_keep_their_type():
    values = [
        *(np.float32(0.1), np.float64("nan"), np.True_, np.int8(-3), np.datetime64("2020-01-02")),
        *(Decimal("1.10"), UUID(int=5), pd.NA, pd.NaT, pd.Timedelta("3h"), pd.Period("2020Q3")),
        *(pd.Timestamp("2020-10-25 02:30:00.000000001+01:00").tz_convert("Europe/Paris"), {2, 5}),
        *(datetime.datetime(2020, 1, 2, 3), datetime.time(4, 5), {("a", 1): {0: "array"}}),
        *(np.arange(6.0).reshape(2, 3).T, np.zeros((0, 4), bool), np.array([1, "a", None])),
    ]
    assert repr(encode_and_decode(values)) == repr(values)
    assert encode_and_decode(np.random.RandomState(3)).rand() == np.random.RandomState(3).rand()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([], dtype="str"),
        pd.Index([1, "a", None], name=0),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["shop", "week"]),
        pd.MultiIndex.from_product([["a"], [1]])[:0],
        pd.date_range("2020-03-28", periods=3, tz="Europe/Paris", name="day"),
        pd.period_range("2020-01", periods=3, freq="M"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_round_trip_preserves_any_index_type(index):
    actual = encode_and_decode(index)
    assert (actual.tolist(), actual.names) == (index.tolist(), index.names)


def test_an_unknown_type_is_text_as_a_row_label_and_refused_elsewhere():
    assert encode_and_decode(pd.Index([Fraction(1, 2)])).tolist() == ["1/2"]
    with pytest.raises(InputError, match=r"value\.0\.0 is of type Fraction"):
        encode_and_decode(np.array([Fraction(1, 2)]))


def test_only_fitted_steadynet_estimators_are_saved(tmp_path):
    with pytest.raises(InputError, match="Ridge cannot be saved"):
        save(Ridge().fit(NUMBERS, NUMBERS[:, 0]), tmp_path / "model")
    with pytest.raises(NotFittedError):
        save(SteadyRegressor(), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_failed_write_keeps_the_old_file(models, tmp_path, monkeypatch):
    def write_half(path, content):
        with path.open("wb") as file:
            file.write(content[: len(content) // 2])
        raise OSError("No space left on device")

    (tmp_path / "model").write_bytes(b"old")
    monkeypatch.setattr(Path, "write_bytes", write_half)
    with pytest.raises(InputError, match=r"model\. No space"):
        save(models["mlp"], tmp_path / "model")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_truncation_or_a_changed_byte_at_any_offset_is_refused(models, directory):
    content, path = (directory / "mlp_classifier").read_bytes(), directory / "damaged"
    for offset in [*range(150), *range(150, len(content), 23), len(content) - 1]:
        path.write_bytes(content[:offset])
        with pytest.raises(InputError, match=r"cut short|not a steadynet model"):
            load(path)
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(InputError, match=r"damaged|not a steadynet model"):
            load(path)


def test_other_files_are_refused(models, directory):
    (directory / "foreign").write_bytes(safetensors.numpy.save({"weights": np.ones(3)}))
    for name in "foreign", "houses.csv":
        with pytest.raises(InputError, match=f"{name} is not a steadynet model file"):
            load(directory / name)
    for path in directory, directory / "absent":
        with pytest.raises(InputError, match="Cannot read"):
            load(path)


def read_document(path):
    with safetensors.safe_open(path, "numpy") as file:
        return json.loads(file.metadata()["steadynet"]), safetensors.numpy.load_file(path)


def write_with_checksum(document, arrays, path):
    """Write a model file by the description in docs/model-file.md."""
    text = json.dumps(document | {"sha256": "0" * 64})
    content = safetensors.numpy.save(arrays, {"steadynet": text})
    path.write_bytes(content.replace(b"0" * 64, hashlib.sha256(content).hexdigest().encode(), 1))
    return path


def test_a_newer_file_is_refused(models, directory):
    document, arrays = read_document(directory / "mlp")
    assert load(write_with_checksum(document, arrays, directory / "same")).n_iter_ == 3
    with pytest.raises(InputError, match=r"version 3 .* newer .* Upgrade"):
        load(write_with_checksum(document | {"version": 3}, arrays, directory / "newer"))


@pytest.mark.parametrize("name", ["regressor", "classifier", "mlp"])
def test_every_array_that_predicting_uses_is_checked_for_size(models, directory, name):
    document, arrays = read_document(directory / name)
    # The residuals may have any length, and the distrusted cells are only displayed.
    array_names = [key for key in arrays if "distrusted" not in key and "residuals" not in key]
    # The same code checks every column and member, so one of each is enough.
    representative_names = {
        ".".join(part for part in key.split(".") if not part.isdigit()): key for key in array_names
    }
    layers = [key for key in array_names if "members_.0" in key or "networks_.0" in key]
    for key in {*representative_names.values(), *layers}:
        longer = np.concatenate([arrays[key], arrays[key][..., -1:]], axis=-1)
        with pytest.raises(InputError, match="not a valid model file"):
            load(write_with_checksum(document, arrays | {key: longer}, directory / "resized"))


@pytest.mark.parametrize(
    "part",
    [
        {"pathlib.Path": ["file"]},
        {"steady_regressor": {"__class__": 1}},
        {"ridge": {}},
        {"array": ["absent", "float32"]},
        {"array": ["model.member_weights_", "object"]},
        [{"array": ["model.member_weights_", "float64"]}] * 2,
        {"objects": [["x" * 20_000, *[""] * 20_000], "U"]},
        {"objects": [["x"], "U1000000000"]},
        {"network": [[{"array": ["huge", "float32"]}], [[]], []]},
        {"role": {"kind": "number", "reason": ""}},
        3,
    ],
    ids=range(11),
)
def test_a_malformed_document_is_refused_in_little_memory(models, directory, part):
    document, arrays = read_document(directory / "mlp")
    arrays["huge"] = np.zeros((10**9, 0), np.float32)
    path = write_with_checksum(document | {"model": part}, arrays, directory / "malformed")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="not a valid model file"):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 20e6
    finally:
        tracemalloc.stop()


def test_a_weight_that_is_not_a_number_is_refused(models, directory):
    document, arrays = read_document(directory / "mlp")
    arrays["model.networks_.0.0.0"][0, 0] = np.nan
    with pytest.raises(InputError, match="a weight in a network"):
        load(write_with_checksum(document, arrays, directory / "nan"))


def test_loading_imports_only_what_the_model_needs(models, directory):
    code = "import sys, steadynet; steadynet.load(sys.argv[1]); print(*sys.modules)"
    command = [sys.executable, "-c", code, directory / "regressor"]
    modules = set(subprocess.check_output(command, text=True).split())
    assert "steadynet.ensemble.regressor" in modules
    assert not modules & {
        "steadynet.neural_network",
        "steadynet.model_selection",
        "matplotlib",
        "onnx",
    }
