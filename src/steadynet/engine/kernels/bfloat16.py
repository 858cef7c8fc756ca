"""Matrix products whose operands are rounded to bfloat16. Sums and weights stay float32.

Each 32-bit lane holds two consecutive values along the inner dimension, so the ordinary tiles
read a packed matrix as a float32 matrix of half the depth.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from steadynet.engine.kernels.records import LANES
from steadynet.engine.kernels.tiles import make_panel_kernel
from steadynet.engine.kernels.vectors import (
    FLOAT_VECTOR,
    INTEGER_VECTOR,
    Pointer,
    emit_shuffle,
    float32_pointer,
    load,
    offset_pointer,
    store,
    vector_type,
)
from steadynet.utils.compiling import get_target_features, intrinsic, kernel

# The speedup has been measured only on AMD processors, which SSE4a identifies.
AVAILABLE = {"+avx512bf16", "+sse4a"} <= set(get_target_features())
PANEL_WIDTH = 4 * LANES


def get_packing_buffer_size(n_rows: int, max_width: int) -> int:
    """Return the float32 count that holds the packed operands of any batch-by-layer product."""
    return (n_rows + PANEL_WIDTH) * (max_width + PANEL_WIDTH)


def _emit_dot_product(builder: Any, left: Any, right: Any, total: Any) -> Any:
    function_type = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR, INTEGER_VECTOR, INTEGER_VECTOR])
    name = "llvm.x86.avx512bf16.dpbf16ps.512"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    operands = [builder.bitcast(operand, INTEGER_VECTOR) for operand in (left, right)]
    return builder.call(function, [total, *operands])


def _make_pack_intrinsic(low_lanes: range, high_lanes: range) -> Any:
    """Return an intrinsic that rounds lanes of two concatenated vectors and packs them in pairs."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def emit_rounding(lanes: range) -> Any:
            selected = emit_shuffle(builder, values[0], values[1], list(lanes))
            bits = builder.bitcast(selected, INTEGER_VECTOR)
            return builder.add(bits, INTEGER_VECTOR([0x8000] * LANES))

        low = builder.lshr(emit_rounding(low_lanes), INTEGER_VECTOR([16] * LANES))
        high = builder.and_(emit_rounding(high_lanes), INTEGER_VECTOR([-0x10000] * LANES))
        return builder.bitcast(builder.or_(low, high), FLOAT_VECTOR)

    @intrinsic
    def pack_vectors(typing_context: Any, x: Any, y: Any) -> Any:
        return vector_type(x, y), generate_code

    return pack_vectors


_pack_matching_lanes = _make_pack_intrinsic(range(LANES), range(LANES, 2 * LANES))
_pack_adjacent_lanes = _make_pack_intrinsic(range(0, 2 * LANES, 2), range(1, 2 * LANES, 2))
_multiply_panel = make_panel_kernel(4, 6, 4, _emit_dot_product)


@kernel
def _pack_row_pairs(
    rows: Pointer, row_stride: int, n_pairs: int, n_columns: int, out: Pointer, out_stride: int
) -> None:
    """Overwrite out[i, :n_columns] with rows 2i and 2i + 1, packed."""
    for pair in range(n_pairs):
        even_row = offset_pointer(rows, 2 * pair * row_stride)
        odd_row = offset_pointer(rows, (2 * pair + 1) * row_stride)
        for column in range(0, n_columns, LANES):
            index = pair * out_stride + column
            store(out, index, _pack_matching_lanes(load(even_row, column), load(odd_row, column)))


@kernel
def try_matmul_bfloat16(
    packing_buffer: int, a: Pointer, a_row_stride: int, a_depth_stride: int, b: Pointer,
    b_stride: int, depth: int, c: Pointer, c_stride: int, n_rows: int, n_columns: int,
    epilogue: int, operand: Pointer, scale: float,
) -> bool:  # fmt: skip
    """Run `tiles.matmul` in bfloat16, or return False if the processor or shape is unsupported.

    `packing_buffer` is the address of `get_packing_buffer_size` float32 values, or 0.
    """
    # Packing is faster only for large products, and it has no code for partial tiles.
    remainder = depth % (2 * LANES) + n_rows % LANES + n_columns % PANEL_WIDTH
    if not AVAILABLE:
        return False
    if packing_buffer == 0 or min(depth, n_rows) < PANEL_WIDTH or remainder > 0:
        return False
    n_pairs = depth // 2
    packed_b = float32_pointer(packing_buffer)
    packed_a = offset_pointer(packed_b, n_pairs * PANEL_WIDTH)
    row_stride, depth_stride = (n_pairs + LANES, 1) if a_depth_stride == 1 else (1, n_rows + LANES)
    if a_depth_stride == 1:
        for row in range(n_rows):
            for pair in range(0, n_pairs, LANES):
                start = row * a_row_stride + 2 * pair
                index = row * row_stride + pair
                store(packed_a, index, _pack_adjacent_lanes(load(a, start), load(a, start + LANES)))
    else:
        _pack_row_pairs(a, a_depth_stride, n_pairs, n_rows, packed_a, depth_stride)
    for column in range(0, n_columns, PANEL_WIDTH):
        b_panel = offset_pointer(b, column)
        _pack_row_pairs(b_panel, b_stride, n_pairs, PANEL_WIDTH, packed_b, PANEL_WIDTH)
        _multiply_panel(
            packed_a, row_stride, depth_stride, packed_b, PANEL_WIDTH, n_pairs,
            offset_pointer(c, column), c_stride, False, epilogue, offset_pointer(operand, column),
            scale, n_rows,
        )  # fmt: skip
    return True
