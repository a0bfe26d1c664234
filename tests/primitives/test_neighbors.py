import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from ufea_gpu import Plan
from ufea_gpu.backends import to_host
from ufea_gpu.data.inputs import rows_on
from ufea_gpu.primitives import knn_graph
from ufea_gpu.primitives.neighbors import Search, find_neighbors
from ufea_gpu.primitives.pairwise import Euclidean

from .samples import (
    as_scipy,
    assert_nearest,
    dense,
    distances_among,
    edge_table,
    mostly_zeros,
    peak_bytes,
)

# On the CPU, few columns go to a tree and more to matrix products.
WIDTHS = pytest.mark.parametrize("n_columns", [3, 12])
LAYOUTS = {"dense": np.asarray, "sparse": sparse.csr_array}


def assert_as_cdist(on, X, k, queries=None, metric="euclidean", **parameters):
    graph = knn_graph(X, k, queries=queries, metric=metric, metric_params=parameters, **on)
    assert graph.dtype == (np.float32 if X.dtype == np.float32 else np.float64)
    table = cdist(dense(X if queries is None else queries), dense(X), metric, **parameters)
    assert_nearest(graph, table, k, queries is None, 1e-7 if X.dtype == np.float32 else 1e-10)


@WIDTHS
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_dense_rows(on, plan_tiling, rng, metric, dtype, n_columns):
    X, queries = np.split(rng.normal(size=(100, n_columns)).astype(dtype), [83])
    assert_as_cdist(on, X, 5, metric=metric)
    assert_as_cdist(on, X, 5, queries, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock", "chebyshev"])
def test_sparse_rows(on, plan_tiling, rng, metric):
    X = mostly_zeros(rng, 70, 30) + np.eye(1, 30) * rng.normal(size=(70, 1))
    graph = knn_graph(sparse.csr_array(X), 4, metric=metric, **on)
    assert_nearest(graph, cdist(X, X, metric), 4, rtol=1e-10)


@WIDTHS
@pytest.mark.parametrize("rows_kind", ["dense-float32", "dense-float64", "sparse-float32"])
@pytest.mark.parametrize("queries_kind", ["dense-float32", "dense-float64", "sparse-float64"])
def test_queries_may_differ_in_layout_and_precision(on, rng, rows_kind, queries_kind, n_columns):
    def draw(kind, n_rows):
        layout, dtype = kind.split("-")
        return LAYOUTS[layout](rng.normal(size=(n_rows, n_columns)).astype(dtype))

    assert_as_cdist(on, draw(rows_kind, 30), 3, draw(queries_kind, 7))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_the_numba_route(with_numba, plan_small_tiles, rng, metric, dtype, layout):
    X = LAYOUTS[layout](rng.integers(-2, 3, size=(101, 11)).astype(dtype))
    assert_as_cdist(with_numba, X[:90], 6, metric=metric)
    assert_as_cdist(with_numba, X[:90], 6, X[85:], metric)


@WIDTHS
@pytest.mark.parametrize("k", [1, 3, 6])
def test_of_tied_rows_the_first_are_taken(on, plan_tiling, rng, k, n_columns):
    grid = rng.permutation(np.indices((9, 8)).reshape(2, -1).T)
    assert_as_cdist(on, np.c_[grid, np.zeros((72, n_columns - 2), int)], k)


@WIDTHS
def test_ties_that_rounding_breaks_are_still_ties(on, rng, n_columns):
    grid = np.c_[rng.permutation(np.indices((7, 6)).reshape(2, -1).T), np.zeros((42, n_columns))]
    turn = np.linalg.qr(rng.normal(size=(n_columns + 2,) * 2))[0]
    turned = knn_graph(0.1 * grid @ turn, 3, **on)
    assert_allclose(edge_table(turned), 0.1 * edge_table(knn_graph(grid, 3)), rtol=1e-12)


@WIDTHS
@pytest.mark.parametrize("n_copies", [4, 115])
def test_copies_are_neighbours_of_each_other_but_not_of_themselves(on, rng, n_copies, n_columns):
    X = rng.normal(size=(n_copies + 10, n_columns))
    X[rng.permutation(len(X))[:n_copies]] = X[0]
    assert_as_cdist(on, X, 5)


def test_rows_that_are_all_equally_far_apart(on):
    assert_as_cdist(on, sparse.eye_array(110, format="csr"), 2)


@WIDTHS
@pytest.mark.parametrize(("dtype", "offset"), [("float32", 1000), ("float64", 1.7e9)])
@pytest.mark.parametrize("n_moved", [80, 37], ids=["offset", "far-clusters"])
def test_rows_far_from_the_origin(on, rng, n_moved, dtype, offset, n_columns):
    X = rng.normal(size=(80, n_columns))
    X[:n_moved] += offset
    assert_as_cdist(on, X.astype(dtype), 5)


@WIDTHS
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [("float32", 1e30), ("float32", 1e-30), ("float64", 1e200), ("float64", 1e-200)],
)
def test_extreme_scales(on, rng, dtype, scale, metric, n_columns):
    X = (rng.normal(size=(30, n_columns)) * scale).astype(dtype)
    table = cdist(dense(X) / scale, dense(X) / scale, metric) * (1 if metric == "cosine" else scale)
    rtol = 1e-7 if dtype == "float32" else 1e-10
    assert_nearest(knn_graph(X, 4, metric=metric, **on), table, 4, rtol=rtol)


