"""A Numba SIMD type of 16 float32 lanes, its intrinsics, and raw pointers to load it from.

The LLVM IR is target-independent; LLVM splits a vector across narrower registers if necessary.
Arithmetic operators accept two vectors, or a vector and a scalar. Intrinsics that map to one
instruction have its conventional name (load, store, splat, fma, prefetch).
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from steadynet.engine.kernels.records import LANES
from steadynet.utils.compiling import intrinsic

Vector = Any
Pointer = Any

FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
INTEGER_VECTOR = ir.VectorType(ir.IntType(32), LANES)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, FLOAT_VECTOR)


vector_type = _VectorType()


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))


def emit_splat(builder: Any, scalar: Any) -> Any:
    undefined = ir.Constant(ir.VectorType(scalar.type, LANES), ir.Undefined)
    with_first_lane = builder.insert_element(undefined, scalar, ir.IntType(32)(0))
    return emit_shuffle(builder, with_first_lane, undefined, [0] * LANES)


def emit_load(builder: Any, pointer: Any, index: Any) -> Any:
    address = builder.bitcast(builder.gep(pointer, [index]), FLOAT_VECTOR.as_pointer())
    return builder.load(address, align=4)


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    address = builder.bitcast(builder.gep(pointer, [index]), FLOAT_VECTOR.as_pointer())
    builder.store(value, address, align=4)


def emit_call(builder: Any, name: str, *values: Any) -> Any:
    function_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(
        builder.module, function_type, f"llvm.{name}.v{LANES}f32"
    )
    return builder.call(function, values)


def _make_lanewise_generator(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Return a code generator that broadcasts scalar arguments to vectors, then calls `emit`."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if value_type == vector_type
            else emit_splat(builder, context.cast(builder, value, value_type, types.float32))
            for value_type, value in zip(signature.args, values, strict=True)
        ]
        return emit(builder, *vectors)

    return generate_code


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def infer_type(context: Any) -> Any:
        return lambda left, right: vector_type if vector_type in (left, right) else None

    generate_code = _make_lanewise_generator(
        lambda builder, left, right: getattr(builder, instruction)(left, right)
    )
    for operand_types in (
        (vector_type, vector_type),
        (vector_type, types.Number),
        (types.Number, vector_type),
    ):
        lower_builtin(function, *operand_types)(generate_code)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, "i" + _name), _instruction)


@intrinsic
def splat(typing_context: Any, scalar: Any) -> Any:
    """Broadcast a scalar to every lane."""
    return vector_type(scalar), _make_lanewise_generator(lambda builder, value: value)


@intrinsic
def fma(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, as a fused multiply-add if the processor has one."""
    return vector_type(a, b, c), _make_lanewise_generator(
        lambda builder, *abc: emit_call(builder, "fmuladd", *abc)
    )


@intrinsic
def vector_sqrt(typing_context: Any, x: Any) -> Any:
    return vector_type(x), _make_lanewise_generator(
        lambda builder, value: emit_call(builder, "sqrt", value)
    )


@intrinsic
def vector_abs(typing_context: Any, x: Any) -> Any:
    return vector_type(x), _make_lanewise_generator(
        lambda builder, value: emit_call(builder, "fabs", value)
    )


@intrinsic
def select_less(typing_context: Any, a: Any, b: Any, if_true: Any, if_false: Any) -> Any:
    """Return `if_true` in the lanes where a < b, and `if_false` in the others, including NaN."""

    def emit_instructions(
        builder: Any, left: Any, right: Any, true_value: Any, false_value: Any
    ) -> Any:
        return builder.select(builder.fcmp_ordered("<", left, right), true_value, false_value)

    return vector_type(a, b, if_true, if_false), _make_lanewise_generator(emit_instructions)


