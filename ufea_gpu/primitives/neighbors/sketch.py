"""Candidates from a few leading directions of wide rows, where distances are lower bounds."""

import math
from itertools import pairwise

import numpy as np

from ...backends import Array, Candidates, to_host
from ...data import ALL, DenseRows, Index, Rows, evenly_spaced
from ...plan import costs
from ...plan.decisions import searches_to_try
from ..pairwise import Euclidean, Pairwise
from ..pairwise.distances import LowerBounds
from .candidates import search_problem

NARROWING = 4
SAMPLE_ROWS = 3000
MORE_CANDIDATES = 4  # times as many as another search would list
GUESS_RANK = 8


def leading_directions(distances: Pairwise) -> Array | None:
    """Find orthonormal columns that hold nearly all the variance, if a sketch would pay."""
    problem = search_problem(distances, k=1)
    if "sketch" not in searches_to_try(problem, distances.backend.budget):
        return None
    assert isinstance(distances, Euclidean)
    backend = distances.backend
    rows = distances.scaled(distances.rows)
    sample = rows.host(evenly_spaced(backend, len(rows), SAMPLE_ROWS)) - to_host(rows.origin)
    sample -= sample.mean(axis=0)
    is_judged = np.arange(len(sample)) % 10 == 0  # rows that the directions were not made from
    learned = sample[~is_judged].astype(np.float32)
    judged = sample[is_judged]
    learned /= np.abs(learned).max() or 1
    width = max(1, min(rows.shape[1] // NARROWING, len(learned) // 5))
    start = learned[:: len(learned) // width][:width].T
    basis = np.linalg.qr((learned.T @ (learned @ start)).astype(np.float64))[0]
    kept = np.sum((judged @ basis) ** 2) / np.sum(judged**2)
    return backend.asarray(basis) if kept >= 1 - costs.SKETCH_MISSED_SHARE else None


def sketched_search(
    distances: Euclidean, basis: Array, k: int, tie_rtol: float, index: Index, count: int, _: Array
) -> Candidates:
    """List many candidates by their bounds, and measure them only while one could be nearer."""
    backend = distances.backend
    xp = distances.backend.xp
    n_listed = min(MORE_CANDIDATES * count, distances.shape[1])
    bounds, columns = _lowest_bounds(distances, basis, n_listed)
    lengths = backend.full(tuple(bounds.shape), math.inf)
    reach = backend.full(len(bounds), math.inf)
    open_rows = backend.arange(0, len(bounds))
    for start, stop in pairwise([0, *range(count, n_listed, count // 2), n_listed]):
        if not len(open_rows := open_rows[bounds[open_rows, start] <= reach]):
            break
        listed = columns[open_rows, start:stop]
        lengths[open_rows, start:stop] = distances.listed(open_rows, listed)
        reach = xp.sort(lengths[open_rows, :stop], axis=1, stable=False)[:, k - 1] * (1 + tie_rtol)
    best = xp.argsort(lengths, axis=1, stable=False)[:, :count]
    columns, lengths = (xp.take_along_axis(part, best, axis=1) for part in (columns, lengths))
    return Candidates(columns, lengths, xp.minimum(bounds[:, -1], lengths[:, -1]))


def _lowest_bounds(distances: Euclidean, basis: Array, count: int) -> tuple[Array, Array]:
    """Give each query's lowest bounds in rising order, and the rows that they are of."""
    xp = distances.backend.xp
    queries, rows = map(distances.scaled, (distances.queries, distances.rows))
    sketch = projected(rows, rows.origin, basis)
    others = sketch if distances.symmetric else projected(queries, rows.origin, basis)
    narrow = Euclidean(others, sketch)
    bounds = LowerBounds(narrow)
    dtype = narrow.product_dtype("float32")
    # A guess at each list's last entry, from a sample of the rows, spares most changes to it.
    stride = max(1, 3 * count // (2 * GUESS_RANK))
    sample = evenly_spaced(rows.backend, len(rows), len(rows) // stride)
    guesses = xp.max(bounds.take(ALL, sample).topk(GUESS_RANK, ALL, dtype)[0], axis=1)
    lowest, columns = bounds.topk(count, ALL, dtype, ceilings=guesses[:, None])

    rounding = 1e-12 * rows.shape[1] * max(rows.magnitude, queries.magnitude)
    least = bounds.least_distance(lowest, dtype) - rounding
    least = distances.from_sums(xp.where(least > 0, least, 0.0) ** 2)
    order = xp.argsort(least, axis=1, stable=False)
    return xp.take_along_axis(least, order, axis=1), xp.take_along_axis(columns, order, axis=1)


def projected(rows: Rows, origin: Array, basis: Array) -> Rows:
    parts = [(rows.dense(span) - origin) @ basis for span in rows.backend.row_spans(*rows.shape)]
    return DenseRows(rows.backend, rows.backend.xp.concat(parts))
