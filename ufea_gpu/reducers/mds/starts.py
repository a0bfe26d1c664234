"""The starting configurations of MDS, and the user's pair weights."""

import math
from typing import Any, NamedTuple, cast

from ...backends import Array
from ...data import ALL, DenseRows, Rows
from ...data.distinct import all_rows_equal, unique_rows
from ...data.inputs import read_rows
from ...data.parameters import check_option, random_generator
from ...primitives.neighbors import Search, find_neighbors
from ...primitives.neighbors.components import join_components
from ...primitives.neighbors.ties import TieRule
from ...primitives.operators import DoubleCentered
from ...primitives.pairwise import Metric, Pairwise, Table, check_not_negative, check_symmetric
from ...primitives.paths import find_geodesics
from ...progress import recording, stage, trial
from ..kernel_embedding import KernelEmbedding, LinearEmbedding
from .stress import PackedStress, Stress

DETOUR_NEIGHBORS = 30
EXACT_FIT = 1e-28  # of the squared targets: a start with no more stress is the solution
SATURATED_RTOL = 1e-6  # a dissimilarity this near the greatest equals it
SATURATED_SHARE = 0.01  # of the pairs


def checked_pair_weights(weights: Any, rows: Rows) -> Any:
    """Check an array of pair weights, and make it a ``Pairwise``. Pass on None and "sammon"."""
    if isinstance(weights, str | None):
        return weights
    table = read_rows(weights, rows.backend, "weights")
    if table.shape != (shape := (len(rows), len(rows))):
        raise ValueError(f"weights must have the shape {shape}, not {table.shape}.")
    check_not_negative(table, "weight")
    check_symmetric(table, "weights")
    return Table(table, symmetric=True, of_distances=True)


class Start(NamedTuple):
    points: Array
    is_rough: bool  # if it is random or given, and so may be far from a minimum


class Starts:
    """Configurations to descend from. Copies of a row start together."""

    def __init__(
        self, rows: Rows, metric: Metric, landmarks: Array, init: Any, k: int, warm: Array
    ) -> None:
        """A ``warm`` configuration of the landmarks takes the place of ``init``."""
        index = ALL if landmarks is None else landmarks
        self._k = k
        self._rows = None if metric.is_precomputed else rows.take(index)
        self._given = warm
        self.is_classical = isinstance(init, str) and init == "classical_mds"
        if warm is not None:
            return
        if not isinstance(init, str):
            self._given = _checked_start(init, rows, k)[index]
            return
        check_option("init", init, ("classical_mds", "random"))
        # This start is PCA, which runs now, before the n x n matrix takes the memory.
        if self._rows and metric.is_euclidean and self.is_classical:
            with trial():
                self._given = LinearEmbedding.fit(self._rows, k).coordinates

    @stage("starts")
    def listed(
        self, stress: Stress, unit: float, count: int, seed: Any, steps_across: bool
    ) -> list[Start]:
        """Make the start that was asked for and then others, in the targets' unit."""
        starts = []
        complete = _complete_distances(stress)  # which also checks that the known pairs connect
        if self._given is not None:
            starts.append(Start(self._given / unit, not self.is_classical))
        elif self.is_classical:
            starts.append(Start(_classical(complete, self._k), False))
        n_random = count - len(starts)
        if self.is_classical and (opened := self._opened(stress, starts[0].points)) is not None:
            starts.append(Start(opened, False))
        if steps_across and (detours := _stepped_across(stress.targets, complete)) is not None:
            starts.append(Start(stress.rescaled(_classical(detours, self._k)), False))
        if n_random:
            draws = self._normal_draws(stress, n_random, seed)
            starts += [Start(stress.rescaled(draw), True) for draw in draws]
        return starts

    def _normal_draws(self, stress: Stress, count: int, seed: Any) -> list[Array]:
        """Draw in the order of the distinct rows, so that a shuffle only shuffles the result."""
        table = self._rows or DenseRows(stress.backend, stress.targets)
        index, inverse = unique_rows(table, is_pairwise=not self._rows)
        draws = random_generator(seed).normal(size=(count, len(index), self._k))
        return [draw[inverse] for draw in stress.backend.asarray(draws)]

    def _opened(self, stress: Stress, points: Array) -> Array | None:
        """Scatter the points along their empty axes, on which no gradient would move them.

        They are scattered as far as the distances are still wrong. None if no axis is empty.
        """
        is_empty = stress.ops.column_lengths(points) == 0
        if not is_empty.any():
            return None
        misfit = float(stress(points)[0])
        if misfit <= EXACT_FIT * stress.total:
            return None
        deviation = math.sqrt(misfit / float(stress.row_weights.sum()))
        noise = self._normal_draws(stress, 1, None)[0]
        return points + noise * stress.backend.asarray(deviation * is_empty)


def _classical(distances: Pairwise, k: int) -> Array:
    gram = DoubleCentered(-0.5 * distances**2)
    gram.inner.store("float64")  # since a descent magnifies what differs between backends
    with trial():  # of empty axes, which the descent may fill
        return KernelEmbedding.from_top_eigenpairs(gram, k, 1.0).coordinates


def _checked_start(init: Any, rows: Rows, k: int) -> Array:
    start = read_rows(init, rows.backend, "init")
    if start.shape != (len(rows), k):
        raise ValueError(f"init must have the shape {(len(rows), k)}, not {start.shape}.")
    if all_rows_equal(start):
        raise ValueError("init puts every row at the same point, from which none can move.")
    return start.copied()


def _complete_distances(stress: Stress) -> Pairwise:
    """Stand in for each pair that weighs nothing with the shortest detour by known pairs."""
    if isinstance(stress, PackedStress):
        return stress.distances
    backend = stress.backend
    xp = stress.backend.xp
    size = len(stress.targets)
    if stress.weights is None or int(backend.count(stress.weights != 0)) == size * (size - 1):
        return Table(DenseRows(backend, stress.targets), symmetric=True)
    known = xp.where(stress.weights > 0, stress.targets, math.inf)
    distances = Table(DenseRows(backend, known), symmetric=True, of_distances=True)
    for span, detours in _detours(distances, distances).panels():
        known[span] = xp.where(xp.isinf(known[span]), xp.astype(detours, known.dtype), known[span])
    return distances


def _stepped_across(targets: Array, distances: Pairwise) -> Pairwise | None:
    """Measure along paths that avoid the greatest dissimilarity, if many pairs have it.

    Sites with no species in common are all equally far apart, which bends a long gradient into a
    horseshoe. Paths through other sites straighten it (Williamson, 1978; De'ath, 1999).
    """
    backend = distances.backend
    ceiling = float(targets.max()) * (1 - SATURATED_RTOL)
    n_saturated = int(backend.count(targets >= ceiling))
    if n_saturated < max(SATURATED_SHARE * math.prod(distances.shape), 4):
        return None

    def hide(tile: Array) -> None:
        tile[...] = backend.xp.where(tile >= ceiling, math.inf, tile)

    return _detours(distances.map(hide), distances)


def _detours(known: Pairwise, joining: Pairwise) -> Pairwise:
    """Find the shortest paths by finite distances, with any pieces joined by some others."""
    search = Search(min(DETOUR_NEIGHBORS, known.shape[0] - 1))
    with recording():  # this search is no step of the route
        graph, ties, _ = find_neighbors(known, search)
        joined, _ = join_components(graph, joining, False, cast(TieRule, ties))
    return find_geodesics(joined, known.dtype)
