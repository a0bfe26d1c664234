"""Approximate neighbours by pynndescent, on the host, with their recall measured."""

from __future__ import annotations

import os
import threading
import warnings

import numpy as np
from scipy import sparse

from ...backends import thread_count
from ..distances import Distances, Euclidean, Manhattan
from ..rows import DenseRows, evenly_spaced
from .entries import TIE, graph_from_entries
from .exact import nearest, suits_tree
from .sketch import leading_directions

LEAST_RECALL = 0.98
RECALL_SAMPLE = 1000
WIDENINGS = (1.5, 3, 6)  # how many times more neighbours than wanted each attempt tracks
# For each thread. The exact search then outlasts the minute that pynndescent takes to compile.
FROM_OPERATIONS = 6e12
SELECTING = 50  # the cost of looking at a distance, in columns
MANHATTAN_SLOWDOWN = 20  # its exact search has no matrix product

_one_at_a_time = threading.Lock()  # numba's fallback threading layer aborts on a second caller


def can_approximate(distances: Distances) -> bool:
    return isinstance(distances, Euclidean | Manhattan) and isinstance(distances.rows, DenseRows)


def should_approximate(distances: Distances) -> bool:
    if not can_approximate(distances) or distances.backend.on_gpu or suits_tree(distances):
        return False
    n_rows, n_columns = distances.rows.shape
    slowdown = MANHATTAN_SLOWDOWN if isinstance(distances, Manhattan) else 1
    affordable = FROM_OPERATIONS * thread_count() / (slowdown * n_rows**2)  # for each pair
    if n_columns + SELECTING < affordable:
        return False
    basis = leading_directions(distances)
    return basis is None or basis.shape[1] + SELECTING >= affordable


def approximately_nearest(distances: Distances, k: int) -> tuple[sparse.csr_array, float] | None:
    """Link each row to k others, and give the recall; None if no attempt reaches the least."""
    assert isinstance(distances, Euclidean | Manhattan)
    backend, everyone = distances.backend, np.arange(distances.shape[0])
    sample = evenly_spaced(everyone, RECALL_SAMPLE)
    truth = nearest(distances, k + 1, sample)
    true_reach = truth.data[truth.indptr[sample + 1] - 1, None] * (1 + TIE)

    for widening in WIDENINGS:
        columns = _descend(distances, min(max(round(widening * k), 15), len(everyone) - 1) + 1)
        listed = backend.asarray(np.maximum(columns, 0), "int64")
        lengths = backend.to_host(distances.listed(everyone, listed))
        lengths[(columns < 0) | (columns == everyone[:, None])] = np.inf
        best = np.argsort(lengths, axis=1, kind="stable")[:, :k]
        columns, lengths = (np.take_along_axis(part, best, 1) for part in (columns, lengths))
        recall = float(np.mean(lengths[sample] <= true_reach))
        if recall >= LEAST_RECALL and np.isfinite(lengths).all():
            entries = everyone.repeat(k), columns.ravel(), lengths.ravel()
            return graph_from_entries(*entries, distances.shape), recall
    return None


def _descend(distances: Distances, width: int) -> np.ndarray:
    try:
        from pynndescent import NNDescent
    except RuntimeError as error:  # how numba says that it has nowhere to write
        raise RuntimeError(
            f"pynndescent cannot load ({error}). Set NUMBA_CACHE_DIR to a writable folder, or pass "
            "neighbor_search='exact'."
        ) from error

    # It computes in float32, so offsets and scales come off first.
    rows, table = distances.rows, np.empty(distances.rows.shape, np.float32)
    for span in rows.backend.row_spans(*rows.shape):
        table[span] = rows.host(span) - rows.origin
    table /= max(table.max(), -table.min())
    metric = "manhattan" if isinstance(distances, Manhattan) else "euclidean"
    n_jobs = thread_count()
    n_jobs = min(n_jobs, int(os.environ.get("NUMBA_NUM_THREADS") or n_jobs))  # or numba refuses
    with _one_at_a_time, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Failed to correctly find")  # which the caller checks
        index = NNDescent(table, metric, n_neighbors=width, random_state=0, n_jobs=n_jobs)
    return index.neighbor_graph[0]
