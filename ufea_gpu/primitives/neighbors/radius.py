"""The rows within a radius of each query."""

from collections.abc import Iterator

import numpy as np

from ...backends import Array, spans
from ...backends.csr import Entries
from ...data import ALL, Index, evenly_spaced
from ...plan import Choice, costs
from ...progress import note
from ..graph import Graph
from ..pairwise import Euclidean, Pairwise, StoredDistances
from ..pairwise.distances import LowerBounds
from .exact import nearest
from .tree import quick_tree

SAMPLE_QUERIES = 64


def within_radius(distances: Pairwise, radius: float, tie_rtol: float) -> Graph:
    """Link each query to the rows within a radius, or else to its nearest; nearest first."""
    backend = distances.backend
    xp = distances.backend.xp
    n_queries, n_rows = distances.shape
    index = backend.arange(0, n_queries)
    found = []
    limit = radius * (1 + tie_rtol)
    k = _first_count(distances, limit)
    while k and len(index) and k <= costs.RADIUS_LISTED_SHARE * n_rows:
        graph = nearest(distances, k, ALL if len(index) == n_queries else index)
        is_full = (graph.row_maxima() <= limit) & (graph.degrees > 0)
        found.append(graph.select((graph.data <= limit) & ~is_full[graph.rows]).entries)
        index = backend.flatnonzero(is_full)
        k = 4 * k
    note(Choice("search", "scan", "Every pair is compared with the radius."))
    found += _scanned(distances, index, limit)

    is_alone = backend.full(n_queries, True, "bool")
    for rows, _, _ in found:
        is_alone[rows] = False
    if len(alone := backend.flatnonzero(is_alone)):
        found.append(nearest(distances, 1, alone).entries)
    entries = tuple(map(xp.concat, zip(*found, strict=True)))
    return Graph.nearest_first(backend, entries, distances.shape)


def _first_count(distances: Pairwise, limit: float) -> int | None:
    """Guess how many nearest rows hold most queries' radius; None if they are slow to find."""
    backend = distances.backend
    xp = distances.backend.xp
    n_queries, n_rows = distances.shape
    if not isinstance(distances, Euclidean) or n_queries * n_rows < costs.RADIUS_FROM_PAIRS:
        return None
    some = distances.take(evenly_spaced(backend, n_queries, SAMPLE_QUERIES), ALL)
    counts = xp.concat([backend.count(tile <= limit, axis=1) for _, tile in some.panels()])
    k = min(4 + int(xp.sort(counts)[int(0.9 * len(counts))]), n_rows)
    return k if distances.half_tiles("MINIMA", "FILTER") or quick_tree(distances, k) else None


def _scanned(distances: Pairwise, index: Array, limit: float) -> Iterator[Entries]:
    """Look at every distance of some queries; or of a symmetric matrix, at each pair once."""
    backend = distances.backend
    n_rows = distances.shape[1]
    is_whole = len(index) == distances.shape[0]
    is_halved = is_whole and distances.symmetric and not isinstance(distances, StoredDistances)
    for span in spans(len(index), backend.budget.panel_height(n_rows, distances.depth)):
        width = span.stop if is_halved else n_rows
        rows, columns, lengths = _near_cells(
            distances, span if is_whole else index[span], width, limit
        )
        rows = index[span][rows]
        yield rows, columns, lengths
        if is_halved:
            before = backend.flatnonzero(columns < span.start)
            yield columns[before], rows[before], lengths[before]


def _near_cells(distances: Pairwise, index: Index, width: int, limit: float) -> Entries:
    """Find them among some queries and the first rows: by float32 bounds, if those leave few."""
    backend = distances.backend
    if isinstance(distances, Euclidean) and distances.product_dtype("float32") == "float32":
        bounds = LowerBounds(distances)
        tile = bounds.tile(index, slice(0, width), "float32").ravel()
        cells = backend.flatnonzero(
            tile < min(float(bounds.ceilings(np.float64(limit), "float32")), 1e38)
        )
        if 0 < len(cells) <= costs.RADIUS_LISTED_SHARE * len(tile):
            queries = backend.arange(0, distances.shape[0])[index]
            parts = []
            for part in (cells[span] for span in backend.row_spans(len(cells), distances.depth)):
                parts.append(distances.listed(queries[part // width], part[:, None] % width)[:, 0])
            near = backend.flatnonzero((lengths := backend.xp.concat(parts)) <= limit)
            return cells[near] // width, cells[near] % width, lengths[near]
    tile = distances.tile(index, slice(0, width)).ravel()
    cells = backend.flatnonzero(tile <= limit)
    return cells // width, cells % width, tile[cells]
