import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from ufea_gpu.primitives import knn_graph

from ..samples import assert_nearest


@pytest.fixture
def table(rng):
    X = rng.normal(size=(70, 3))
    X[9] = X[4]
    return cdist(X, X)


def nearest(table, k, **options):
    return knn_graph(table, k, metric="precomputed", **options)


@pytest.mark.parametrize("dtype", ["float64", "float32", "uint8", "int16"])
def test_a_dense_table(on, plan_tiling, table, dtype):
    table = (30 * table).astype(dtype)
    before = table.copy()
    assert_nearest(nearest(table, 5, **on), table, 5)
    assert_nearest(nearest(table, 5, queries=table[:9], **on), table[:9], 5, is_own=False)
    assert_array_equal(table, before)


def test_the_numba_route(with_numba, plan_small_tiles, table):
    assert_nearest(nearest(table, 5, **with_numba), table, 5)


def test_a_neighbour_graph_can_be_searched_again_and_is_not_reordered(on, plan_tiling, table):
    graph = nearest(table, 8)
    assert_nearest(nearest(graph, 5, **on), table, 5)
    assert_nearest(graph, table, 8)


def test_a_graph_that_stores_too_few_neighbours(on, table):
    with pytest.raises(ValueError, match=r"n_neighbors=4, but row \d+ .* stores only 3"):
        nearest(nearest(table, 3), 4, **on)


def test_rounding_is_no_defect(on, rng, table):
    graph = nearest(table + 1e-9 * rng.normal(size=table.shape), 69, **on)
    assert graph.data.min() >= 0
    assert np.abs(graph.toarray() - table).max() < 1e-8


@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        (([65], [20]), 9.0, "must be symmetric, but row 65, column 20 is 9 and row 20, column 65"),
        (([20, 65], [65, 20]), -2.0, "no distance can be negative, but row 20, column 65 is -2"),
        (([33], [33]), 1.0, "zero diagonal, but row 33, column 33 is 1"),
        (([33], [2]), np.nan, "X contains NaN at row 33, column 2"),
    ],
)
def test_a_defect_is_named_with_its_cell(on, plan_small_tiles, table, cells, value, message):
    table[cells] = value
    with pytest.raises(ValueError, match=message):
        nearest(table, 2, **on)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_queries_cannot_be_negative(on, table, layout):
    with pytest.raises(ValueError, match="negative, but row 0, column 1"):
        nearest(table, 2, queries=layout(-table[:2]), **on)


@pytest.mark.parametrize("queries", [None, np.ones((2, 3))])
def test_a_table_must_be_square(table, queries):
    with pytest.raises(ValueError, match=r"must be square, but its shape is \(70, 3\)"):
        nearest(table[:, :3], 5, queries=queries)
