import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from ufea_gpu import Plan
from ufea_gpu.backends import HOST, Ops, to_host


def assert_as_cdist(ops, queries, rows, listed, power, send=None):
    sent = [(send or ops.backend.asarray)(array) for array in (queries, rows, listed)]
    sums = to_host(ops.difference_sums(*sent, power))
    distances = cdist(queries, rows, "cityblock" if power == 1 else "sqeuclidean")
    assert_allclose(sums, np.take_along_axis(distances, listed, 1), rtol=1e-13, strict=True)
    assert_allclose(sums, Ops(HOST).difference_sums(queries, rows, listed, power), rtol=1e-13)
    for array, original in zip(sent, (queries, rows, listed), strict=True):
        assert_array_equal(to_host(array), original)


@pytest.mark.parametrize("power", [1, 2])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("n_queries", "n_listed", "n_columns"), [(1, 1, 1), (7, 5, 33), (3, 2, 100)]
)
def test_matches_cdist(ops, rng, power, dtype, n_queries, n_listed, n_columns):
    # Sizes that differ widely make a float32 subtraction inexact.
    queries = (1e3 * rng.normal(size=(n_queries, n_columns))).astype(dtype)
    rows = rng.normal(size=(11, n_columns)).astype(dtype)
    assert_as_cdist(ops, queries, rows, rng.integers(0, 11, (n_queries, n_listed)), power)


def test_an_offset_costs_no_digits_and_a_row_is_at_zero_from_itself(ops, rng):
    rows = 1e9 + rng.normal(size=(6, 5))
    assert_as_cdist(ops, rows, rows, np.tile(np.arange(6), (6, 1)), 2)


def test_transposed_arrays_and_narrow_indices(ops, rng):
    def transposed(array):
        return ops.backend.asarray(array.T.copy()).T

    listed = rng.integers(0, 9, (4, 3), dtype=np.int32)
    assert_as_cdist(ops, rng.random((4, 7)), rng.random((9, 7)), listed, 2, transposed)


def test_no_queries(ops, rng):
    assert_as_cdist(ops, np.empty((0, 3)), rng.random((4, 3)), np.empty((0, 2), int), 2)


@pytest.mark.parametrize("tile_entries", [1, 15, 100])
def test_the_portable_version_does_not_depend_on_its_tiles(backend, rng, tile_entries):
    backend = backend.planned(Plan(cpu_tile_entries=tile_entries, gpu_tile_entries=tile_entries))
    listed = rng.integers(0, 9, (7, 5))
    assert_as_cdist(Ops(backend), rng.random((7, 6)), rng.random((9, 6)), listed, 2)
