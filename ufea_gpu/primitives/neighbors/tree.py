"""Candidates from a k-d tree on the host, for rows that lie near a surface of few dimensions.

Wider rows are turned to their leading principal axes, where distances are lower bounds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...backends import Array, Candidates, threads_for, to_host
from ...data import Index, Rows, evenly_spaced
from ...plan import tuning
from ...plan.decisions import choose_search, searches_to_try
from ..pairwise import Euclidean, Pairwise
from .candidates import search_problem
from .sketch import projected

SAMPLE_ROWS = 128
TRIAL_QUERIES = 16
WIDTHS = (3, 4, 6, 8, 12, 16, 24, 32, 64)
SPLIT_AXES = 8
SPLIT_VARIANCE = 0.8  # a tree is too shallow to split more, so those must hold this
ROUNDING_RTOL = 1e-13  # of a turned row's length


class Tree(NamedTuple):
    tree: KDTree
    basis: Array | None  # None if the rows are as they came


def quick_tree(distances: Pairwise, k: int) -> Tree | None:
    """Build a tree, once for these rows, if it would beat tiles of products."""
    if not isinstance(distances, Euclidean):
        return None
    problem = search_problem(distances, k)
    budget = distances.backend.budget
    rows = distances.scaled(distances.rows)
    if choose_search(problem, budget).value == "tree":
        return rows.prepared("tree", lambda: Tree(KDTree(rows.host()), basis=None))
    if "tree" in searches_to_try(problem, budget):
        return rows.prepared(("tree", k), partial(_turned_tree, rows, k))
    return None


def tree_search(
    distances: Euclidean, found: Tree, index: Index, count: int, reach: Array
) -> Candidates:
    backend = distances.backend
    tree, basis = found
    queries = distances.scaled(distances.queries).take(index)
    if basis is not None:
        queries = projected(queries, distances.scaled(distances.rows).origin, basis)
    points = to_host(queries.dense())
    workers = threads_for(1000 * len(queries), len(queries))
    lengths, columns = tree.query(points, np.arange(1, count + 1), workers=workers)
    lengths = backend.asarray(lengths)
    columns = backend.asarray(columns)
    if basis is None:
        lengths = distances.from_sums(lengths**2)
        return Candidates(columns, lengths, lengths[:, -1])
    sizes = lengths[:, -1] + backend.asarray(np.linalg.norm(points, axis=1))
    bound = backend.xp.clip(lengths[:, -1] - ROUNDING_RTOL * len(basis) * sizes, 0.0, None)
    return Candidates(columns, distances.listed(index, columns), distances.from_sums(bound**2))


def _turned_tree(rows: Rows, k: int) -> Tree | None:
    """Try a few rows as queries, to see how many axes they need and how many rows they meet."""
    backend = rows.backend
    n_rows = len(rows)
    if (axes := _leading_axes(rows)) is None:
        return None
    trials = evenly_spaced(backend, n_rows, TRIAL_QUERIES)
    lengths = Euclidean(rows.take(trials), rows).dense(computed_in="float32")
    reach = np.partition(to_host(lengths), k - 1, axis=1)[:, k - 1]
    points = projected(rows, rows.origin, backend.asarray(axes)).host()

    n_met = []
    n_listed = []
    for point, radius in zip(points[to_host(trials)], reach, strict=True):
        is_met = np.abs(points[:, 0] - point[0]) <= radius
        gaps = np.abs(points[is_met] - point)
        gaps = gaps[gaps[:, :SPLIT_AXES].max(axis=1) <= radius]
        n_met.append(len(gaps))
        n_listed.append(np.count_nonzero(np.cumsum(gaps**2, axis=1) <= radius**2, axis=0))
    is_tight = np.quantile(n_listed, 0.85, axis=0) <= k + 2
    widths = [w for w in (*WIDTHS, rows.shape[1]) if w <= len(is_tight) and is_tight[w - 1]]
    if not widths or not tuning.tree_repays(
        float(np.mean(n_met)), widths[0], rows.shape, backend.budget
    ):
        return None
    tree = KDTree(np.ascontiguousarray(points[:, : widths[0]]), balanced_tree=False)
    return Tree(tree, backend.asarray(axes[:, : widths[0]].copy()))


def _leading_axes(rows: Rows) -> np.ndarray | None:
    """Find orthonormal columns, the widest direction first, unless no few of them dominate."""
    sample = rows.host(evenly_spaced(rows.backend, len(rows), SAMPLE_ROWS)) - to_host(rows.origin)
    sample -= sample.mean(axis=0)
    variances, mixing = np.linalg.eigh(sample @ sample.T)
    if not variances[-SPLIT_AXES:].sum() > SPLIT_VARIANCE * variances.sum():
        return None
    return np.linalg.qr(sample.T @ mixing[:, : -1 - min(WIDTHS[-1], rows.shape[1]) : -1])[0]
