"""Register-tiled matrix multiplication and transposition."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from steadynet.engine.kernels.records import LANES
from steadynet.engine.kernels.vectors import (
    FLOAT_VECTOR,
    Pointer,
    emit_call,
    emit_load,
    emit_shuffle,
    emit_splat,
    emit_store,
    offset_pointer,
)
from steadynet.utils.compiling import get_target_features, intrinsic, kernel

# The operation fused onto a finished product; see `matmul`.
EPILOGUES = range(5)
NO_EPILOGUE, ADD_BIAS, ADD_BIAS_RELU, SCALE_WHERE_POSITIVE, MULTIPLY_ELEMENTWISE = EPILOGUES

# A panel of the right operand with this many rows stays in the cache across all rows of the left.
DEPTH_BLOCK_SIZE = 256

# The row counts of the large and small one-vector tiles, and the side of a transposition tile.
# They are limited by the register file: 32 vectors with AVX-512, 8 with AVX and 4 otherwise.
HAS_AVX512 = "+avx512f" in get_target_features()
if HAS_AVX512:
    LARGE_TILE_ROWS, SMALL_TILE_ROWS, TRANSPOSE_TILE_SIZE = 8, 3, LANES
elif "+avx" in get_target_features():
    LARGE_TILE_ROWS, SMALL_TILE_ROWS, TRANSPOSE_TILE_SIZE = 6, 4, 8
else:
    LARGE_TILE_ROWS, SMALL_TILE_ROWS, TRANSPOSE_TILE_SIZE = 2, 1, 4


def _emit_fma(builder: Any, left: Any, right: Any, total: Any) -> Any:
    return emit_call(builder, "fmuladd", left, right, total)


def _make_tile_intrinsic(n_rows: int, n_vectors: int, emit_multiply_add: Any) -> Any:
    """Return an intrinsic that computes one (n_rows, n_vectors * LANES) tile of `matmul`.

    Its arguments are those of `matmul`. If `accumulate` is true, the sums start from `c`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        a, a_row_stride, a_depth_stride, b, b_stride, depth, c, c_stride = values[:8]
        accumulate, epilogue, operand, scale = values[8:]
        index_type = depth.type
        zero = FLOAT_VECTOR([0.0] * LANES)
        cells = [(row, vector) for row in range(n_rows) for vector in range(n_vectors)]
        sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in cells}

        def emit_offset(row: int, vector: int) -> Any:
            return builder.add(builder.mul(c_stride, index_type(row)), index_type(vector * LANES))

        with builder.if_then(accumulate):
            for cell in cells:
                builder.store(emit_load(builder, c, emit_offset(*cell)), sums[cell])

        with cgutils.for_range(builder, depth) as loop:
            a_column = builder.gep(a, [builder.mul(loop.index, a_depth_stride)])
            b_row = builder.gep(b, [builder.mul(loop.index, b_stride)])
            b_vectors = [
                emit_load(builder, b_row, index_type(vector * LANES)) for vector in range(n_vectors)
            ]
            for row in range(n_rows):
                a_element = builder.gep(a_column, [builder.mul(a_row_stride, index_type(row))])
                factor = emit_splat(builder, builder.load(a_element))
                for vector in range(n_vectors):
                    total = builder.load(sums[row, vector])
                    total = emit_multiply_add(builder, factor, b_vectors[vector], total)
                    builder.store(total, sums[row, vector])

        def emit_epilogue(kind: int, total: Any, row: int, vector: int) -> Any:
            if kind in (ADD_BIAS, ADD_BIAS_RELU):
                total = builder.fadd(total, emit_load(builder, operand, index_type(vector * LANES)))
            if kind == ADD_BIAS_RELU:
                return builder.select(builder.fcmp_ordered("<", total, zero), zero, total)
            if kind == SCALE_WHERE_POSITIVE:
                mask_values = emit_load(builder, operand, emit_offset(row, vector))
                is_positive = builder.fcmp_ordered(">", mask_values, zero)
                scaled = builder.fmul(total, emit_splat(builder, scale))
                return builder.select(is_positive, scaled, zero)
            if kind == MULTIPLY_ELEMENTWISE:
                return builder.fmul(total, emit_load(builder, operand, emit_offset(row, vector)))
            return total

        exit_block = builder.append_basic_block()
        switch = builder.switch(epilogue, exit_block)
        for kind in EPILOGUES:
            block = builder.append_basic_block()
            switch.add_case(index_type(kind), block)
            builder.position_at_end(block)
            for cell in cells:
                offset = emit_offset(*cell)
                emit_store(builder, c, offset, emit_epilogue(kind, builder.load(sums[cell]), *cell))
            builder.branch(exit_block)
        builder.position_at_end(exit_block)

    pointer = types.CPointer(types.float32)
    integer = types.int64
    matrix_types = pointer, integer, integer, pointer, integer, integer, pointer, integer
    signature = types.void(*matrix_types, types.boolean, integer, pointer, types.float32)

    @intrinsic
    def multiply_tile(
        typing_context: Any, a: Any, a_row_stride: Any, a_depth_stride: Any, b: Any, b_stride: Any,
        depth: Any, c: Any, c_stride: Any, accumulate: Any, epilogue: Any, operand: Any, scale: Any,
    ) -> Any:  # fmt: skip
        return signature, generate_code

    return multiply_tile


