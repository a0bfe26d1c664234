"""Inputs, oracles and measurements that several test files share."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ufea_gpu.backends import HOST, to_host
from ufea_gpu.data.inputs import rows_on
from ufea_gpu.primitives.graph import Graph
from ufea_gpu.primitives.pairwise import Metric


def mostly_zeros(rng, n_rows, n_columns):
    """A dense table in which no row is empty."""
    table = rng.normal(size=(n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.3)
    table[np.arange(n_rows), rng.integers(n_columns, size=n_rows)] = 1 + rng.random(n_rows)
    return table


def dense(table):
    table = table.toarray() if sparse.issparse(table) else HOST.asarray(table)
    return table.astype(np.float64)


def as_scipy(matrix):
    """Bring any library's sparse matrix to the host, nearest first if it is torch's."""
    if sparse.issparse(matrix) or hasattr(matrix, "get"):
        return matrix if sparse.issparse(matrix) else sparse.csr_array(matrix.get())
    (rows, columns), values = to_host(matrix.indices()), to_host(matrix.values())
    order = np.lexsort((values, rows))
    return Graph.from_entries(
        HOST, (rows[order], columns[order], values[order]), matrix.shape
    ).to_scipy()


def edge_table(graph):
    """A graph's lengths, with infinity where nothing is stored."""
    graph = graph.to_scipy() if isinstance(graph, Graph) else graph
    entries, table = graph.tocoo(), np.full(graph.shape, np.inf)
    table[entries.row, entries.col] = entries.data
    return table


def distances_among(backend, table, metric="euclidean", **parameters):
    rows = rows_on(backend, table)
    return Metric.fit(metric, parameters, rows, sparse_is_graph=True).among(rows)


def assert_nearest(graph, table, k, is_own=True, rtol=1e-12):
    """Compare with a stable sort of the whole table of distances."""
    table = np.array(table, float)
    if is_own:
        np.fill_diagonal(table, np.inf)
    order = np.argsort(table, axis=1, kind="stable")[:, :k]
    assert isinstance(graph, sparse.csr_array)
    assert graph.shape == table.shape
    assert_array_equal(graph.indptr, k * np.arange(len(table) + 1))
    assert_array_equal(graph.indices.reshape(-1, k), order)
    assert_allclose(graph.data.reshape(-1, k), np.take_along_axis(table, order, 1), rtol=rtol)


def peak_bytes(function):
    """The most that NumPy holds at once during a second call; the first may import and compile."""
    function()
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def in_chunks(n_threads):
    """Stand in for ``in_parallel`` on a machine where so many threads share even a small job."""

    def in_parallel(kernel, args, n_items, work):
        edges = np.linspace(0, n_items, n_threads + 1).astype(int).tolist()
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(lambda start, stop: kernel(*args, start, stop), edges, edges[1:]))

    return in_parallel
