"""Construction of an ONNX graph by running NumPy code on symbolic tensors.

A `Tensor` follows NumPy's type promotion rules, so the graph rounds where the NumPy code does.
Functions that only do arithmetic are exported by calling them on tensors.
"""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

import steadynet
from steadynet.utils.validation import import_extra

# The first operator set with RegexFullMatch, and the IR version released with it.
OPSET_VERSION = 20
IR_VERSION = 9
RUNTIME_DOMAIN = "com.microsoft"
# A graph imports one of these domains only if it uses it, as that of a model with text does.
OPTIONAL_OPSET_VERSIONS = {"ai.onnx.ml": 2, RUNTIME_DOMAIN: 1}
UFUNC_OPERATORS = {
    "absolute": "Abs",
    "add": "Add",
    "bitwise_and": "And",
    "bitwise_or": "Or",
    "divide": "Div",
    "equal": "Equal",
    "exp": "Exp",
    "floor": "Floor",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
    "invert": "Not",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "log": "Log",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "power": "Pow",
    "rint": "Round",
    "sqrt": "Sqrt",
    "subtract": "Sub",
}
# ONNX clamps the end of a slice to the length of the axis.
OPEN_SLICE_END = 2**62


class GraphOutput(NamedTuple):
    """A tensor of shape (n_rows, *row_shape)."""

    tensor: Any
    row_shape: tuple[int, ...] = ()


class Graph:
    """An ONNX graph under construction. No input or value gets one of the `reserved_names`."""

    def __init__(self, reserved_names: Sequence[str]) -> None:
        self.onnx = import_extra("onnx", "onnx")
        self.helper = self.onnx.helper
        self._inputs: list[Any] = []
        self._nodes: list[Any] = []
        self._constants: dict[Any, Any] = {}
        self._opset_versions = {"": OPSET_VERSION}
        self._used_names = {"", *reserved_names}

    def add_input(
        self, name: str, dtype: Any, doc_string: str, row_shape: tuple[int, ...] = ()
    ) -> Any:
        """Declare an input of shape (n_rows, *row_shape). A used `name` gets "_" appended."""
        tensor = Tensor(self, self._make_unique_name(name), dtype)
        self._inputs.append(tensor.make_value_info(["rows", *row_shape], doc_string))
        return tensor

    def as_tensor(self, value: Any, dtype: Any = None) -> "Tensor":
        """Return `value` as a tensor of `dtype`. Equal arrays share one constant."""
        if isinstance(value, Tensor):
            return value.astype(dtype or value.dtype)
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest())
        if key not in self._constants:
            name = self._make_unique_name()
            self._constants[key] = self.onnx.numpy_helper.from_array(array, name)
        return Tensor(self, self._constants[key].name, array.dtype)

    def add_node(self, op_type: str, dtype: Any, *inputs: Any, **attributes: Any) -> "Tensor":
        """Add a node and return its first output, whose type is `dtype`."""
        input_names = [self.as_tensor(value).name for value in inputs]
        n_outputs = 2 if op_type == "TopK" else 1
        output_names = [self._make_unique_name() for _ in range(n_outputs)]
        # ONNX Runtime 1.20 derives the names of fused nodes from these, and rejects duplicates.
        attributes.setdefault("name", output_names[0])
        node = self.helper.make_node(op_type, input_names, output_names, **attributes)
        self._nodes.append(node)
        if node.domain:
            self._opset_versions[node.domain] = OPTIONAL_OPSET_VERSIONS[node.domain]
        return Tensor(self, output_names[0], dtype)

    def map_batches(
        self, function: Callable[..., "Tensor"], matrices: Sequence[Any], max_batch_size: int
    ) -> "Tensor":
        """Apply `function` to row batches of `matrices` in a Loop, which bounds peak memory."""
        n_rows = matrices[0].apply_operator("Shape", dtype=np.int64, end=1)
        n_batches = n_rows.apply_operator("Div", [max_batch_size]) + 1
        batch_size = (n_rows + n_batches - 1).apply_operator("Div", n_batches)
        row_offsets = self.add_node("Range", np.int64, 0, batch_size.apply_operator("Squeeze"), 1)

        outer_nodes = self._nodes
        self._nodes = []
        batch_index = Tensor(self, self._make_unique_name(), np.int64)
        condition = Tensor(self, self._make_unique_name(), bool)
        # All iterations must give the same shape, so the last batch is padded with the last row.
        rows = np.minimum(batch_index * batch_size + row_offsets, n_rows - 1)
        result = function(*(rows.gather(matrix) for matrix in matrices))
        next_condition = condition.apply_operator("Identity")
        body = self.helper.make_graph(
            _prune_nodes(self._nodes, [next_condition.name, result.name]).nodes,
            "batch",
            [batch_index.make_value_info([]), condition.make_value_info([])],
            [next_condition.make_value_info([]), result.make_value_info(None)],
        )
        self._nodes = outer_nodes

        trip_count = n_batches.apply_operator("Squeeze")
        batches = self.add_node("Loop", result.dtype, trip_count, True, body=body)
        return batches.apply_operator("Flatten", axis=2).apply_operator("Slice", [0], n_rows)

    def build_model(self, outputs: dict[str, GraphOutput], metadata: dict[str, str]) -> Any:
        """Return the ONNX model, without the nodes and constants that no output depends on."""
        output_infos = []
        for name, output in outputs.items():
            self._nodes.append(self.helper.make_node("Identity", [output.tensor.name], [name]))
            tensor = Tensor(self, name, output.tensor.dtype)
            output_infos.append(tensor.make_value_info(["rows", *output.row_shape]))
        pruned = _prune_nodes(self._nodes, list(outputs))
        constants = [value for value in self._constants.values() if value.name in pruned.used_names]
        graph = self.helper.make_graph(
            pruned.nodes, "steadynet", self._inputs, output_infos, constants
        )
        model = self.helper.make_model(
            graph,
            opset_imports=[
                self.helper.make_opsetid(*item) for item in self._opset_versions.items()
            ],
            ir_version=IR_VERSION,
            producer_name="steadynet",
            producer_version=steadynet.__version__,
        )
        self.helper.set_model_props(model, metadata)
        return model

    def _make_unique_name(self, requested_name: str | None = None) -> str:
        name = f"~{len(self._used_names)}" if requested_name is None else requested_name
        while name in self._used_names:
            name += "_"
        self._used_names.add(name)
        return name


