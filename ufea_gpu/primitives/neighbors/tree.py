"""Candidates from SciPy's k-d tree, for rows that lie near a surface of few dimensions.

Narrow rows go into the tree as they are. Wider rows are projected on their leading principal axes,
where distances are lower bounds.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ...backends import Array, Candidates, threads_for, to_host
from ...data import Rows, evenly_spaced
from ...plan import tuning
from ...plan.decisions import choose_search, searches_to_try
from ..pairwise import Euclidean, Pairwise
from .candidates import Batch, search_problem
from .sketch import projected

SAMPLE_ROWS = 128  # from which the principal axes are found
SPLIT_AXES = 8  # a tree is too shallow to split along more axes than this,
SPLIT_VARIANCE = 0.8  # so they must hold this share of the variance

AXIS_COUNTS = (3, 4, 6, 8, 12, 16, 24, 32, 64)  # the widths of projection that are tried
TRIAL_QUERIES = 16
TRIAL_QUANTILE = 0.85  # a projection is wide enough if this share of the trial queries
TRIAL_SPARES = 2  # have no more than k + 2 rows within their true k-th distance

PROJECTION_RTOL = 1e-13  # the projection's rounding error, for each column, over a row's length
QUERY_WORK = 1000  # of one query, in the units by which ``threads_for`` shares out work


class Tree(NamedTuple):
    """A k-d tree of the rows."""

    tree: KDTree
    basis: Array | None  # the axes that they were projected on, of shape (d, width), if any


def tree_if_quicker(distances: Pairwise, k: int) -> Tree | None:
    """Return a tree of the rows, built once; or None if a search by products would be quicker."""
    if not isinstance(distances, Euclidean):
        return None
    problem = search_problem(distances, k)
    budget = distances.backend.budget
    rows = distances.scaled(distances.rows)
    if choose_search(problem, budget).value == "tree":
        return rows.prepared("tree", lambda: Tree(tree=KDTree(rows.host()), basis=None))
    if "tree" in searches_to_try(problem, budget):
        return rows.prepared(("tree", k), partial(_projected_tree, rows, k))
    return None


def tree_search(distances: Euclidean, tree: Tree, batch: Batch, count: int) -> Candidates:
    """List the nearest rows in ``tree``; if it holds a projection, re-rank them by differences."""
    backend = distances.backend
    queries = distances.scaled(distances.queries).take(batch.queries)
    if tree.basis is not None:
        queries = projected(queries, distances.scaled(distances.rows).origin, tree.basis)
    points = to_host(queries.dense())

    ranks = np.arange(1, count + 1)  # given as a number, a count of 1 would drop the second axis
    workers = threads_for(QUERY_WORK * len(queries), len(queries))
    lengths, columns = tree.tree.query(points, ranks, workers=workers)
    lengths = backend.asarray(lengths)
    columns = backend.asarray(columns)
    if tree.basis is None:
        lengths = distances.from_sums(lengths**2)
        return Candidates(columns=columns, lengths=lengths, bound=lengths[:, -1])

    # No other row is nearer than the last listed one is in the projection, less its rounding.
    farthest = lengths[:, -1]
    row_norms = farthest + backend.asarray(np.linalg.norm(points, axis=1))  # at most
    rounding = PROJECTION_RTOL * len(tree.basis) * row_norms
    bound = backend.xp.clip(farthest - rounding, 0.0, None)
    return Candidates(
        columns=columns,
        lengths=distances.direct(batch.queries, columns),
        bound=distances.from_sums(bound**2),
    )


def _projected_tree(rows: Rows, k: int) -> Tree | None:
    """Build a tree on the fewest principal axes that certify most queries' ``k`` neighbours.

    Return None if there are no such axes, or if trial queries show that products are quicker.
    """
    backend = rows.backend
    axes = _principal_axes(rows)
    if axes is None:
        return None

    trials = evenly_spaced(backend, len(rows), TRIAL_QUERIES)
    lengths = Euclidean(rows.take(trials), rows).dense(computed_in="float32")
    kth_lengths = np.partition(to_host(lengths), k - 1, axis=1)[:, k - 1]
    points = projected(rows, rows.origin, backend.asarray(axes)).host()

    n_visited = []
    n_within = []
    for query, radius in zip(points[to_host(trials)], kth_lengths, strict=True):
        offsets = _offsets_within_box(points, query, radius)
        n_visited.append(len(offsets))
        # Entry j counts the rows that lie within the radius on the first j + 1 axes.
        n_within.append(np.count_nonzero(np.cumsum(offsets**2, axis=1) <= radius**2, axis=0))

    is_enough = np.quantile(n_within, TRIAL_QUANTILE, axis=0) <= k + TRIAL_SPARES
    width = _fewest_axes(is_enough, n_columns=rows.shape[1])
    if width is None:
        return None
    if not tuning.tree_repays(float(np.mean(n_visited)), width, rows.shape, backend.budget):
        return None

    tree = KDTree(np.ascontiguousarray(points[:, :width]), balanced_tree=False)
    return Tree(tree=tree, basis=backend.asarray(axes[:, :width].copy()))


def _offsets_within_box(points: np.ndarray, query: np.ndarray, radius: float) -> np.ndarray:
    """Return ``|point - query|``, axis by axis, for about the points that a tree would visit.

    They are the points within ``radius`` of the query along each of the first ``SPLIT_AXES`` axes.
    """
    is_in_slab = np.abs(points[:, 0] - query[0]) <= radius  # one axis cheaply rules out most
    offsets = np.abs(points[is_in_slab] - query)
    return offsets[offsets[:, :SPLIT_AXES].max(axis=1) <= radius]


def _fewest_axes(is_enough: np.ndarray, n_columns: int) -> int | None:
    """Return the first width of ``AXIS_COUNTS``, or else all columns, with ``is_enough`` true.

    ``is_enough[j]`` says whether the first j + 1 axes suffice.
    """
    for width in (*AXIS_COUNTS, n_columns):
        if width <= len(is_enough) and is_enough[width - 1]:
            return width
    return None


def _principal_axes(rows: Rows) -> np.ndarray | None:
    """Find a sample's leading principal axes, as orthonormal columns, from its Gram matrix.

    Return None unless the first ``SPLIT_AXES`` hold ``SPLIT_VARIANCE`` of its variance.
    """
    sample = rows.host(evenly_spaced(rows.backend, len(rows), SAMPLE_ROWS)) - to_host(rows.origin)
    sample -= sample.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(sample @ sample.T)  # in rising order
    if not eigenvalues[-SPLIT_AXES:].sum() > SPLIT_VARIANCE * eigenvalues.sum():
        return None

    n_axes = min(AXIS_COUNTS[-1], rows.shape[1])
    leading = eigenvectors[:, ::-1][:, :n_axes]
    axes, _ = np.linalg.qr(sample.T @ leading)
    return axes
