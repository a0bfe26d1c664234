"""The sparse matrix on a backend, against dense arithmetic."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ufea_gpu.backends import Csr, to_host

SHAPE = (13, 9)


@pytest.fixture(autouse=True, params=[False, True], ids=["tuned", "portable"])
def plan_portable(request):
    return {"portable_ops": request.param}


@pytest.fixture(params=[0, 0.3, 1])
def table(request, rng):
    """A dense table of each density in turn, whose first, last and one inner row are empty."""
    table = rng.normal(size=SHAPE) * (rng.random(SHAPE) < request.param)
    table[[0, 5, -1]] = 0
    return table


def as_csr(backend, table):
    return Csr.of(backend, sparse.csr_array(table))


def assert_holds(matrix, expected):
    assert_allclose(to_host(matrix.toarray()), expected, atol=1e-14)
    assert_allclose(matrix.to_scipy().toarray(), expected, atol=1e-14)


def test_selections(backend, table):
    rows = np.array([12, 3, 3, 0, 7])
    columns = np.array([8, 0, 4])
    with backend.activate():
        matrix = as_csr(backend, table)
        assert_holds(matrix.T, table.T)
        assert_holds(matrix.take(slice(2, 6)), table[2:6])
        assert_holds(matrix.take(backend.asarray(rows)), table[rows])
        assert_holds(matrix.take_columns(backend.asarray(columns)), table[:, columns])
        assert_holds(matrix.select(matrix.data > 0), np.maximum(table, 0))


def test_arithmetic(backend, table, rng):
    other = rng.normal(size=SHAPE) * (rng.random(SHAPE) < 0.5)
    block = rng.random((SHAPE[1], 3))
    with backend.activate():
        matrix = as_csr(backend, table)
        assert_holds(matrix * 2.0 - as_csr(backend, other), 2 * table - other)
        assert_allclose(to_host(matrix @ backend.asarray(block)), table @ block, atol=1e-14)
        assert_array_equal(to_host(matrix.row_minima()), np.where(table, table, np.inf).min(axis=1))
        assert_allclose(to_host(matrix.row_sums()), table.sum(axis=1), atol=1e-14)
        assert_allclose(to_host(matrix.column_sums()), table.sum(axis=0), atol=1e-14)


@pytest.mark.parametrize("least", [False, True])
def test_entries_of_one_cell_merge(backend, rng, least):
    rows = rng.integers(SHAPE[0], size=200)
    columns = rng.integers(SHAPE[1], size=200)
    values = 1 + rng.random(200)
    expected = np.full(SHAPE, np.inf if least else 0.0)
    combine = np.minimum if least else np.add
    combine.at(expected, (rows, columns), values)

    with backend.activate():
        entries = (backend.asarray(rows), backend.asarray(columns), backend.asarray(values))
        merged = Csr.merged(backend, entries, SHAPE, least)
        assert_holds(merged, np.where(np.isinf(expected), 0, expected))
