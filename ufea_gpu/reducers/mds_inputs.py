"""The starting configurations of MDS, and the user's pair weights."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import HOST, Array
from ..primitives.distances import Metric, check_not_negative, check_symmetric
from ..primitives.distances.precomputed import Precomputed
from ..primitives.distinct import all_rows_equal, distinct_rows
from ..primitives.embeddings import (
    GramEmbedding,
    LinearEmbedding,
    inner_products,
)
from ..primitives.graphs import join_pieces, undirected
from ..primitives.inputs import read_rows
from ..primitives.kernel_matrices import Tiles
from ..primitives.neighbors import neighbors_among
from ..primitives.operators import TriangularOperator
from ..primitives.parameters import check_option, random_generator
from ..primitives.paths import Geodesics
from ..primitives.rows import ALL, DenseRows, Rows
from ..primitives.stress import Stress, rescaled

DETOUR_NEIGHBORS = 30


def checked_pair_weights(weights: Any, rows: Rows) -> Array | None:
    """Copy an array of pair weights to the backend; None if the parameter is no array."""
    if isinstance(weights, str | None):
        return None
    table = read_rows(weights, rows.backend, "weights")
    if table.shape != (len(rows), len(rows)):
        raise ValueError(
            f"weights must have the shape {(len(rows), len(rows))}, not {table.shape}."
        )
    check_not_negative(table, "weight")
    check_symmetric(table, "weights")
    return Precomputed(table, None, True, False).matrix()


def has_missing(rows: Rows) -> bool:
    xp, tiles = rows.backend.xp, rows.backend.row_spans(*rows.shape)
    return any(bool(xp.any(xp.isnan(rows.dense(span)))) for span in tiles)


class Starts:
    """Configurations to descend from. Copies of a row start together."""

    def __init__(self, rows: Rows, metric: Metric, init: Any, k: int, random_state: Any) -> None:
        self._rows, self._metric, self._k = rows, metric, k
        self._generator = random_generator(random_state)
        self._given, self._is_random = None, isinstance(init, str) and init == "random"
        self.is_rough = self._is_random or not isinstance(init, str)  # of the first start
        if not isinstance(init, str):
            self._given = init
            return
        check_option("init", init, ("classical_mds", "random"))
        if metric.is_euclidean and not self._is_random:  # before the distances fill the memory
            self._given = LinearEmbedding.fit(rows, k)[1]

    def draw(self, stress: Stress, unit: float, count: int) -> list[np.ndarray]:
        """Make the start that was asked for and then random ones, in the targets' unit."""
        backend, size, starts = stress.backend, len(self._rows), []
        complete = _complete_distances(stress)  # which also checks that the known pairs connect
        if self._given is not None:
            starts.append(self._given / unit)
        elif not self._is_random:
            gram = TriangularOperator(backend, size, inner_products(complete, 1.0))
            starts.append(GramEmbedding.fit(gram, self._k)[1])
        if len(starts) < count:
            # Drawn in the order of the distinct rows, so that a shuffle only shuffles the result.
            table = (
                DenseRows(backend, stress.targets) if self._metric.is_precomputed else self._rows
            )
            position = distinct_rows(table, self._metric.is_precomputed).position
            draws = self._generator.normal(size=(count - len(starts), position.max() + 1, self._k))
            starts += [rescaled(stress, draw[position]) for draw in draws]
        return starts


def checked_start(init: Any, shape: tuple[int, int]) -> np.ndarray:
    start = read_rows(init, HOST, "init")
    if start.shape != shape:
        raise ValueError(f"init must have the shape {shape}, not {start.shape}.")
    if all_rows_equal(start):
        raise ValueError("init puts every row at the same point, from which none can move.")
    return start.copied_tile(ALL, ALL)


def _complete_distances(stress: Stress) -> Tiles:
    """Stand in for each pair that weighs nothing with the shortest detour by known pairs."""
    backend, xp, size = stress.backend, stress.backend.xp, len(stress.targets)
    if stress.weights is None or int(xp.count_nonzero(stress.weights)) == size * (size - 1):
        return DenseRows(backend, stress.targets).copied_tile
    known = xp.where(stress.weights > 0, stress.targets, np.inf)
    distances = Precomputed(DenseRows(backend, known), None, True, False)
    graph = neighbors_among(distances, min(DETOUR_NEIGHBORS, size - 1))
    detours = Geodesics(undirected(join_pieces(graph, distances, False)[0]), backend, size)

    def tiles(down: slice, across: slice) -> Array:
        tile = known[down, across]
        return xp.where(xp.isinf(tile), detours.tile(down, across), tile)

    return tiles
