"""Neighbour graphs, and the one choice of how to search for them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..distances import Distances, Metric, Reference, check_square
from ..inputs import open_rows, read_rows
from ..parameters import check_count
from .approximate import approximately_nearest, can_approximate, should_approximate
from .cells import nearest_by_cells
from .entries import TIE, graph_from_entries, row_of_each_entry
from .exact import nearest, within_radius

__all__ = [
    "SEARCHES",
    "TIE",
    "first_of_each_row",
    "graph_from_entries",
    "knn_graph",
    "nearest",
    "neighbors_among",
    "neighbors_of_new_rows",
    "row_of_each_entry",
    "search_neighbors",
]

SEARCHES = ("auto", "exact", "approximate")


class Neighbors(NamedTuple):
    graph: sparse.csr_array
    recall: float | None  # None if the search was exact


def knn_graph(
    X: Any,
    n_neighbors: int = 10,
    *,
    queries: Any = None,
    metric: Any = "euclidean",
    metric_params: dict | None = None,
    backend: str = "auto",
    device: Any = None,
) -> sparse.csr_array:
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
    backend, device
        Where to compute, as for the reducers.

    Returns
    -------
    scipy.sparse.csr_array of shape (n or m, n)
        Row i holds the distances to its neighbours, nearest first, zeros included.

    Examples
    --------
    >>> graph = knn_graph([[0.0], [1.0], [3.0]], 1)
    >>> graph.indices.tolist(), graph.data.tolist()
    ([1, 0, 1], [1.0, 1.0, 2.0])
    """
    with open_rows(X, backend, device, lambda n, d: n * n * (d + 30)) as rows:
        measure, own = Metric(metric, metric_params, rows), queries is None
        k = check_count("n_neighbors", n_neighbors, 1, len(rows) - own, f"X has {len(rows)} rows")
        if own:
            graph = neighbors_among(measure.among(rows, sparse_is_graph=True), k)
        else:
            new = read_rows(queries, rows.backend, "queries")
            if new.shape[1] != rows.shape[1]:
                raise ValueError(f"queries has {new.shape[1]} columns, but X has {rows.shape[1]}.")
            if measure.is_precomputed:
                check_square(rows, "distances")
            graph = _exact(Reference(measure, rows.values, None, True).distances_from(new), k)
    graph = first_of_each_row(graph, k)
    graph.data = graph.data.astype(rows.dtype)  # the graph's own astype would sort each row
    return graph


def neighbors_among(distances: Distances, k: int, radius: float | None = None) -> sparse.csr_array:
    """Link each row to its k nearest other rows and any that tie, or to those within a radius."""
    return search_neighbors(distances, k, radius, "exact").graph


def search_neighbors(distances: Distances, k: int, radius: float | None, search: str) -> Neighbors:
    """Do the same by one of ``SEARCHES``."""
    is_forced = search == "approximate"
    if is_forced and (radius is not None or not can_approximate(distances)):
        raise ValueError(
            "neighbor_search='approximate' needs dense rows, n_neighbors in place of a radius, and "
            "the Euclidean, cosine or Manhattan metric. Use 'auto'."
        )
    if radius is not None:
        graph = within_radius(distances, radius)
    elif is_forced or (graph := nearest_by_cells(distances, k + 1)) is None:
        may_approximate = is_forced or (search == "auto" and should_approximate(distances))
        if may_approximate and (found := approximately_nearest(distances, k)):
            return Neighbors(*found)
        graph = nearest(distances, k + 1)
    owners = row_of_each_entry(graph)
    other = graph.indices != owners
    entries = owners[other], graph.indices[other], graph.data[other]
    return Neighbors(graph_from_entries(*entries, graph.shape), None)


def neighbors_of_new_rows(
    distances: Distances, k: int, radius: float | None = None
) -> sparse.csr_array:
    """Do the same for queries. One with no row within the radius is linked to its nearest."""
    graph = _exact(distances, k) if radius is None else within_radius(distances, radius, True)
    if (alone := np.flatnonzero(np.diff(graph.indptr) == 0)).size:
        raise ValueError(
            f"Row {distances.queries.numbers[alone[0]]} of the sparse table stores no distance to "
            "any training row."
        )
    return graph


def _exact(distances: Distances, k: int) -> sparse.csr_array:
    graph = nearest_by_cells(distances, k)
    return nearest(distances, k) if graph is None else graph


def first_of_each_row(graph: sparse.csr_array, k: int) -> sparse.csr_array:
    """Keep exactly k neighbours of each row; of those that tie, the first."""
    degrees, owners = np.diff(graph.indptr), row_of_each_entry(graph)
    if degrees.min() < k:
        raise ValueError(
            f"n_neighbors={k}, but row {degrees.argmin()} of the sparse table stores only "
            f"{degrees.min()} neighbours. Store more, or ask for fewer."
        )
    last = graph.data[graph.indptr[:-1] + k - 1][owners]
    ranked = np.where(graph.data >= last * (1 - TIE), last, graph.data)
    order = np.lexsort((graph.indices, ranked, owners))
    keep = order[np.arange(graph.nnz) - graph.indptr[owners] < k]
    return graph_from_entries(owners[keep], graph.indices[keep], graph.data[keep], graph.shape)