@WIDTHS
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("far", [1e6, 1e30])
def test_an_outlier_does_not_blur_the_other_rows(on, rng, far, dtype, n_columns):
    X = rng.normal(size=(50, n_columns)).astype(dtype)
    graph = knn_graph(np.r_[X, np.full((1, n_columns), far, dtype)], 4, **on)
    assert_nearest(graph[:50, :50], cdist(X, X), 4, rtol=1e-7)
    assert_allclose(graph.data[-4:], far * np.sqrt(n_columns), rtol=1e-5)


@WIDTHS
@pytest.mark.parametrize(("scale", "far"), [(1, 1e25), (1, 1e200), (1e-200, 1)])
def test_a_query_far_beyond_the_scale_of_the_rows(on, rng, scale, far, n_columns):
    X, near = np.split(rng.normal(size=(33, n_columns)), [30])
    graph = knn_graph(X * scale, 2, queries=np.r_[near * scale, far * np.eye(1, n_columns)], **on)
    assert_nearest(graph[:3], scale * cdist(near, X), 2, is_own=False)
    assert_allclose(graph.data[-2:], far)


@WIDTHS
@pytest.mark.parametrize("n_rows", [2, 3, 7])
def test_every_row_as_a_neighbour(on, rng, n_rows, n_columns):
    X = rng.normal(size=(n_rows, n_columns))
    assert_as_cdist(on, X, n_rows - 1)
    assert_as_cdist(on, X, n_rows, X[:1])
    assert_as_cdist(on, X[:1], 1, X)


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_of_small_integers(on, plan_small_tiles, seed):
    rng = np.random.default_rng(seed)
    n_rows, n_columns = rng.integers(2, 70), rng.integers(1, 14)
    X = rng.integers(-2, 3, size=(n_rows, n_columns)) + rng.choice([0, 4000])
    X = LAYOUTS[rng.choice(list(LAYOUTS))](X.astype(rng.choice(["int16", "float32", "float64"])))
    assert_as_cdist(on, X, rng.integers(1, n_rows), metric=rng.choice(["euclidean", "cityblock"]))


@WIDTHS
def test_an_array_of_the_backend_is_taken_and_left_unchanged(backend, rng, n_columns):
    X = 5 + rng.normal(size=(30, n_columns))
    sent = backend.asarray(X.copy())
    graph = knn_graph(sent, 3)
    assert sparse.issparse(graph) != backend.on_gpu
    assert_nearest(as_scipy(graph), cdist(X, X), 3)
    assert_nearest(knn_graph(X, 3, queries=sent), cdist(X, X), 3, is_own=False)
    assert_array_equal(to_host(sent), X)


@pytest.mark.parametrize(("n_columns", "metric"), [(3, "euclidean"), (12, "l2"), (3, "chebyshev")])
def test_no_square_matrix_is_formed(rng, n_columns, metric):
    plan = Plan(cpu_tile_entries=2**15)
    X = rng.normal(size=(2000, n_columns))
    one_byte_a_pair = len(X) ** 2
    assert (
        peak_bytes(lambda: knn_graph(X, 3, metric=metric, backend="numpy", plan=plan))
        < one_byte_a_pair
    )


@pytest.mark.parametrize("k", [0, -1, 5, 2.0, True, None, "3"])
def test_an_impossible_count_is_refused_with_the_range(k):
    with pytest.raises(ValueError, match=r"n_neighbors must be an integer from 1 to 4 \(X has 5"):
        knn_graph(np.eye(5), k)


def test_queries_must_have_the_same_columns():
    with pytest.raises(ValueError, match="queries has 4 columns, but X has 5"):
        knn_graph(np.eye(5), 2, queries=np.eye(4))


def test_the_reducers_graph_keeps_every_tie(backend, plan_tiling, rng):
    grid = rng.permutation(np.indices((9, 8)).reshape(2, -1).T).astype(float)
    table = cdist(grid, grid) + np.diag(np.full(72, np.inf))
    with backend.activate():
        graph = find_neighbors(distances_among(backend, grid), Search(3)).graph
    reach = np.sort(table, axis=1)[:, 2:3]
    assert_allclose(edge_table(graph), np.where(table <= reach, table, np.inf), rtol=1e-14)


def test_a_radius_includes_its_rim_and_new_rows_always_get_a_link(backend, plan_tiling):
    X, new = np.arange(40.0)[:, None] / 10, np.array([[0.04], [9.0]])
    steps = cdist(10 * X, 10 * X).round()
    with backend.activate():
        own = find_neighbors(distances_among(backend, X), Search(radius=0.2)).graph
        to_rows = Euclidean(rows_on(backend, new), rows_on(backend, X))
        links = find_neighbors(to_rows, Search(radius=0.2)).graph.to_scipy()
    assert_allclose(edge_table(own), np.where((steps > 0) & (steps <= 2), steps / 10, np.inf))
    assert links.indices.tolist() == [0, 1, 2, 39]
    assert_allclose(links.data, [0.04, 0.06, 0.16, 5.1])
