"""Batch assembly: shuffling, gathering rows, and training-time input noise.

Loops read record fields into locals first. LLVM must otherwise reload them after every store.
"""

import math

import numpy as np

from steadynet.engine.kernels.records import (
    DENSE_FLOAT32,
    EMBEDDING_COORDINATES,
    LANES,
    N_NORMAL_QUANTILES,
    SPARSE_CSR,
    Record,
)
from steadynet.engine.kernels.vectors import (
    Pointer,
    float32_pointer,
    float64_pointer,
    int32_pointer,
    int64_pointer,
    load,
    offset_pointer,
    prefetch,
    sample_uniform,
    select_less,
    store,
)
from steadynet.utils.compiling import inline_kernel, kernel


@inline_kernel
def generate_random_bits(state: Record) -> int:
    """Return 63 bits from the SplitMix64 generator (Steele, Lea and Flood, 2014)."""
    state.random_state = _advance_counter(state.random_state)
    return _hash_counter(state.random_state)


@inline_kernel
def _advance_counter(counter: int) -> int:
    return np.int64(np.uint64(counter) + np.uint64(0x9E3779B97F4A7C15))  # type: ignore[return-value]


@inline_kernel
def _hash_counter(counter: int) -> int:
    bits = np.uint64(counter)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(1))  # type: ignore[return-value]


@inline_kernel
def scale_random_bits(bits: int, limit: int) -> int:
    """Map the upper 31 of 63 random bits to an integer in [0, limit)."""
    return ((bits >> 32) * limit) >> 31


@kernel
def shuffle_rows(state: Record) -> None:
    """Permute state.row_order in place (Fisher-Yates)."""
    row_order = int32_pointer(state.row_order)
    for index in range(state.n_rows - 1, 0, -1):
        swap_index = scale_random_bits(generate_random_bits(state), index + 1)
        row_order[index], row_order[swap_index] = row_order[swap_index], row_order[index]


@kernel
def gather_batch(matrix: Record, workspace: Record, rows: Pointer, n_rows: int) -> None:
    """Copy rows[:n_rows] of `matrix` to workspace.inputs; for CSR, set their entry ranges."""
    n_columns = matrix.n_columns
    inputs = float32_pointer(workspace.inputs)
    input_stride = workspace.input_stride
    address = matrix.values
    if matrix.kind == SPARSE_CSR:
        row_starts = int64_pointer(matrix.row_starts)
        for row in range(n_rows):
            int64_pointer(workspace.entry_starts)[row] = row_starts[rows[row]]
            int64_pointer(workspace.entry_stops)[row] = row_starts[rows[row] + 1]
    elif matrix.kind in (DENSE_FLOAT32, EMBEDDING_COORDINATES):
        for row in range(n_rows):
            source = offset_pointer(float32_pointer(address), rows[row] * n_columns)
            out = offset_pointer(inputs, row * input_stride)
            if n_columns >= LANES:
                # The last vector overlaps the one before it, so that no load leaves the row.
                for column in range(0, n_columns, LANES):
                    start = min(column, n_columns - LANES)
                    store(out, start, load(source, start))
            else:
                for column in range(n_columns):
                    out[column] = source[column]
    else:
        for row in range(n_rows):
            source = offset_pointer(float64_pointer(address), rows[row] * n_columns)
            out = offset_pointer(inputs, row * input_stride)
            for column in range(n_columns):
                out[column] = source[column]


@kernel
def prefetch_batch(matrix: Record, state: Record, start: int) -> None:
    """Prefetch the targets and inputs of the batch that begins at state.row_order[start]."""
    row_order = int32_pointer(state.row_order)
    targets = float32_pointer(state.targets)
    n_targets = state.n_loss_terms
    values = float32_pointer(matrix.values)
    # In float32 words.
    row_size = matrix.n_columns * (
        1 if matrix.kind in (DENSE_FLOAT32, EMBEDDING_COORDINATES) else 2
    )
    prefetch_size = 0 if matrix.kind == SPARSE_CSR else min(row_size, 4 * LANES)
    for position in range(start, min(start + state.batch_size, state.n_rows)):
        row = row_order[position]
        prefetch(targets, row * n_targets)
        for offset in range(0, prefetch_size, LANES):
            prefetch(values, row * row_size + offset)


@kernel
def add_input_noise(matrix: Record, workspace: Record, state: Record, n_rows: int) -> None:
    """Add Gaussian noise of standard deviation state.input_noise to the dense batch."""
    quantiles = float32_pointer(state.normal_quantiles)
    noise_scale = np.float32(state.input_noise)
    for row in range(n_rows):
        inputs = offset_pointer(float32_pointer(workspace.inputs), row * workspace.input_stride)
        bits = 0
        for column in range(matrix.n_columns):
            # One 63-bit draw supplies four table indices.
            bits = generate_random_bits(state) if column & 3 == 0 else bits >> 15
            inputs[column] += noise_scale * quantiles[bits & (N_NORMAL_QUANTILES - 1)]


