import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from ufea_gpu.backends import to_host
from ufea_gpu.data.distinct import Unique, all_rows_equal, unique_rows
from ufea_gpu.data.inputs import rows_on

LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])


def distinct(backend, table):
    with backend.activate():
        return Unique(*map(to_host, unique_rows(rows_on(backend, table))))


@LAYOUTS
@pytest.mark.parametrize("seed", range(8))
def test_matches_numpy_unique(backend, plan_small_tiles, seed, layout):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 30), rng.choice([1, 2, 7, 60])
    pool = rng.normal(size=shape) * (rng.random(shape) < 0.6) + rng.choice([0, 1e6])
    X = pool[rng.integers(len(pool), size=70)] * rng.choice([1, 1e30, 1e-30])
    X = X.astype(rng.choice(["float32", "float64"]))
    index, inverse = distinct(backend, layout(X))
    assert len(index) == len(np.unique(X, axis=0))
    assert_array_equal(X[index[inverse]], X)


@LAYOUTS
def test_rows_one_bit_apart_are_distinct(backend, layout):
    X = np.array([[1e9, 1.0], [1e9, np.nextafter(1, 2)], [1e9, 1.0]])
    index, inverse = distinct(backend, layout(X))
    assert len(index) == 2
    assert inverse[0] == inverse[2] != inverse[1]


def test_zeros_are_equal_however_they_are_stored(backend):
    stored = sparse.csr_array(([1.0, 0.0, 1.0], [0, 1, 0], [0, 2, 3]), (2, 2))
    assert len(distinct(backend, stored).index) == 1
    assert stored.nnz == 3
    assert len(distinct(backend, np.array([[1.0, 0.0], [1.0, -0.0]])).index) == 1


def test_the_order_survives_shuffling_shifting_and_scaling(backend, rng):
    X = rng.integers(5, size=(80, 3)).astype(float)
    shuffled = rng.permutation(X)
    index = distinct(backend, (shuffled + 100) * 1e-200).index
    assert_array_equal(shuffled[index], X[distinct(backend, X).index])


@LAYOUTS
@pytest.mark.parametrize("odd_row", [None, 0, 400, 599])
def test_one_odd_row_is_noticed(backend, plan_small_tiles, layout, odd_row):
    X = np.ones((600, 3))
    if odd_row is not None:
        X[odd_row, 1] = 0
    with backend.activate():
        assert all_rows_equal(rows_on(backend, layout(X))) == (odd_row is None)
