"""Exact nearest neighbours, in tiles.

A quick search proposes candidates and proves how far every other row must be. Queries for which
that leaves doubt go to a more careful search, and at last to direct differences.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..backends import Array, spans, thread_count
from .distances import Distances, Euclidean, Metric, Reference, Screen, check_square
from .inputs import open_rows, read_rows
from .parameters import check_count
from .rows import DenseRows, Index

TIE = 1e-10  # distances that differ by less than this share are equal
SPARE_CANDIDATES = 4
MOST_TIES = 100
TREE_MAX_COLUMNS = 8


class Candidates(NamedTuple):
    """On the host: rows found for each query, their distances, and how near others can be."""

    columns: np.ndarray
    lengths: np.ndarray
    bound: np.ndarray


Search: TypeAlias = Callable[[np.ndarray, int], Candidates]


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
            graph = nearest(Reference(measure, rows.values, None, True).distances_from(new), k)
    graph = _first_of_each_row(graph, k)
    graph.data = graph.data.astype(rows.dtype)  # the graph's own astype would sort each row
    return graph


def neighbors_among(distances: Distances, k: int, radius: float | None = None) -> sparse.csr_array:
    """Link each row to its k nearest other rows and any that tie, or to those within a radius."""
    graph = nearest(distances, k + 1) if radius is None else _within_radius(distances, radius)
    owners = row_of_each_entry(graph)
    other = graph.indices != owners
    return graph_from_entries(owners[other], graph.indices[other], graph.data[other], graph.shape)


def neighbors_of_new_rows(
    distances: Distances, k: int, radius: float | None = None
) -> sparse.csr_array:
    """Do the same for queries. One with no row within the radius is linked to its nearest."""
    graph = nearest(distances, k) if radius is None else _within_radius(distances, radius, True)
    if (alone := np.flatnonzero(np.diff(graph.indptr) == 0)).size:
        raise ValueError(
            f"Row {alone[0]} of the sparse table stores no distance to any training row."
        )
    return graph


def nearest(
    distances: Distances, k: int, index: np.ndarray | None = None, groups: np.ndarray | None = None
) -> sparse.csr_array:
    """Link each query to its k nearest rows, nearest first, and to any that tie with the k-th.

    Keeping ties makes the graph independent of the rows' order. ``index`` limits the search to
    some queries; with ``groups``, a query looks only at rows outside its own group.
    """
    pending = np.arange(distances.shape[0]) if index is None else index
    n_rows, found = distances.shape[1], []
    most = min(n_rows, k + MOST_TIES)
    plan = list(_searches(distances, groups))
    for step, search in enumerate(plan):
        count = most if step else min(n_rows, k + SPARE_CANDIDATES)
        columns, lengths, bound = search(pending, count)
        order = np.lexsort((columns, lengths))
        columns, lengths = (np.take_along_axis(part, order, 1) for part in (columns, lengths))
        reach = lengths[:, k - 1] * (1 + TIE)
        sure = (bound > reach) | np.isinf(bound) | (count == n_rows or step == len(plan) - 1)
        keep = sure[:, None] & (lengths <= reach[:, None]) & np.isfinite(lengths)
        found.append((np.repeat(pending, keep.sum(axis=1)), columns[keep], lengths[keep]))
        pending = pending[~sure]
        if not len(pending):
            break
    owners, columns, lengths = map(np.concatenate, zip(*found, strict=True))
    return graph_from_entries(owners, columns, lengths, distances.shape)


def _within_radius(
    distances: Distances, radius: float, or_nearest: bool = False
) -> sparse.csr_array:
    backend, found = distances.backend, []
    for span, tile in distances.panels():
        reach = backend.xp.min(tile, axis=1, keepdims=True) * or_nearest
        reach = backend.xp.where(reach > radius, reach, radius) * (1 + TIE)
        down, across = backend.xp.nonzero((tile <= reach) & (tile < np.inf))
        found.append(
            [backend.to_host(part) for part in (down + span.start, across, tile[down, across])]
        )
    owners, columns, lengths = map(np.concatenate, zip(*found, strict=True))
    return graph_from_entries(owners, columns, lengths, distances.shape)


def row_of_each_entry(graph: sparse.csr_array) -> np.ndarray:
    return np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))


def _searches(distances: Distances, groups: np.ndarray | None) -> Iterator[Search]:
    """List the searches from quickest to surest. The first runs with few spare candidates."""
    if not isinstance(distances, Euclidean):
        yield from [partial(_exact_search, distances, distances.tile, groups)] * 2
        return
    backend, rows = distances.backend, distances.rows
    suits_tree = isinstance(rows, DenseRows) and rows.shape[1] <= TREE_MAX_COLUMNS
    if suits_tree and groups is None and not backend.on_gpu:
        yield from [partial(_tree_search, distances, KDTree(rows.host()))] * 2
    else:
        yield partial(_screened_search, distances, backend.narrowest_float, groups)
        yield partial(_screened_search, distances, "float64", groups)
    yield partial(_exact_search, distances, distances.direct_tile, groups)


def _tree_search(distances: Euclidean, tree: KDTree, index: np.ndarray, count: int) -> Candidates:
    points = distances.backend.to_host(distances.queries.dense(index))
    workers = thread_count() if len(index) > 1000 else 1
    lengths, columns = tree.query(points, np.arange(1, count + 1), workers=workers)
    lengths = distances.backend.to_host(distances.from_sums(distances.backend.asarray(lengths**2)))
    return Candidates(columns, lengths, lengths[:, -1])


def _screened_search(
    distances: Euclidean, dtype: str, groups: np.ndarray | None, index: np.ndarray, count: int
) -> Candidates:
    xp, screen = distances.backend.xp, distances.screen(dtype)
    scores, columns = _scan(distances, screen, groups, index, count)
    lengths = distances.listed(index, xp.where(columns < 0, 0, columns))
    lengths = xp.where(columns < 0, np.inf, lengths)
    bound = screen.least_distance(xp.max(scores, axis=1))
    return Candidates(*map(distances.backend.to_host, (columns, lengths, bound)))


def _exact_search(
    distances: Distances,
    tile: Callable[[Index, slice], Array],
    groups: np.ndarray | None,
    index: np.ndarray,
    count: int,
) -> Candidates:
    screen = Screen("float64", lambda queries: partial(tile, queries), lambda scores: scores)
    lengths, columns = map(
        distances.backend.to_host, _scan(distances, screen, groups, index, count)
    )
    return Candidates(columns, lengths, lengths.max(axis=1))


def _scan(
    distances: Distances, screen: Screen, groups: np.ndarray | None, index: np.ndarray, count: int
) -> tuple[Array, Array]:
    """Keep each query's lowest scores. A symmetric tile serves its columns as well as its rows."""
    backend, n_rows = distances.backend, distances.shape[1]
    loops = backend.loops(max(distances.shape), 1e-8 * len(index) * n_rows)
    scores = backend.full((len(index), count), np.inf, screen.dtype)
    columns = backend.full((len(index), count), -1, "int64")
    labels = None if groups is None else backend.asarray(groups, "int64")
    is_whole = len(index) == distances.shape[0]
    height = distances.panel_height()
    width = max(height, backend.tile_entries() // height)
    # Halving the products repays the extra merges only if they are the larger cost.
    mirrored = distances.is_symmetric and is_whole and n_rows > width // 2

    for span in spans(len(index), height):
        tile_at = screen.panel(span if is_whole else index[span])
        for across in [*spans(span.start, width), span] if mirrored else spans(n_rows, width):
            tile = tile_at(across)
            if labels is not None:
                own = labels[backend.asarray(index[span], "int64")]
                tile = backend.xp.where(own[:, None] == labels[across], np.inf, tile)
            loops.keep_smallest(tile, across.start, scores[span], columns[span])
            if mirrored and across != span:
                loops.keep_smallest(tile.T, span.start, scores[across], columns[across])
    return scores, columns


def graph_from_entries(
    owners: np.ndarray, columns: np.ndarray, lengths: np.ndarray, shape: tuple[int, int]
) -> sparse.csr_array:
    """Build a CSR graph that keeps zero lengths, and the order within each row."""
    order = np.argsort(owners, kind="stable")
    indptr = np.r_[0, np.cumsum(np.bincount(owners, minlength=shape[0]))]
    narrow = np.int32 if len(owners) < 2**31 else np.int64  # csgraph takes only int32
    return sparse.csr_array(
        (lengths[order], columns[order].astype(narrow), indptr.astype(narrow)), shape
    )


def _first_of_each_row(graph: sparse.csr_array, k: int) -> sparse.csr_array:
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
