"""The hot loops in portable array code: the contract, and the oracle, of the tuned versions."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .base import Array, Backend


@dataclass
class Csr:
    """A SciPy CSR matrix of float64, sent to a backend when its arrays are first needed."""

    host: sparse.csr_array
    backend: Backend

    @cached_property
    def arrays(self) -> tuple[Array, Array, Array]:
        """The row pointers, column indices and values, in the types that kernels take."""
        send = self.backend.asarray
        return (
            self.backend.contiguous(send(self.host.indptr, "int64")),
            self.backend.contiguous(send(self.host.indices, "int32")),
            self.backend.contiguous(send(self.host.data, "float64")),
        )

    @cached_property
    def reversed(self) -> Csr:
        """The transpose. A symmetric matrix shares its arrays, which spares the cache."""
        other = Csr(self.host.T.tocsr(), self.backend)
        mine, its = ((m.shape, m.indptr, m.indices, m.data) for m in (self.host, other.host))
        if all(map(np.array_equal, mine, its)):
            other.arrays = self.arrays
        return other


class Recurrence(NamedTuple):
    """Turns a product into ``scale * product + shift * current - previous``.

    ``previous`` may be overwritten with the result.
    """

    scale: float
    shift: float
    current: Array
    previous: Array


class Loops:
    """The hot loops. Arrays are on the backend, and float64 unless stated."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        """Merge a float32 or float64 tile into each row's smallest entries, in place.

        ``values`` starts as infinity and ``indices`` as -1, and both stay in no stated order.
        A row's tiles must come from left to right; the leftmost of equal entries is kept.
        """
        xp, count = self.backend.xp, values.shape[1]
        merged = xp.concat([values, tile], axis=1)
        chosen = self.backend.argsmallest(merged, count)
        limit = xp.max(xp.take_along_axis(merged, chosen, axis=1), axis=1, keepdims=True)
        tied = xp.nonzero(xp.count_nonzero(merged <= limit, axis=1) > count)[0]
        if tied.shape[0]:
            chosen[tied] = xp.argsort(merged[tied], axis=1, stable=True)[:, :count]
        chosen = xp.sort(chosen, axis=1)
        is_old = chosen < count
        old = xp.take_along_axis(indices, xp.where(is_old, chosen, 0), axis=1)
        indices[...] = xp.where(is_old, old, chosen + (first_column - count))
        values[...] = xp.take_along_axis(merged, chosen, axis=1)

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        """Sum ``|queries[i] - rows[listed[i, j]]| ** power``, for a power of 1 or 2.

        The two tables are both float32 or both float64.
        """
        backend, xp = self.backend, self.backend.xp
        sums = backend.empty(tuple(listed.shape))
        for columns in backend.row_spans(listed.shape[1], rows.shape[1]):
            entries = (columns.stop - columns.start) * rows.shape[1]
            for span in backend.row_spans(listed.shape[0], entries):
                gaps = backend.asarray(rows[listed[span, columns]], "float64")
                gaps -= queries[span, None, :]
                sums[span, columns] = (
                    xp.sum(xp.abs(gaps), axis=2)
                    if power == 1
                    else xp.einsum("ijk,ijk->ij", gaps, gaps)
                )
        return sums

    def skipping_product(self, left: Array, right: Array) -> Array:
        """Compute ``left @ right.T`` for finite rows, of which the left are mostly zeros."""
        return left @ right.T

    def shortest_paths(self, graph: Csr, sources: np.ndarray, n_targets: int) -> Array:
        """Measure directed paths from each source to the first ``n_targets`` vertices."""
        backend, xp = self.backend, self.backend.xp
        incoming = graph.reversed.host
        degrees = np.diff(incoming.indptr)
        # Layer i is every vertex's i-th incoming edge, so no layer writes a vertex twice.
        layers = []
        for rank in range(degrees.max()):
            heads = np.flatnonzero(degrees > rank)
            edges = incoming.indptr[heads] + rank
            layer = heads, incoming.indices[edges].astype(np.int64), incoming.data[edges, None]
            layers.append([backend.asarray(part) for part in layer])

        reached = backend.full((len(degrees), len(sources)), np.inf)
        reached[backend.asarray(sources, "int64"), backend.arange(0, len(sources))] = 0.0
        while True:
            before = xp.asarray(reached, copy=True)
            for heads, tails, lengths in layers:
                reached[heads] = xp.minimum(reached[heads], reached[tails] + lengths)
            if bool(xp.all(reached == before)):
                return backend.contiguous(reached[:n_targets].T)

    def lower_paths(self, graph: Csr, panels: list[slice]) -> list[Array]:
        """Measure an undirected graph's paths as row panels that end at the diagonal block."""
        return [self.shortest_paths(graph, np.arange(s.start, s.stop), s.stop) for s in panels]

    def stress_step(
        self, targets: Array, weights: Array | None, points: Array, anchors: Array
    ) -> tuple[Array, Array]:
        """Return each point's stress against the anchors, and half of its gradient.

        The stress is ``sum(weights * (distances - targets) ** 2)`` along the point's row.
        """
        backend, xp = self.backend, self.backend.xp
        stress, gradient = backend.empty(points.shape[0]), backend.empty(tuple(points.shape))
        anchor_axes = backend.contiguous(anchors.T)
        for span in backend.row_spans(points.shape[0], anchors.shape[0] * anchors.shape[1]):
            gaps = points[span, :, None] - anchor_axes
            distances = xp.sqrt(xp.einsum("ikj,ikj->ij", gaps, gaps))
            excess = distances - targets[span]
            weighted = excess if weights is None else weights[span] * excess
            stress[span] = xp.einsum("ij,ij->i", weighted, excess)
            strength = weighted / xp.where(distances > 0, distances, np.inf)
            gradient[span] = (gaps @ strength[:, :, None])[:, :, 0]
        return stress, gradient

    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Multiply a sparse matrix by a dense block, optionally as one step of a recurrence."""
        product = self.backend.sparse_product(matrix, block)
        if step is not None:
            product *= step.scale
            product += step.shift * step.current
            product -= step.previous
        return product

    def expm1(self, tile: Array, factor: float) -> Array:
        """Compute ``exp(factor * tile) - 1`` where that is at most 0. The tile is overwritten."""
        tile *= factor
        return self.backend.xp.expm1(tile, out=tile)

    def tanh(self, tile: Array) -> Array:
        """The tile is overwritten."""
        return self.backend.xp.tanh(tile, out=tile)

    def tanh_moments(self, directions: Array, rows: Array) -> tuple[Array, Array]:
        """Return ``slopes @ rows`` and each row's sum of squares, for the slopes
        ``tanh(directions @ rows.T)``.
        """
        moments = squares = 0.0
        for span in self.backend.row_spans(len(rows), 8 * len(directions)):
            slopes = self.tanh(directions @ rows[span].T)
            moments += slopes @ rows[span]
            squares += self.backend.xp.einsum("ij,ij->i", slopes, slopes)
        return moments, squares

    def pair_stress(
        self, targets: Array, weights: Array | None, points: Array
    ) -> tuple[float, Array]:
        """Return the stress over all pairs, and its gradient. The matrices are symmetric."""
        by_row, half_gradient = self.stress_step(targets, weights, points, points)
        return float(self.backend.xp.sum(by_row)) / 2, 2 * half_gradient

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        """Measure listed pairs of points, each an int64 ``first << 32 | second``."""
        xp, lengths = self.backend.xp, self.backend.empty(len(listed))
        for span in self.backend.row_spans(len(listed), 4 * points.shape[1]):
            gaps = xp.take(points, listed[span] >> 32, axis=0)
            gaps -= xp.take(points, listed[span] & 0xFFFFFFFF, axis=0)
            lengths[span] = xp.sqrt(xp.einsum("ij,ij->i", gaps, gaps))
        return lengths

    def pair_pulls(self, points: Array, listed: Array, strengths: Array) -> Array:
        """Sum, at each point, its offsets from its partners times the strengths of those pairs.

        No pair is listed twice. Going through a matrix keeps the order of the sums fixed.
        """
        xp, matrix = self.backend.xp, self.backend.full((len(points), len(points)), 0.0)
        for span in self.backend.row_spans(len(listed), 4):
            matrix[listed[span] >> 32, listed[span] & 0xFFFFFFFF] = strengths[span]
        totals = xp.sum(matrix, axis=0) + xp.sum(matrix, axis=1)
        return totals[:, None] * points - matrix @ points - matrix.T @ points

    def chebyshev(
        self, factors: list[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Apply a Chebyshev polynomial of ``scale * A + shift``; A applies the square factors."""
        current = self.backend.contiguous(block + 0.0)
        previous = current * 0.0
        for step in range(degree):
            image, times = current, 2 if step else 1
            for factor in factors[:-1]:
                image = self.csr_matmul(factor, image)
            recurrence = Recurrence(times * scale, times * shift, current, previous)
            previous, current = current, self.csr_matmul(factors[-1], image, recurrence)
        return current

    def triangular_product(self, panels: Iterable[Array], block: Array) -> Array:
        """Multiply by a symmetric matrix, given as row panels that end at the diagonal block."""
        # With the vectors as rows, BLAS streams each panel in the order in which it is stored.
        vectors = self.backend.contiguous(block.T)
        result = self.backend.empty(tuple(vectors.shape))
        for panel in panels:
            start, stop = panel.shape[1] - panel.shape[0], panel.shape[1]
            result[:, start:stop] = vectors[:, :stop] @ panel.T
            if start:
                result[:, :start] += vectors[:, start:stop] @ panel[:, :start]
        return result.T
