"""The starting configurations of MDS, and the user's pair weights."""

import math
from typing import Any

from ...backends import Array
from ...data import ALL, DenseRows, Rows
from ...data.distinct import all_rows_equal, unique_rows
from ...data.inputs import read_rows
from ...data.parameters import check_option, random_generator
from ...primitives import double_center, knn_graph, shortest_paths
from ...primitives.neighbors import Search
from ...primitives.neighbors.components import join_components
from ...primitives.pairwise import Metric, Pairwise, Table, check_not_negative, check_symmetric
from ...progress import stage
from ..kernel_embedding import KernelEmbedding, LinearEmbedding
from .stress import PackedStress, Stress

DETOUR_NEIGHBORS = 30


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


class Starts:
    """Configurations to descend from. Copies of a row start together."""

    def __init__(
        self, rows: Rows, metric: Metric, landmarks: Array, init: Any, k: int, warm: Array
    ) -> None:
        """A ``warm`` configuration of the landmarks takes the place of ``init``."""
        index, self._k = ALL if landmarks is None else landmarks, k
        self._rows = None if metric.is_precomputed else rows.take(index)
        self._given = warm
        self.first_needs_smacof = not (isinstance(init, str) and init == "classical_mds")
        if warm is not None:
            return
        if not isinstance(init, str):
            self._given = _checked_start(init, rows, k)[index]
            return
        check_option("init", init, ("classical_mds", "random"))
        # This start is PCA, which runs now, before the n x n matrix takes the memory.
        if self._rows and metric.is_euclidean and not self.first_needs_smacof:
            self._given = LinearEmbedding.fit(self._rows, k).coordinates

    @stage("starts")
    def classical_or_random(self, stress: Stress, unit: float, count: int, seed: Any) -> list:
        """Make the start that was asked for and then random ones, in the targets' unit."""
        backend, starts = stress.backend, []
        complete = _complete_distances(stress)  # which also checks that the known pairs connect
        if self._given is not None:
            starts.append(self._given / unit)
        elif not self.first_needs_smacof:
            gram = double_center(-0.5 * complete**2)
            gram.inner.store("float64")  # since a descent magnifies what differs between backends
            starts.append(KernelEmbedding.from_top_eigenpairs(gram, self._k, 1.0).coordinates)
        if len(starts) < count:
            # Drawn in the order of the distinct rows, so that a shuffle only shuffles the result.
            table = self._rows or DenseRows(backend, stress.targets)
            index, inverse = unique_rows(table, is_pairwise=not self._rows)
            shape = count - len(starts), len(index), self._k
            draws = random_generator(seed).normal(size=shape)
            starts += [stress.rescaled(draw[inverse]) for draw in backend.asarray(draws)]
        return starts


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
    backend, xp, size = stress.backend, stress.backend.xp, len(stress.targets)
    if stress.weights is None or int(backend.count(stress.weights != 0)) == size * (size - 1):
        return Table(DenseRows(backend, stress.targets), symmetric=True)
    known = xp.where(stress.weights > 0, stress.targets, math.inf)
    distances = Table(DenseRows(backend, known), symmetric=True, of_distances=True)
    graph = knn_graph(distances, Search(min(DETOUR_NEIGHBORS, size - 1)))
    graph, _ = join_components(graph, distances, False, graph.ties)
    for span, detours in shortest_paths(graph).panels():
        known[span] = xp.where(xp.isinf(known[span]), xp.astype(detours, known.dtype), known[span])
    return distances
