"""Candidates from a few leading directions of wide rows, where distances are lower bounds."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from ..distances import Distances, Euclidean
from ..rows import DenseRows, Rows, evenly_spaced
from .entries import TIE
from .scan import Candidates, scan

FROM_COLUMNS, FROM_PAIRS, FROM_QUERIES = 256, 5e7, 3000
NARROWING = 4
SAMPLE = 3000
MOST_MISSED = 0.08  # of the variance; with more, the bounds are too loose to rule rows out
MORE_CANDIDATES = 4  # times as many as another search would list


def leading_directions(distances: Distances) -> np.ndarray | None:
    """Find orthonormal columns that hold nearly all the variance, if a sketch would pay."""
    rows, (n_queries, n_rows) = distances.rows, distances.shape
    is_large = n_queries * n_rows >= FROM_PAIRS and min(n_queries, n_rows) >= FROM_QUERIES
    is_plain = isinstance(distances, Euclidean) and isinstance(rows, DenseRows)
    if not (is_large and is_plain and rows.shape[1] >= FROM_COLUMNS) or rows.backend.on_gpu:
        return None
    sample = rows.host(evenly_spaced(np.arange(n_rows), SAMPLE)) - rows.origin
    sample -= sample.mean(axis=0)
    is_judged = np.arange(SAMPLE) % 10 == 0  # rows that the directions were not made from
    learned, judged = sample[~is_judged].astype(np.float32), sample[is_judged]
    learned /= np.abs(learned).max() or 1
    width = min(rows.shape[1] // NARROWING, len(learned) // 5)
    basis = np.linalg.qr(
        (learned.T @ (learned @ learned[:: len(learned) // width][:width].T)).astype(np.float64)
    )[0]
    return basis if np.sum((judged @ basis) ** 2) >= (1 - MOST_MISSED) * np.sum(judged**2) else None


def sketched_search(
    distances: Euclidean, basis: np.ndarray, k: int, index: np.ndarray, count: int
) -> Candidates:
    """List many candidates by their bounds, and measure them only while one could be nearer."""
    backend = distances.backend
    bounds, columns = _lowest_bounds(distances, basis, index, MORE_CANDIDATES * count)
    measured, n_listed = np.full(bounds.shape, np.inf), bounds.shape[1]
    open_rows, reach = np.arange(len(index)), np.full(len(index), np.inf)
    for start, stop in pairwise([0, *range(count, n_listed, count // 2), n_listed]):
        open_rows = open_rows[bounds[open_rows, start] <= reach]
        if not len(open_rows):
            break
        listed = columns[open_rows, start:stop]
        lengths = distances.listed(index[open_rows], backend.asarray(np.maximum(listed, 0)))
        measured[open_rows, start:stop] = np.where(listed < 0, np.inf, backend.to_host(lengths))
        reach = np.sort(measured[open_rows, :stop], axis=1)[:, k - 1] * (1 + TIE)
    best = np.argsort(measured, axis=1)[:, :count]
    columns, lengths = (np.take_along_axis(part, best, 1) for part in (columns, measured))
    return Candidates(columns, lengths, np.minimum(bounds[:, -1], lengths[:, -1]))


def _lowest_bounds(
    distances: Euclidean, basis: np.ndarray, index: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give each query's lowest bounds in rising order, and the rows that they are of."""
    backend, rows = distances.backend, distances.rows
    sketch = _projected(rows, rows.origin, basis)
    queries = (
        sketch if distances.is_symmetric else _projected(distances.queries, rows.origin, basis)
    )
    narrow = Euclidean(queries, sketch)
    screen = narrow.screen(backend.narrowest_float)
    scores, columns = scan(narrow, screen, None, index, min(count, len(rows)), may_fall_short=True)
    rounding = 1e-12 * rows.shape[1] * max(rows.magnitude, distances.queries.magnitude)
    least = screen.least_distance(scores) - rounding
    bounds = backend.to_host(distances.from_sums(backend.xp.where(least > 0, least, 0.0) ** 2))
    order, columns = np.argsort(bounds, axis=1), backend.to_host(columns)
    return np.take_along_axis(bounds, order, 1), np.take_along_axis(columns, order, 1)


def _projected(rows: Rows, origin: np.ndarray, basis: np.ndarray) -> Rows:
    backend, send = rows.backend, rows.backend.asarray
    tiles = backend.row_spans(*rows.shape)
    parts = [(rows.dense(span) - send(origin)) @ send(basis) for span in tiles]
    return DenseRows(backend, backend.xp.concat(parts))
