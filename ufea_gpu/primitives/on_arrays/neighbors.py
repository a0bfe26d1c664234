"""``knn_graph``."""

from typing import Any

from ...backends import Array, SparseArray
from ...backends.selection import sparse_like
from ...data.inputs import Request, read_rows
from ...data.pairwise_input import as_square
from ...data.parameters import check_count
from ...plan import Plan
from ..neighbors import exactly_k_neighbors
from ..pairwise import Metric, MetricName, check_square


def knn_graph(
    X: Array,
    n_neighbors: int = 10,
    *,
    queries: Array | None = None,
    metric: MetricName = "euclidean",
    metric_params: dict | None = None,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> SparseArray:
    """Find each row's exact nearest neighbours, without an n x n matrix.

    Parameters
    ----------
    X : array of shape (n, d), or (n, n) if ``metric="precomputed"``
    n_neighbors : int
        A row is not its own neighbour. Of equally near rows, the first are taken.
    queries : array of shape (m, d), or (m, n) if precomputed, optional
        Find these rows' neighbours in ``X`` instead.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    backend, device, plan
        Where and how to compute, as for the reducers.

    Returns
    -------
    sparse matrix of shape (n or m, n)
        Row i holds the distances to its neighbours, zeros included. If ``X`` is on the host, it is
        SciPy's ``csr_array``, nearest first. On a GPU it stays there, as CuPy's ``csr_matrix`` in
        the same order, or as torch's sparse COO tensor.

    Examples
    --------
    >>> graph = knn_graph([[0.0], [1.0], [3.0]], 1)
    >>> graph.indices.tolist(), graph.data.tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    if metric == "precomputed":
        X = as_square(X)
    with Request(backend, device, plan).open(X) as rows:
        fitted_metric = Metric.fit(metric, metric_params, rows, sparse_is_graph=True)
        max_neighbors = len(rows) - 1 if queries is None else len(rows)
        k = check_count("n_neighbors", n_neighbors, 1, max_neighbors, f"X has {len(rows)} rows")

        query_rows = rows if queries is None else read_rows(queries, rows.backend, "queries")
        n_columns = query_rows.shape[1]
        if n_columns != rows.shape[1]:
            raise ValueError(f"queries has {n_columns} columns, but X has {rows.shape[1]}.")
        if fitted_metric.is_precomputed:
            check_square(rows, "distances")

        graph = exactly_k_neighbors(fitted_metric.between(query_rows, rows), k).astype(rows.dtype)
    return sparse_like(graph, X)
