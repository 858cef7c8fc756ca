import numpy as np
import pytest

from steadynet import InputError
from steadynet.utils.validation import check_choice, check_integer, check_number, resolve_seed


@pytest.mark.parametrize("value", [0, 0.5, np.float32(0.5), np.int64(0), "auto"])
def test_check_number_accepts_the_interval_and_alternatives(value):
    check_number("dropout", value, "[0, 1)", alternatives=["auto"])


@pytest.mark.parametrize("value", [1, -0.1, np.nan, np.inf, None, "0.5", np.zeros(2)])
def test_check_number_error_names_the_parameter_and_interval(value):
    with pytest.raises(InputError, match=r"dropout must be a number in \[0, 1\) or 'auto'; got"):
        check_number("dropout", value, "[0, 1)", alternatives=["auto"])


@pytest.mark.parametrize("value", [1, 2.0, None])
def test_check_integer_rejects_small_values_floats_and_none(value):
    with pytest.raises(InputError, match=rf"folds must be an integer in \[2, inf\); got {value}"):
        check_integer("folds", value, 2)


def test_check_integer_accepts_none_on_request():
    check_integer("folds", None, 2, allow_none=True)


def test_check_choice_rejects_an_array():
    with pytest.raises(InputError, match=r"solver cannot be \[1, 2\]\. Choose one of: 'adam'"):
        check_choice("solver", np.array([1, 2]), ["adam"])


def test_resolve_seed_uses_the_stream_of_each_method():
    expected = np.random.RandomState(3).randint(2**31)
    assert resolve_seed(3, "random_state") == expected
    assert resolve_seed(np.random.RandomState(3), "identity") == expected
    assert resolve_seed(3, "generator") == np.random.default_rng(3).integers(2**31)
    assert resolve_seed(2**31 + 3, "identity") == 3


@pytest.mark.parametrize("method", ["random_state", "generator", "identity"])
def test_invalid_random_state_raises_input_error(method):
    with pytest.raises(InputError, match=r"random_state must be .* got 'abc'"):
        resolve_seed("abc", method)