@intrinsic
def vector_exp2(typing_context: Any, shifted: Any) -> Any:
    """Return 2 ** n for an integer n, where `shifted` = n + 1.5 * 2 ** 23 has n in its low bits."""

    def emit_instructions(builder: Any, value: Any) -> Any:
        exponent = builder.add(
            builder.bitcast(value, INTEGER_VECTOR), INTEGER_VECTOR([127] * LANES)
        )
        return builder.bitcast(builder.shl(exponent, INTEGER_VECTOR([23] * LANES)), FLOAT_VECTOR)

    return vector_type(shifted), _make_lanewise_generator(emit_instructions)


@intrinsic
def sample_uniform(typing_context: Any, counter: Any) -> Any:
    """Return uniform samples in [0, 1) by hashing the integers [counter, counter + LANES)."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = emit_splat(builder, builder.trunc(values[0], ir.IntType(32)))
        bits = builder.add(start, INTEGER_VECTOR(list(range(LANES))))
        # The multipliers are the golden ratio and those of MurmurHash3's finalizer.
        for multiplier in 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35:
            bits = builder.xor(bits, builder.lshr(bits, INTEGER_VECTOR([15] * LANES)))
            bits = builder.mul(bits, INTEGER_VECTOR([multiplier - 2**32] * LANES))
        high_bits = builder.sitofp(builder.lshr(bits, INTEGER_VECTOR([8] * LANES)), FLOAT_VECTOR)
        return builder.fmul(high_bits, FLOAT_VECTOR([2.0**-24] * LANES))

    return vector_type(types.int64), generate_code


@intrinsic
def get_first_lane(typing_context: Any, x: Any) -> Any:
    def emit_instructions(builder: Any, value: Any) -> Any:
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(x), _make_lanewise_generator(emit_instructions)


@intrinsic
def sum_lanes(typing_context: Any, x: Any) -> Any:
    def emit_instructions(builder: Any, value: Any) -> Any:
        for distance in 8, 4, 2, 1:
            paired_lanes = [lane ^ distance for lane in range(LANES)]
            value = builder.fadd(value, emit_shuffle(builder, value, value, paired_lanes))
        return builder.extract_element(value, ir.IntType(32)(0))

    return types.float32(x), _make_lanewise_generator(emit_instructions)


@intrinsic
def load(typing_context: Any, pointer: Any, index: Any) -> Any:
    return vector_type(pointer, types.int64), lambda _, builder, __, values: emit_load(
        builder, *values
    )


@intrinsic
def store(typing_context: Any, pointer: Any, index: Any, value: Any) -> Any:
    signature = types.void(pointer, types.int64, vector_type)
    return signature, lambda _, builder, __, values: emit_store(builder, *values)


@intrinsic
def offset_pointer(typing_context: Any, pointer: Any, index: Any) -> Any:
    """Return `pointer` advanced by `index` elements."""
    signature = pointer(pointer, types.int64)
    return signature, lambda _, builder, __, values: builder.gep(values[0], [values[1]])


@intrinsic
def prefetch(typing_context: Any, pointer: Any, index: Any) -> Any:
    """Prefetch pointer[index] into the cache."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
        address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        builder.call(function, [address, int32(0), int32(3), int32(1)])

    return types.void(pointer, types.int64), generate_code


def _make_pointer_cast(element: Any) -> Any:
    """Return an intrinsic that casts an integer address to a pointer to `element`."""

    @intrinsic
    def cast_address(typing_context: Any, address: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), generate_code

    return cast_address


float32_pointer = _make_pointer_cast(types.float32)
float64_pointer = _make_pointer_cast(types.float64)
int32_pointer = _make_pointer_cast(types.int32)
int64_pointer = _make_pointer_cast(types.int64)


def make_record_getter(record: Any) -> Any:
    """Return an intrinsic (address, index) that references one element of a record array."""

    @intrinsic
    def get_record(typing_context: Any, address: Any, index: Any) -> Any:
        def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            offset = builder.mul(values[1], values[1].type(record.size))
            return builder.inttoptr(builder.add(values[0], offset), context.get_value_type(record))

        return record(types.int64, types.int64), generate_code

    return get_record
