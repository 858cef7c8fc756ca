"""The types of value, other than records and numeric arrays, that a model file can hold."""

import datetime
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd

from steadynet.engine.network import Network

# Bounds the memory of a fixed-width string array, in which every item is as long as the longest.
MAX_STRING_ARRAY_CHARACTERS = 10**8


class ValueType(NamedTuple):
    """A Python type, with the functions from a value to its stored parts and back."""

    python_type: Any
    decompose: Callable[[Any], Iterable[Any]]
    build: Callable[..., Any]


def _build_object_array(items: list[Any], dtype_kind: str) -> np.ndarray:
    """Return a 1-d array of objects (`dtype_kind` "O") or fixed-width strings ("U" or "S")."""
    if dtype_kind == "O":
        return np.fromiter(items, object, len(items))
    character_count = len(items) * max(map(len, items), default=0)
    if dtype_kind not in ("U", "S") or character_count > MAX_STRING_ARRAY_CHARACTERS:
        raise ValueError("a string array is too large or has an invalid dtype")
    return np.array(items, dtype_kind)


def _build_timestamp(text: str, time_zone: str | None, unit: Any) -> pd.Timestamp:
    timestamp = pd.Timestamp(text).as_unit(unit)
    return timestamp.tz_convert(time_zone) if time_zone else timestamp


def _build_random_state(*state: Any) -> np.random.RandomState:
    random_state = np.random.RandomState(0)
    random_state.set_state(state)
    return random_state


def _build_frame(*columns: list[Any]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.Series(values, dtype=dtype) for name, values, dtype in columns})


def _decompose_column(column: pd.Index | pd.Series) -> list[Any]:
    """Return the values, and the dtype's name if it cannot be inferred from them."""
    dtype_name = column.dtype.name
    return [column.to_numpy(), dtype_name if dtype_name in ("object", "str") else None]


# The keys are tags of the format. The first type that matches is used, so subclasses come first.
VALUE_TYPES = {
    "network": ValueType(
        Network,
        lambda network: [network.weights, network.biases, network.activations],
        Network.from_layers,
    ),
    "objects": ValueType(
        np.ndarray, lambda array: [array.tolist(), array.dtype.kind], _build_object_array
    ),
    "moment": ValueType(
        np.datetime64 | np.timedelta64, lambda value: [np.array([value])], lambda array: array[0]
    ),
    "number": ValueType(
        np.number | np.bool_,
        lambda value: [value.item(), value.dtype.name],
        # Adding 0 rejects anything but a number.
        lambda value, dtype_name: np.sctypeDict[dtype_name](value + 0),
    ),
    "float": ValueType(float, lambda value: [str(value)], float),
    "bytes": ValueType(bytes, lambda value: [value.hex()], bytes.fromhex),
    "decimal": ValueType(Decimal, lambda value: [str(value)], Decimal),
    "uuid": ValueType(UUID, lambda value: [str(value)], UUID),
    "na": ValueType(type(pd.NA), lambda value: [], lambda: pd.NA),
    "nat": ValueType(type(pd.NaT), lambda value: [], lambda: pd.NaT),
    "timestamp": ValueType(
        pd.Timestamp,
        lambda value: [value.isoformat(), getattr(value.tz, "key", None), value.unit],
        _build_timestamp,
    ),
    "datetime": ValueType(
        datetime.datetime, lambda value: [value.isoformat()], datetime.datetime.fromisoformat
    ),
    "date": ValueType(
        datetime.date, lambda value: [value.isoformat()], datetime.date.fromisoformat
    ),
    "time": ValueType(
        datetime.time, lambda value: [value.isoformat()], datetime.time.fromisoformat
    ),
    "duration": ValueType(
        datetime.timedelta, lambda value: [pd.Timedelta(value).to_numpy()], pd.Timedelta
    ),
    "period": ValueType(pd.Period, lambda value: [str(value), value.freqstr], pd.Period),
    "interval": ValueType(
        pd.Interval, lambda value: [value.left, value.right, value.closed], pd.Interval
    ),
    "random_state": ValueType(
        np.random.RandomState, lambda value: value.get_state(), _build_random_state
    ),
    "multi_index": ValueType(
        pd.MultiIndex,
        lambda index: [index.tolist(), list(index.names)],
        lambda labels, names: pd.MultiIndex.from_tuples(labels, names=names),
    ),
    "index": ValueType(
        pd.Index,
        lambda index: [*_decompose_column(index), index.name],
        lambda values, dtype, name: pd.Index(values, dtype, name=name, tupleize_cols=False),
    ),
    "frame": ValueType(
        pd.DataFrame,
        lambda frame: [[name, *_decompose_column(column)] for name, column in frame.items()],
        _build_frame,
    ),
    "dict": ValueType(
        Mapping, lambda mapping: map(list, mapping.items()), lambda *pairs: dict(pairs)
    ),
    "set": ValueType(
        set | frozenset, lambda items: sorted(items, key=str), lambda *items: set(items)
    ),
    "tuple": ValueType(Collection, list, lambda *items: items),
}
