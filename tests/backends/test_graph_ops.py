"""Neighbours, components and the order of points, in every version of the ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from ufea_gpu.backends import Csr, ops_for, to_host
from ufea_gpu.backends.ops import Candidates


@pytest.mark.parametrize("density", [0.0, 0.004, 0.05])
def test_components_are_counted_whichever_way_the_edges_run(ops, density):
    graph = sparse.random_array((150, 150), density=density, rng=0, format="csr")
    expected = csgraph.connected_components(graph, directed=False)[0]
    assert ops.count_components(Csr.of(ops.backend, graph)) == expected


def test_a_grid_is_halved_along_its_widest_axis(ops, rng):
    grid = rng.permutation(np.indices((16, 4)).reshape(2, -1).T) * [1.0, 1.1]
    order = to_host(ops.kd_order(ops.backend.asarray(grid.T.copy()), 3))
    cells = grid[order].reshape(8, 8, 2)
    assert_array_equal(np.sort(order), np.arange(64))
    assert_allclose(np.ptp(cells, axis=1), [[3, 1.1]] * 8)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_products_of_augmented_rows_are_squared_distances(ops, rng, dtype):
    rows = 1e3 + rng.normal(size=(9, 35))
    sent = ops.backend.asarray(rows)
    left, right = (ops.backend.empty((9, 37), dtype) for _ in range(2))
    ops.augment_rows(sent, sent[0], True, 1.0, left)
    ops.augment_rows(sent, sent[0], False, 1.0, right)
    found = to_host(left) @ to_host(right).T
    assert_allclose(found, cdist(rows, rows, "sqeuclidean"), atol=1000 * np.finfo(dtype).eps)


def test_candidates_are_kept_only_where_no_other_row_can_be_as_near(ops):
    columns = np.array([[7, 0, 5, 3], [1, 4, 2, 6], [2, 9, -1, -1]])
    lengths = np.array([[2.0, 0.0, 1.0, 1.0], [0.0, 3.0, 2.0, 4.0], [0.0, 5.0, np.inf, np.inf]])
    bounds = np.array([1.5, 2.0, np.inf])
    found = Candidates(*map(ops.backend.asarray, (columns, lengths, bounds)))
    graph, pending, radii = ops.certify_neighbors(found, 2, 0.0, ops.backend.arange(0, 3), 10)
    assert to_host(graph.indptr).tolist() == [0, 2, 2, 3]
    assert to_host(graph.indices).tolist() == [3, 5, 9]  # a tie, in the order of its columns
    assert to_host(graph.data).tolist() == [1, 1, 5]
    assert to_host(pending).tolist() == [1]  # another row may lie at its reach
    assert to_host(radii).tolist() == [1, 2, 5]


@pytest.mark.parametrize("n_neighbors", [1, 5, 32])
def test_reconstruction_weights_solve_each_regularised_system(gpu, rng, n_neighbors):
    centers = rng.normal(size=(3, 40))
    rows = rng.normal(size=(50, 40)).astype("float32")
    listed = np.array([rng.permutation(50)[:n_neighbors] for _ in centers])
    indptr = n_neighbors * np.arange(4)
    graph = sparse.csr_array((np.ones(listed.size), listed.ravel(), indptr), shape=(3, 50))
    sent = Csr.of(gpu, graph), gpu.asarray(centers), gpu.asarray(rows)
    found = to_host(ops_for(gpu).reconstruction_weights(*sent, 1e-3)).reshape(3, -1)

    for center, neighbors, weights in zip(centers, listed, found, strict=True):
        gram = (rows[neighbors] - center) @ (rows[neighbors] - center).T
        gram += 1e-3 * np.trace(gram) * np.eye(n_neighbors)
        expected = np.linalg.solve(gram, np.ones(n_neighbors))
        assert_allclose(weights, expected / expected.sum(), atol=1e-12)