def make_panel_kernel(
    n_vectors: int, large_rows: int, small_rows: int, emit_multiply_add: Any = _emit_fma
) -> Any:
    """Return a kernel that computes `n_vectors * LANES` columns of `matmul`.

    It covers the rows with tiles of `large_rows`, then `small_rows`, then single rows.
    `operand` must not overlap `c`.
    """
    multiply_large_tile = _make_tile_intrinsic(large_rows, n_vectors, emit_multiply_add)
    multiply_small_tile = _make_tile_intrinsic(small_rows, n_vectors, emit_multiply_add)
    multiply_single_row = _make_tile_intrinsic(1, n_vectors, emit_multiply_add)

    @kernel
    def multiply_panel(
        a: Pointer, a_row_stride: int, a_depth_stride: int, b: Pointer, b_stride: int, depth: int,
        c: Pointer, c_stride: int, accumulate: bool, epilogue: int, operand: Pointer, scale: float,
        n_rows: int,
    ) -> None:  # fmt: skip
        operand_stride = c_stride if epilogue >= SCALE_WHERE_POSITIVE else 0
        # A single row is bound by latency. It is faster to compute a few finished rows again.
        can_overlap = n_rows >= small_rows and not accumulate
        while n_rows > 0:
            if n_rows >= large_rows and n_rows != 2 * small_rows:
                multiply_large_tile(
                    a, a_row_stride, a_depth_stride, b, b_stride, depth, c, c_stride, accumulate,
                    epilogue, operand, scale,
                )  # fmt: skip
                tile_rows = large_rows
            elif n_rows >= small_rows:
                multiply_small_tile(
                    a, a_row_stride, a_depth_stride, b, b_stride, depth, c, c_stride, accumulate,
                    epilogue, operand, scale,
                )  # fmt: skip
                tile_rows = small_rows
            else:
                multiply_single_row(
                    a, a_row_stride, a_depth_stride, b, b_stride, depth, c, c_stride, accumulate,
                    epilogue, operand, scale,
                )  # fmt: skip
                tile_rows = 1
            if can_overlap and 0 < n_rows - tile_rows < small_rows:
                tile_rows = n_rows - small_rows
            a = offset_pointer(a, tile_rows * a_row_stride)
            c = offset_pointer(c, tile_rows * c_stride)
            operand = offset_pointer(operand, tile_rows * operand_stride)
            n_rows -= tile_rows

    return multiply_panel