class _PrunedNodes(NamedTuple):
    nodes: list[Any]
    used_names: set[str]


def _prune_nodes(nodes: list[Any], output_names: list[str]) -> _PrunedNodes:
    """Keep the topologically sorted `nodes` that `output_names` depend on."""
    used_names = set(output_names)
    used_nodes = []
    for node in reversed(nodes):
        if not used_names.isdisjoint(node.output):
            used_nodes.append(node)
            used_names |= _collect_input_names(node)
    return _PrunedNodes(used_nodes[::-1], used_names)


def _collect_input_names(node: Any) -> set[str]:
    """Return the names that `node` reads, including those that its subgraphs read."""
    names = set(node.input)
    for attribute in node.attribute:
        for inner_node in attribute.g.node:
            names |= _collect_input_names(inner_node)
    return names


class Tensor(NDArrayOperatorsMixin):
    """A symbolic value, which supports operators, slices, `UFUNC_OPERATORS` and `ARRAY_FUNCTIONS`.

    It has a type but no shape, and is immutable.
    """

    def __init__(self, graph: Graph, name: str, dtype: Any) -> None:
        self.graph = graph
        self.name = name
        self.dtype = np.dtype(dtype)

    def __bool__(self) -> bool:
        raise TypeError(f"The symbolic tensor {self.name!r} has no truth value. Use np.where.")

    def make_value_info(self, shape: Any, doc_string: str = "") -> Any:
        element_type = self.graph.helper.np_dtype_to_tensor_dtype(self.dtype)
        return self.graph.helper.make_tensor_value_info(self.name, element_type, shape, doc_string)

    def apply_operator(
        self, op_type: str, *other_inputs: Any, dtype: Any = None, **attributes: Any
    ) -> "Tensor":
        """Apply an ONNX operator. The result has type `dtype`, by default that of this tensor."""
        return self.graph.add_node(op_type, dtype or self.dtype, self, *other_inputs, **attributes)

    def astype(self, dtype: Any) -> "Tensor":
        if self.dtype == dtype:
            return self
        element_type = self.graph.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.apply_operator("Cast", dtype=dtype, to=element_type)

    def gather(self, table: Any) -> "Tensor":
        """Return ``table[self]``."""
        return self.graph.as_tensor(table).apply_operator("Gather", self)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.apply_operator("ReduceSum", [axis], keepdims=keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.apply_operator("ReduceMax", [axis], keepdims=keepdims)

    def argmax(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.apply_operator("ArgMax", dtype=np.int64, axis=axis, keepdims=keepdims)

    def __getitem__(self, key: tuple[Any, ...]) -> "Tensor":
        """Index one axis with a slice, an integer, an integer array or None, after full slices."""
        axis = len(key) - 1
        index = key[-1]
        if index is None:
            return self.apply_operator("Unsqueeze", [axis])
        if isinstance(index, slice):
            stop = OPEN_SLICE_END if index.stop is None else index.stop
            return self.apply_operator("Slice", [index.start or 0], [stop], [axis])
        return self.apply_operator("Gather", np.asarray(index, np.int64), axis=axis)

    def __array_ufunc__(  # type: ignore[override]
        self, ufunc: np.ufunc, method: str, *inputs: Any, dtype: Any = None, out: Any = None
    ) -> "Tensor":
        """Trace a ufunc. `out`, which ``a += b`` passes, is ignored: the result is a new tensor."""
        if ufunc is np.logaddexp:
            difference = np.abs(inputs[0] - inputs[1])
            return np.maximum(*inputs) + np.log(1 + np.exp(-difference))
        operand_types = [np.dtype(dtype) if dtype else _get_operand_type(x) for x in inputs]
        *input_dtypes, output_dtype = ufunc.resolve_dtypes((*operand_types, None))
        operands = map(self.graph.as_tensor, inputs, input_dtypes)
        return self.graph.add_node(UFUNC_OPERATORS[ufunc.__name__], output_dtype, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return ARRAY_FUNCTIONS[function](self.graph, *args, **kwargs)


def _get_operand_type(value: Any) -> Any:
    """Return the dtype of `value`, or the type of a Python scalar, which NumPy promotes weakly."""
    if type(value) in (int, float):
        return type(value)
    return value.dtype if isinstance(value, Tensor) else np.asarray(value).dtype


def _promote_types(graph: Graph, values: Sequence[Any]) -> list[Tensor]:
    dtype = np.result_type(*(x.dtype if isinstance(x, Tensor) else x for x in values))
    return [graph.as_tensor(value, dtype) for value in values]


def _trace_where(graph: Graph, condition: Any, *choices: Any) -> Tensor:
    if_true, if_false = _promote_types(graph, choices)
    return graph.add_node("Where", if_true.dtype, condition, if_true, if_false)


def _trace_hstack(graph: Graph, matrices: Sequence[Any]) -> Tensor:
    tensors = _promote_types(graph, matrices)
    return graph.add_node("Concat", tensors[0].dtype, *tensors, axis=1)


def _trace_clip(graph: Graph, values: Any, lower: Any, upper: Any) -> Any:
    return np.where(values < lower, lower, np.where(values > upper, upper, values))


def _trace_nan_to_num(graph: Graph, values: Any, nan: float = 0.0) -> Any:
    return np.where(np.isnan(values), nan, values)


def _trace_take_along_axis(graph: Graph, values: Tensor, indices: Any, axis: int) -> Tensor:
    return values.apply_operator("GatherElements", indices, axis=axis)


def _trace_shape(graph: Graph, values: Tensor) -> tuple[()]:
    # Shapes are unknown while tracing. A scalar, such as an accumulator, broadcasts to any shape.
    return ()


ARRAY_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.clip: _trace_clip,
    np.hstack: _trace_hstack,
    np.nan_to_num: _trace_nan_to_num,
    np.shape: _trace_shape,
    np.take_along_axis: _trace_take_along_axis,
    np.where: _trace_where,
}
