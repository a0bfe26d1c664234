"""Approximate neighbours by pynndescent, on the host, with their recall measured."""

import threading
import warnings

import numpy as np

from ...backends import to_host
from ...data import ALL, DenseRows, evenly_spaced
from ...plan.decisions import approximates
from ..graph import Graph
from ..pairwise import Euclidean, Manhattan, Pairwise
from .candidates import TIE_RTOL, search_problem
from .exact import nearest
from .sketch import leading_directions
from .tree import quick_tree

LEAST_RECALL = 0.98
RECALL_SAMPLE = 1000
WIDENINGS = (1.5, 3, 6)  # how many times more neighbours than wanted each attempt tracks

_one_at_a_time = threading.Lock()  # numba's fallback threading layer aborts on a second caller


def can_approximate(distances: Pairwise) -> bool:
    return isinstance(distances, Euclidean | Manhattan) and isinstance(distances.rows, DenseRows)


def should_approximate(distances: Pairwise, k: int) -> bool:
    """Say if the quickest exact search would be slower, or the plan forces approximation."""
    budget = distances.backend.budget
    if not can_approximate(distances):
        return False
    if budget.plan.route.search is not None:
        return budget.plan.route.search == "approximate"
    problem = search_problem(distances, k)
    if not approximates(problem, problem.n_columns, budget) or quick_tree(distances, k):
        return False
    basis = leading_directions(distances)
    return basis is None or approximates(problem, basis.shape[1], budget)


def approximately_nearest(distances: Pairwise, k: int, effort: int) -> tuple[Graph, float] | None:
    """Link each row to k others, and give the recall; None if no attempt reaches the least."""
    assert isinstance(distances, Euclidean | Manhattan)
    backend = distances.backend
    xp = distances.backend.xp
    size = distances.shape[0]
    sample = evenly_spaced(backend, size, RECALL_SAMPLE)
    true_reach = nearest(distances, k + 1, sample).row_maxima()[sample, None] * (1 + TIE_RTOL)

    for widening in WIDENINGS[effort:]:
        width = min(max(round(widening * k), 15), size - 1) + 1
        columns = backend.asarray(_descend(distances, width, effort), "int64")
        columns = xp.where(columns == backend.arange(0, size)[:, None], -1, columns)
        lengths = distances.listed(ALL, columns)
        best = xp.argsort(lengths, axis=1, stable=True)[:, :k]
        columns, lengths = (xp.take_along_axis(part, best, axis=1) for part in (columns, lengths))
        recall = int(backend.count(lengths[sample] <= true_reach)) / (k * len(sample))
        if recall >= LEAST_RECALL and backend.all(xp.isfinite(lengths)):
            indptr = backend.arange(0, size + 1) * k
            return Graph(backend, indptr, columns.ravel(), lengths.ravel(), distances.shape), recall
    return None


def _descend(distances: Euclidean | Manhattan, width: int, seed: int) -> np.ndarray:
    try:
        from pynndescent import NNDescent
    except RuntimeError as error:  # how numba says that it has nowhere to write
        raise RuntimeError(
            f"pynndescent cannot load ({error}). Set NUMBA_CACHE_DIR to a writable folder, or pass "
            "neighbor_search='exact'."
        ) from error

    # It computes in float32, so offsets and scales come off first.
    rows = distances.scaled(distances.rows)
    table = np.empty(distances.rows.shape, np.float32)
    for span in rows.backend.row_spans(*rows.shape):
        table[span] = rows.host(span) - to_host(rows.origin)
    table /= max(table.max(), -table.min())
    metric = "manhattan" if isinstance(distances, Manhattan) else "euclidean"
    with _one_at_a_time, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to correctly find")  # which the caller checks
        # On one thread, since its graph depends on their number.
        index = NNDescent(table, metric, n_neighbors=width, random_state=seed, n_jobs=1)
    return index.neighbor_graph[0]
