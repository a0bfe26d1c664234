import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.sparse import csgraph

from tests.requirements import require_module
from ufea_gpu.backends import to_host
from ufea_gpu.primitives import knn_graph, shortest_paths
from ufea_gpu.primitives.graph import Graph
from ufea_gpu.primitives.paths import paths_through

from .samples import edge_table


def random_graph(rng, n_vertices, degree):
    """Directed, mostly in several pieces, with loops and with edges of length zero."""
    edges = np.nonzero(rng.random((n_vertices, n_vertices)) < degree / n_vertices)
    lengths = np.maximum(rng.random(len(edges[0])) - 0.15, 0)
    return sparse.csr_array((lengths, edges), (n_vertices, n_vertices))


def floyd_warshall(graph, directed=False):
    table = edge_table(graph)
    table = table if directed else np.minimum(table, table.T)
    np.fill_diagonal(table, 0)
    for via in range(len(table)):
        table = np.minimum(table, table[:, via, None] + table[via])
    return table


@pytest.fixture(params=["as-numbered", "reordered"])
def ordering(request, set_costs):
    if request.param == "reordered":
        set_costs(REORDER_FROM_VERTICES=0, REORDER_FROM_SOURCES=0)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_random_graphs(on, plan_small_tiles, ordering, seed, directed):
    rng = np.random.default_rng(seed)
    graph = random_graph(rng, rng.integers(20, 50), rng.uniform(1, 4))
    expected, sources = floyd_warshall(graph, directed), rng.integers(20, size=18)
    assert_allclose(shortest_paths(graph, directed=directed, **on), expected, rtol=1e-14)
    assert_allclose(shortest_paths(graph, sources, directed=directed, **on), expected[sources])


@pytest.mark.parametrize("directed", [False, True])
def test_a_long_strip_on_the_numba_route(with_numba, plan_small_tiles, ordering, rng, directed):
    graph = knn_graph(rng.random((301, 2)) * [40, 1], 5)
    found = shortest_paths(graph, directed=directed, **with_numba)
    assert_allclose(found, csgraph.dijkstra(graph, directed), rtol=1e-14)


@pytest.mark.parametrize("size", [1, 30])
def test_a_graph_with_no_edges(on, ordering, size):
    found = shortest_paths(sparse.csr_array((size, size)), **on)
    assert_array_equal(found, np.where(np.eye(size), 0, np.inf))


@pytest.mark.parametrize("scale", [1e30, 1e-200, 1e300])
def test_extreme_lengths(on, ordering, rng, scale):
    graph = random_graph(rng, 20, 3)
    assert_allclose(shortest_paths(graph * scale, **on), scale * floyd_warshall(graph), rtol=1e-14)


def test_an_infinite_edge_is_no_edge(on, ordering):
    graph = sparse.csr_array([[0, 1, np.inf], [0, 0, 0], [0, 0, 0]])
    assert_array_equal(shortest_paths(graph, 0, **on), [[0, 1, np.inf]])


@pytest.mark.parametrize("layout", [sparse.csr_matrix, sparse.coo_array, sparse.csc_array])
@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "bool"])
def test_layouts_and_types(dtype, layout):
    graph = layout(np.diag([200, 100], 1).astype(dtype))
    expected = [[0, 1, 2]] if dtype == "bool" else [[0, 200, 300]]
    expected = np.array(expected, "float32" if dtype == "float32" else "float64")
    assert_array_equal(shortest_paths(graph, [0]), expected, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_neighbour_graph_keeps_its_order(on, rng, dtype):
    graph = knn_graph(rng.random((20, 2), dtype), 4)
    indices, data = graph.indices.copy(), graph.data.copy()
    shortest_paths(graph, **on)
    assert_array_equal(graph.indices, indices)
    assert_array_equal(graph.data, data)


def test_sources_may_be_empty_or_on_the_backend(backend, on, rng):
    graph = random_graph(rng, 9, 3)
    assert shortest_paths(graph, [], **on).shape == (0, 9)
    found = shortest_paths(graph, backend.asarray(np.array([7, 2])), **on)
    assert_allclose(found, floyd_warshall(graph)[[7, 2]])


@pytest.mark.parametrize("targets", [None, [3, 20, 7]])
@pytest.mark.parametrize("n_new", [2, 9, 40])
def test_new_points_lead_into_the_graph_but_not_through_each_other(backend, rng, n_new, targets):
    graph, links = random_graph(rng, 25, 3), random_graph(rng, 40, 5)[:n_new, :25]
    with backend.activate():
        sent = Graph.of(backend, links), Graph.of(backend, graph).symmetrized()
        found = paths_through(*sent, targets and backend.asarray(targets)).dense()
    expected = np.min(edge_table(links)[:, :, None] + floyd_warshall(graph), axis=1)
    assert_allclose(to_host(found), expected[:, targets or slice(None)], rtol=1e-14)


@pytest.mark.parametrize("graph", [np.eye(2), [[0]], sparse.csr_array((2, 3)), None])
def test_what_is_no_graph_is_refused(graph):
    with pytest.raises(ValueError, match="graph must be a square sparse matrix"):
        shortest_paths(graph)


@pytest.mark.parametrize("length", [-1.0, np.nan])
def test_a_bad_length_is_located(length):
    with pytest.raises(ValueError, match=f"negative or NaN, but row 1, column 0 is {length}"):
        shortest_paths(sparse.csr_array([[0, 1], [length, 0]]))


@pytest.mark.parametrize("sources", [[3], [-1], [0.0], [[0]], [True], "0"])
def test_bad_sources(sources):
    with pytest.raises(ValueError, match="sources must list integers from 0 to 2"):
        shortest_paths(sparse.eye_array(3), sources)


def test_a_table_that_cannot_fit_is_refused(plan_little_memory, plan):
    with pytest.raises(MemoryError, match=r"99 x 99 path lengths .* fewer rows or sources"):
        shortest_paths(sparse.eye_array(99), plan=plan)


def test_a_graph_made_on_a_gpu_stays_there(stand_in, rng):
    import cupy

    X = rng.random((150, 12))
    rows = cupy.asarray(X)
    stand_in.reset()
    lengths = shortest_paths(knn_graph(rows, 6))
    assert all(max(shape, default=0) < 150 for shape in stand_in.shapes_down)
    assert all(max(shape, default=0) <= 150 and len(shape) < 2 for shape in stand_in.shapes_up)
    assert_allclose(lengths.get(), csgraph.dijkstra(knn_graph(X, 6), directed=False), rtol=1e-12)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["to_sparse_coo", "to_sparse_csr"])
def test_a_sparse_tensor_is_a_graph(rng, layout):
    torch = require_module("torch")
    graph = knn_graph(rng.random((40, 3)), 4)
    lengths = shortest_paths(getattr(torch.asarray(graph.toarray()), layout)())
    assert isinstance(lengths, torch.Tensor)
    assert_allclose(lengths, csgraph.dijkstra(graph, directed=False), rtol=1e-12)
