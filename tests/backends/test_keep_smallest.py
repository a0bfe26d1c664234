import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ufea_gpu.backends import HOST, Ops, spans, to_host


def smallest(ops, matrix, count, tile_width, order="C"):
    """Feed a matrix in tiles; return the kept values and indices, ordered as a stable sort."""
    backend, shape = ops.backend, (len(matrix), count)
    values = backend.full(shape, np.inf, matrix.dtype.name)
    indices = backend.full(shape, -1, "int64")
    for span in spans(matrix.shape[1], tile_width):
        if order == "C":
            tile = backend.asarray(matrix[:, span].copy())
        elif order == "transposed":
            tile = backend.asarray(matrix[:, span].T.copy()).T
        else:
            tile = backend.asarray(matrix)[:, span]
        ops.keep_smallest(tile, span.start, values, indices)
    values, indices = to_host(values), to_host(indices)
    ranks = np.lexsort((indices, values), axis=1)
    return np.take_along_axis(values, ranks, 1), np.take_along_axis(indices, ranks, 1)


def assert_as_stable_sort(ops, matrix, count, tile_width, order="C"):
    padded = np.pad(matrix, ((0, 0), (0, count)), constant_values=np.inf)
    columns = np.argsort(padded, axis=1, kind="stable")[:, :count]
    expected = np.take_along_axis(padded, columns, 1)
    values, indices = smallest(ops, matrix, count, tile_width, order)
    assert_array_equal(values, expected, strict=True)
    assert_array_equal(indices, np.where(expected < np.inf, columns, -1))
    assert_array_equal(indices, smallest(Ops(HOST), matrix, count, tile_width)[1])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("n_rows", "n_columns", "count", "tile_width"),
    [(1, 1, 1, 1), (1, 97, 5, 97), (7, 131, 40, 70), (67, 33, 33, 33), (5, 3, 8, 2)],
)
def test_keeps_what_a_sort_would(ops, rng, dtype, n_rows, n_columns, count, tile_width):
    matrix = rng.normal(size=(n_rows, n_columns)).astype(dtype)
    assert_as_stable_sort(ops, matrix, count, tile_width)


@pytest.mark.parametrize("order", ["C", "transposed", "sliced"])
def test_the_leftmost_of_equal_entries_is_kept(ops, rng, order):
    matrix = rng.integers(0, 9, size=(70, 101)).astype(float)
    matrix[0] = 3.0
    matrix[1] = np.where(rng.random(101) < 0.5, 0.0, -0.0)
    matrix[2] = np.arange(101, 0, -1) // 2  # nearly every entry displaces one
    assert_as_stable_sort(ops, matrix, 13, 67, order)


def test_infinite_entries_leave_their_slots_empty(ops, rng):
    matrix = np.where(rng.random((9, 45)) < 0.9, np.inf, rng.random((9, 45)))
    matrix[0], matrix[1, 40] = np.inf, -np.inf
    assert_as_stable_sort(ops, matrix, 6, 37)


def test_columns_beyond_32_bits_are_kept_whole(ops):
    backend = ops.backend
    values, indices = backend.full((1, 1), np.inf), backend.full((1, 1), -1, "int64")
    ops.keep_smallest(backend.asarray(np.array([[2.0, 1.0, 3.0]])), 2**40, values, indices)
    assert to_host(indices).tolist() == [[2**40 + 1]]


def test_views_of_a_larger_result_are_written_in_place(ops, rng):
    backend, matrix = ops.backend, rng.random((3, 40))
    values, indices = backend.full((6, 5), np.inf), backend.full((6, 5), -1, "int64")
    ops.keep_smallest(backend.asarray(matrix), 0, values[2:5, :4], indices[2:5, :4])
    expected = np.full((6, 5), -1)
    expected[2:5, :4] = np.argsort(matrix, axis=1)[:, :4]
    assert_array_equal(np.sort(to_host(indices)), np.sort(expected))
    assert_array_equal(np.sort(to_host(values))[2:5, :4], np.sort(matrix)[:, :4])
