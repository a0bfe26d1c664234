"""Exact nearest neighbours, in tiles.

A quick search proposes candidates and proves how far every other row must be. Queries for which
that leaves doubt go to a more careful search, and at last to direct differences.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ...backends import Array, spans, thread_count
from ..distances import Distances, Euclidean, Precomputed, Screen
from ..rows import DenseRows, Index
from .entries import TIE, graph_from_entries, row_of_each_entry
from .scan import Candidates, scan
from .sketch import leading_directions, sketched_search

SPARE_CANDIDATES = 4
MOST_TIES = 100
TREE_MAX_COLUMNS = 8
ONE_TILE_ENTRIES = 2**20
DOUBTFUL_AT_ONCE = 2**15  # queries; each has many candidates


Search: TypeAlias = Callable[[np.ndarray, int], Candidates]


def nearest(
    distances: Distances, k: int, index: np.ndarray | None = None, groups: np.ndarray | None = None
) -> sparse.csr_array:
    """Link each query to its k nearest rows, nearest first, and to any that tie with the k-th.

    Keeping ties makes the graph independent of the rows' order. ``index`` limits the search to
    some queries; with ``groups``, a query looks only at rows outside its own group.
    """
    pending = np.arange(distances.shape[0]) if index is None else index
    if isinstance(distances, Precomputed) and distances.is_graph:
        return _nearest_stored(distances.stored(), k, pending, groups)
    n_rows, found = distances.shape[1], []
    plan = list(_searches(distances, k, groups, len(pending)))
    for step, search in enumerate(plan):
        count, doubtful = min(n_rows, k + (MOST_TIES if step else SPARE_CANDIDATES)), []
        for span in spans(len(pending), DOUBTFUL_AT_ONCE if step else len(pending)):
            queries = pending[span]
            columns, lengths, bound = search(queries, count)
            order = np.lexsort((columns, lengths))
            columns, lengths = (np.take_along_axis(part, order, 1) for part in (columns, lengths))
            reach = lengths[:, k - 1] * (1 + TIE)
            sure = (bound > reach) | np.isinf(bound) | (count == n_rows or step == len(plan) - 1)
            keep = sure[:, None] & (lengths <= reach[:, None]) & np.isfinite(lengths)
            found.append((np.repeat(queries, keep.sum(axis=1)), columns[keep], lengths[keep]))
            doubtful.append(queries[~sure])
        if not len(pending := np.concatenate(doubtful)):
            break
    owners, columns, lengths = map(np.concatenate, zip(*found, strict=True))
    return graph_from_entries(owners, columns, lengths, distances.shape)


def suits_tree(distances: Distances) -> bool:
    rows = distances.rows
    is_narrow = isinstance(rows, DenseRows) and rows.shape[1] <= TREE_MAX_COLUMNS
    return is_narrow and isinstance(distances, Euclidean) and not distances.backend.on_gpu


def _nearest_stored(
    graph: sparse.csr_array, k: int, index: np.ndarray, groups: np.ndarray | None
) -> sparse.csr_array:
    owners = row_of_each_entry(graph)
    counts = np.isin(owners, index) & (groups is None or groups[owners] != groups[graph.indices])
    owners, columns, lengths = owners[counts], graph.indices[counts], graph.data[counts]
    order = np.lexsort((columns, lengths, owners))
    owners, columns, lengths = owners[order], columns[order], lengths[order]
    first, stop = np.searchsorted(owners, owners), np.searchsorted(owners, owners, "right")
    keep = lengths <= lengths[np.minimum(first + k, stop) - 1] * (1 + TIE)
    return graph_from_entries(owners[keep], columns[keep], lengths[keep], graph.shape)


def within_radius(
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


def _searches(
    distances: Distances, k: int, groups: np.ndarray | None, n_queries: int
) -> Iterator[Search]:
    """List the searches from quickest to surest. The first runs with few spare candidates."""
    if not isinstance(distances, Euclidean):
        yield from [partial(_exact_search, distances, distances.tile, groups)] * 2
        return
    if suits_tree(distances) and groups is None:
        yield from [partial(_tree_search, distances, KDTree(distances.rows.host()))] * 2
    else:
        is_whole = groups is None and n_queries == distances.shape[0]
        if is_whole and (basis := leading_directions(distances)) is not None:
            yield partial(sketched_search, distances, basis, k)
        if groups is None and _is_one_tile(distances):
            yield partial(_one_tile_search, distances)
        else:
            yield partial(_screened_search, distances, distances.backend.narrowest_float, groups)
        yield partial(_screened_search, distances, "float64", groups)
    yield partial(_exact_search, distances, distances.direct_tile, groups)


def _tree_search(distances: Euclidean, tree: KDTree, index: np.ndarray, count: int) -> Candidates:
    points = distances.backend.to_host(distances.queries.dense(index))
    workers = thread_count() if len(index) > 1000 else 1
    lengths, columns = tree.query(points, np.arange(1, count + 1), workers=workers)
    lengths = distances.backend.to_host(distances.from_sums(distances.backend.asarray(lengths**2)))
    return Candidates(columns, lengths, lengths[:, -1])


def _is_one_tile(distances: Distances) -> bool:
    """With so few rows, measuring the candidates again would cost more than the products."""
    is_dense = isinstance(distances.rows, DenseRows) and isinstance(distances.queries, DenseRows)
    size, most = max(distances.shape), min(ONE_TILE_ENTRIES, distances.backend.tile_entries())
    is_small = size * max(size, distances.rows.shape[1] // 8) <= most
    return is_dense and is_small and distances.n_alike == 1


def _one_tile_search(distances: Euclidean, index: np.ndarray, count: int) -> Candidates:
    return Candidates(*map(distances.backend.to_host, distances.nearest_in_one_tile(index, count)))


def _screened_search(
    distances: Euclidean, dtype: str, groups: np.ndarray | None, index: np.ndarray, count: int
) -> Candidates:
    xp, screen = distances.backend.xp, distances.screen(dtype)
    scores, columns = scan(distances, screen, groups, index, count)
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
    lengths, columns = map(distances.backend.to_host, scan(distances, screen, groups, index, count))
    return Candidates(columns, lengths, lengths.max(axis=1))
