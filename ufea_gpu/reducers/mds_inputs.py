"""The starting configurations of MDS, and the user's pair weights."""

from __future__ import annotations

from functools import cached_property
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


class Starts:
    """Configurations to descend from, in the targets' unit. Copies of a row start together."""

    def __init__(
        self,
        rows: Rows,
        metric: Metric,
        targets: Array,
        weights: Array | None,
        k: int,
        unit: float,
        random_state: Any,
    ) -> None:
        self._rows, self._metric, self._targets, self._weights = rows, metric, targets, weights
        self._k, self._unit, self._generator = k, unit, random_generator(random_state)
        self._filled = self._complete_distances()

    def first(self, init: Any) -> np.ndarray:
        if isinstance(init, str):
            check_option("init", init, ("classical_mds", "random"))
            return self._classical() if init == "classical_mds" else self.random()
        start = read_rows(init, HOST, "init")
        if start.shape != (len(self._rows), self._k) or all_rows_equal(start):
            raise ValueError(
                f"init must have the shape {(len(self._rows), self._k)} and rows that differ, but "
                f"its shape is {start.shape}."
            )
        return start.copied_tile(ALL, ALL) / self._unit

    def random(self) -> np.ndarray:
        """Draw in the order of the distinct rows, so that shuffling only shuffles the result."""
        points = self._generator.normal(size=(self._position.max() + 1, self._k))
        return points[self._position] * float(self._rows.backend.xp.mean(self._targets))

    @cached_property
    def _position(self) -> np.ndarray:
        rows = self._rows
        return distinct_rows(
            DenseRows(rows.backend, self._targets) if self._metric.is_precomputed else rows
        ).position

    def _classical(self) -> np.ndarray:
        rows = self._rows
        if self._metric.is_euclidean:
            return LinearEmbedding.fit(rows, self._k)[1] / self._unit
        gram = TriangularOperator(rows.backend, len(rows), inner_products(self._filled, 1.0))
        return GramEmbedding.fit(gram, self._k).coordinates()

    def _complete_distances(self) -> Tiles:
        """Stand in for each pair that weighs nothing with the shortest detour by known pairs."""
        backend, xp, size = self._rows.backend, self._rows.backend.xp, len(self._rows)
        table = DenseRows(backend, self._targets)
        if self._weights is None or int(xp.count_nonzero(self._weights)) >= size * (size - 1):
            return table.copied_tile
        known = xp.where(self._weights > 0, self._targets, np.inf)
        distances = Precomputed(DenseRows(backend, known), None, True, False)
        graph = neighbors_among(distances, min(DETOUR_NEIGHBORS, size - 1))
        detours = Geodesics(undirected(join_pieces(graph, distances, False)[0]), backend, size)

        def tiles(down: slice, across: slice) -> Array:
            tile = known[down, across]
            return xp.where(xp.isinf(tile), detours.tile(down, across), tile)

        return tiles