@kernel
def corrupt_inputs(matrix: Record, workspace: Record, state: Record, n_rows: int) -> None:
    """Apply swap noise and masking to the batch's embedding coordinates, and set state.is_masked.

    Swap noise copies the coordinate of a random training row. Masking sets the coordinate to 0.
    state.is_masked has the layout of workspace.inputs.
    """
    mask_probabilities = float32_pointer(state.mask_probabilities)
    is_masked = float32_pointer(state.is_masked)
    inputs = float32_pointer(workspace.inputs)
    input_stride = workspace.input_stride
    n_columns = matrix.n_columns
    if state.swap_noise_probability > 0:
        # The number of cells between two swapped ones has a geometric distribution.
        log_keep_probability = math.log(max(1 - state.swap_noise_probability, 1e-300))
        position = 0.0
        while log_keep_probability < 0:
            bits = generate_random_bits(state)
            uniform = ((bits & 0xFFFFFFFF) + 0.5) * 2.0**-32
            position += np.floor(math.log(uniform) / log_keep_probability)
            if position >= n_rows * n_columns:
                break
            row, column = divmod(int(position), n_columns)
            source_row = int32_pointer(state.row_order)[scale_random_bits(bits, state.n_rows)]
            value = float32_pointer(matrix.values)[source_row * n_columns + column]
            inputs[row * input_stride + column] = value
            position += 1
    counter = generate_random_bits(state)
    for row in range(n_rows):
        for column in range(0, n_columns, LANES):
            index = row * input_stride + column
            samples = sample_uniform(counter + index)
            probabilities = load(mask_probabilities, column)
            store(is_masked, index, select_less(samples, probabilities, 1.0, 0.0))
            store(inputs, index, select_less(samples, probabilities, 0.0, load(inputs, index)))


@inline_kernel
def append_entries(
    coordinate: float, sign: float, first_index: int, zero_index: int, n_entries: int,
    indices: Pointer, values: Pointer,
) -> int:  # fmt: skip
    """Append the one or two table rows that `coordinate` interpolates, and return the new count.

    Entries with a zero weight or a zero table row are omitted. To avoid branches, each entry is
    always written, and `n_entries` advances only if it is needed.
    """
    lower_index = np.int32(coordinate)
    fraction = coordinate - np.float32(lower_index)
    indices[n_entries] = first_index + lower_index
    values[n_entries] = sign * (np.float32(1) - fraction)
    n_entries += lower_index != zero_index
    indices[n_entries] = first_index + lower_index + 1
    values[n_entries] = sign * fraction
    return n_entries + ((fraction > 0) & (lower_index + 1 != zero_index))


@kernel
def build_sparse_entries(
    matrix: Record, workspace: Record, n_rows: int, first_column: int, stop_column: int,
    starts: Pointer,
) -> None:  # fmt: skip
    """Convert the batch's embedding coordinates in a range of columns to sparse entries.

    The entries are written from index starts[0], and starts[1 : n_rows + 1] is overwritten with the
    end of each row's.
    """
    indices = int32_pointer(workspace.entry_indices)
    values = float32_pointer(workspace.entry_values)
    first_indices = int32_pointer(matrix.first_indices)
    zero_indices = int32_pointer(matrix.zero_indices)
    inputs = float32_pointer(workspace.inputs)
    input_stride = workspace.input_stride
    n_entries = starts[0]
    for row in range(n_rows):
        for column in range(first_column, stop_column):
            n_entries = append_entries(
                inputs[row * input_stride + column], np.float32(1), first_indices[column],
                zero_indices[column], n_entries, indices, values,
            )  # fmt: skip
        starts[row + 1] = n_entries


@kernel
def build_substitution_entries(
    matrix: Record, workspace: Record, n_rows: int, pass_index: int
) -> None:
    """Overwrite the sparse entries with the change that one pass makes to each row's embeddings."""
    indices = int32_pointer(workspace.entry_indices)
    values = float32_pointer(workspace.entry_values)
    starts = int64_pointer(workspace.entry_starts)
    first_indices = int32_pointer(matrix.first_indices)
    zero_indices = int32_pointer(matrix.zero_indices)
    columns = int32_pointer(matrix.pass_columns)
    coordinates = float32_pointer(matrix.pass_coordinates)
    start = int32_pointer(matrix.pass_starts)[pass_index]
    stop = int32_pointer(matrix.pass_starts)[pass_index + 1]
    inputs = float32_pointer(workspace.inputs)
    input_stride = workspace.input_stride
    n_entries = starts[0]
    for row in range(n_rows):
        for index in range(start, stop):
            column = columns[index]
            old_coordinate = inputs[row * input_stride + column]
            new_coordinate = coordinates[index]
            first_index = first_indices[column]
            zero_index = zero_indices[column]
            # Subtracting and adding the same embedding would leave a rounding error.
            if old_coordinate != new_coordinate:
                n_entries = append_entries(
                    old_coordinate, np.float32(-1), first_index, zero_index, n_entries, indices,
                    values,
                )  # fmt: skip
                n_entries = append_entries(
                    new_coordinate, np.float32(1), first_index, zero_index, n_entries, indices,
                    values,
                )  # fmt: skip
        starts[row + 1] = n_entries