_multiply_1_vector_panel = make_panel_kernel(1, LARGE_TILE_ROWS, SMALL_TILE_ROWS)
_multiply_2_vector_panel = make_panel_kernel(2, 8, 3) if HAS_AVX512 else _multiply_1_vector_panel
_multiply_4_vector_panel = make_panel_kernel(4, 6, 4) if HAS_AVX512 else _multiply_1_vector_panel


@kernel
def matmul(
    a: Pointer, a_row_stride: int, a_depth_stride: int, b: Pointer, b_stride: int, depth: int,
    c: Pointer, c_stride: int, n_rows: int, n_columns: int, epilogue: int, operand: Pointer,
    scale: float,
) -> None:  # fmt: skip
    """Overwrite c, (n_rows, n_columns), with epilogue(a @ b), where b is (depth, n_columns).

    Element (i, k) of a is a[i * a_row_stride + k * a_depth_stride]. `n_columns` is a multiple of
    LANES. `operand` is a row of biases for ADD_BIAS and ADD_BIAS_RELU, and otherwise has the
    layout of c. SCALE_WHERE_POSITIVE multiplies by `scale` where operand > 0, and by 0 elsewhere.

    Every sum runs in the order of k, so a row's result does not depend on the other rows.
    """
    for start in range(0, depth, DEPTH_BLOCK_SIZE):
        block_depth = min(DEPTH_BLOCK_SIZE, depth - start)
        block_epilogue = epilogue if start + block_depth == depth else NO_EPILOGUE
        a_block = offset_pointer(a, start * a_depth_stride)
        column = 0
        while column < n_columns:
            arguments = (
                a_block, a_row_stride, a_depth_stride,
                offset_pointer(b, start * b_stride + column), b_stride, block_depth,
                offset_pointer(c, column), c_stride, start > 0,
                block_epilogue, offset_pointer(operand, column), scale, n_rows,
            )  # fmt: skip
            if HAS_AVX512 and n_columns - column >= 4 * LANES:
                _multiply_4_vector_panel(*arguments)
                column += 4 * LANES
            elif HAS_AVX512 and n_columns - column >= 2 * LANES:
                _multiply_2_vector_panel(*arguments)
                column += 2 * LANES
            else:
                _multiply_1_vector_panel(*arguments)
                column += LANES


@intrinsic
def _transpose_tile(
    typing_context: Any, source: Any, source_stride: Any, out: Any, out_stride: Any
) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, source_stride, out, out_stride = values
        size = TRANSPOSE_TILE_SIZE
        index_type = ir.IntType(64)
        row_type = ir.VectorType(ir.FloatType(), size)

        def emit_row_pointer(matrix: Any, stride: Any, row: int) -> Any:
            pointer = builder.gep(matrix, [builder.mul(stride, index_type(row))])
            return builder.bitcast(pointer, row_type.as_pointer())

        rows = [
            builder.load(emit_row_pointer(source, source_stride, i), align=4) for i in range(size)
        ]
        # Each round swaps one bit of the row index with the same bit of the lane index.
        for bit in (1 << power for power in range(size.bit_length() - 1)):
            low = [lane + size - bit if lane & bit else lane for lane in range(size)]
            high = [lane + bit for lane in low]
            rows = [
                emit_shuffle(builder, rows[i & ~bit], rows[i | bit], high if i & bit else low)
                for i in range(size)
            ]
        for i, row in enumerate(rows):
            builder.store(row, emit_row_pointer(out, out_stride, i), align=4)

    return types.void(source, types.int64, out, types.int64), generate_code


@kernel
def transpose_matrix(
    source: Pointer, source_stride: int, n_rows: int, n_columns: int, out: Pointer, out_stride: int
) -> None:
    """Overwrite out[:n_columns, :n_rows] with source.T; both counts are multiples of LANES."""
    for row in range(0, n_rows, TRANSPOSE_TILE_SIZE):
        for column in range(0, n_columns, TRANSPOSE_TILE_SIZE):
            source_tile = offset_pointer(source, row * source_stride + column)
            out_tile = offset_pointer(out, column * out_stride + row)
            _transpose_tile(source_tile, source_stride, out_tile, out_stride)
