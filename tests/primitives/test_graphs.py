from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import block_diag
from scipy.sparse import csgraph
from scipy.spatial.distance import cdist

from ufea_gpu.backends import HOST, to_host
from ufea_gpu.primitives import knn_graph
from ufea_gpu.primitives.graph import Graph
from ufea_gpu.primitives.neighbors.components import join_components
from ufea_gpu.primitives.neighbors.ties import TieRule

from .samples import distances_among, edge_table


def undirected(graph):
    return Graph.of(HOST, graph).symmetrized().to_scipy()


def join_pieces(graph, distances, directed):
    ties = TieRule.by_index(distances)
    joined, count = join_components(Graph.of(distances.backend, graph), distances, directed, ties)
    return joined.to_scipy(), count


def clusters(rng, n_clusters, n_columns):
    sizes = rng.integers(4, 8, n_clusters)
    centers = np.repeat(100 * rng.normal(size=(n_clusters, n_columns)), sizes, axis=0)
    return rng.permutation(centers + rng.normal(size=centers.shape))


def count_closed_groups(graph):
    """Count by the nullity of a random walk's generator, which is what LLE would meet."""
    steps = np.isfinite(edge_table(graph))
    return len(steps) - np.linalg.matrix_rank(np.diag(steps.sum(axis=1)) - steps)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
@pytest.mark.parametrize(("n_clusters", "n_columns"), [(1, 2), (2, 2), (14, 2), (9, 12)])
def test_links_are_those_of_a_minimum_spanning_tree(
    backend, plan_tiling, rng, n_clusters, n_columns, metric
):
    X = clusters(rng, n_clusters, n_columns)
    graph = undirected(knn_graph(X, 3, metric=metric))
    with backend.activate():
        joined, n_pieces = join_pieces(graph, distances_among(backend, X, metric), False)

    count, piece = csgraph.connected_components(graph)
    table, apart = cdist(X, X, metric), piece[:, None] != piece
    tree = csgraph.minimum_spanning_tree(np.where(apart, table, 1e-3)).toarray()
    assert n_pieces == count == n_clusters
    expected = np.where(apart & (tree + tree.T > 0), table, edge_table(graph))
    assert_allclose(edge_table(joined), expected, rtol=1e-12)


def test_tied_links_are_all_added(backend):
    rails = np.array([[x, y] for x in (0.0, 9.0) for y in range(6)])
    graph = undirected(knn_graph(rails, 2))
    with backend.activate():
        joined, _ = join_pieces(graph, distances_among(backend, rails), False)
    assert_array_equal(joined[:6, 6:].toarray(), 9 * np.eye(6))


@pytest.mark.parametrize("seed", range(20))
def test_a_directed_graph_ends_with_one_closed_group(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(30, size=(60, 2)).astype(float)
    graph = knn_graph(X, rng.integers(1, 4))
    joined, n_pieces = join_pieces(graph, distances_among(HOST, X), True)
    assert n_pieces == count_closed_groups(graph)
    assert count_closed_groups(joined) == 1
    assert np.all(edge_table(joined) <= edge_table(graph))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("bridge", [(0, 4), (4, 0), None])
def test_a_sparse_table_joins_pieces_only_by_what_it_stores(bridge, directed):
    pieces = block_diag(1 - np.eye(3), 1 - np.eye(2))
    graph = sparse.csr_array(pieces)
    if bridge is None:
        with pytest.raises(ValueError, match="2 groups with no distance between them"):
            join_pieces(graph, distances_among(HOST, graph, "precomputed"), directed)
        return
    pieces[bridge] = 7
    known = distances_among(HOST, sparse.csr_array(pieces), "precomputed")
    assert_array_equal(
        join_pieces(graph, known, directed)[0].toarray(), np.maximum(pieces, pieces.T)
    )


def test_undirected_keeps_the_shorter_length_and_zeros():
    graph = sparse.csr_array(([5.0, 0.0, 2.0], ([0, 0, 1], [1, 2, 0])), (3, 3))
    expected = [[np.inf, 2, 0], [2, np.inf, np.inf], [0, np.inf, np.inf]]
    assert_array_equal(edge_table(undirected(graph)), expected)


def test_the_locality_order_puts_neighbours_together(backend, rng):
    X = rng.random((1200, 2))
    X[:300] += 5
    graph = knn_graph(X, 6)
    with backend.activate():
        sent = Graph.of(backend, graph)
        order = to_host(sent.locality_order())
        moved = sent.renumbered(sent.locality_order()).to_scipy()
        portable = to_host(sent.locality_order(is_portable=True))
    assert_array_equal(portable, Graph.of(HOST, graph).locality_order())
    assert_array_equal(np.sort(order), np.arange(1200))
    assert_array_equal(edge_table(moved), edge_table(graph)[np.ix_(order, order)])
    assert np.median(np.abs(np.subtract(*moved.nonzero()))) < 20


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(12))
def test_connectivity_is_judged_as_the_nullity_says(backend, seed, directed):
    rng = np.random.default_rng(seed)
    graph = knn_graph(rng.random((40, 2)), rng.integers(2, 6))
    with backend.activate():
        found = Graph.of(backend, graph).is_connected(directed)
    assert found == (count_closed_groups(graph if directed else undirected(graph)) == 1)


def test_the_widest_level_of_a_grid_is_its_short_diagonal(backend):
    grid = np.argwhere(np.ones((30, 7)))
    with backend.activate():
        assert (
            Graph.of(backend, sparse.csr_array(1.0 * (cdist(grid, grid) == 1))).widest_level() == 7
        )


def test_the_normalized_laplacian(backend, rng):
    weights = undirected(knn_graph(rng.random((30, 2)), 4))
    with backend.activate():
        operator, null = Graph.of(backend, weights).normalized_laplacian()
        found, null = to_host(operator.dense()), to_host(null)
    assert_allclose(found, csgraph.laplacian(weights, normed=True).toarray(), atol=1e-14)
    assert_allclose(found @ null, 0, atol=1e-14)


def test_a_graph_is_frozen():
    graph = Graph.of(HOST, knn_graph(np.arange(5.0)[:, None] ** 2, 1))
    assert graph.symmetrized().is_symmetric
    assert not graph.is_symmetric
    with pytest.raises(FrozenInstanceError):
        graph.is_symmetric = True
