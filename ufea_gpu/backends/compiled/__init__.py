"""The hot loops as numba kernels on all cores, for NumPy arrays and CPU tensors."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce

import numpy as np

from ..base import Array, spans
from ..loops import Csr, Loops, Recurrence
from ..threads import in_parallel, parallel_map, thread_count
from . import (
    differences,
    elementwise,
    lanes,
    pairs,
    paths,
    skipping_product,
    smallest,
    sparse_product,
    stress,
    tanh_moments,
    triangular_product,
)

BANDS = 16  # fixed, so that sums do not depend on the number of threads
FUSED_MOST_VECTORS = 32  # beyond this, BLAS is faster
FUSED_SOURCES = range(4, 97)  # fewer would leave most lanes empty; with more, BLAS is as fast
MOMENT_ROWS = 100 * tanh_moments.RUN


class CompiledLoops(Loops):
    """Each kernel takes its arrays and then a range of rows, which are shared among threads."""

    def _view(self, array: Array) -> np.ndarray:
        return np.ascontiguousarray(self.backend.to_host(array))

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, values, indices = map(self.backend.to_host, (tile, values, indices))
        # A transposed tile is scanned in the order in which it is stored.
        kernel, stored = (
            (smallest.scan_rows, tile)
            if tile.flags.c_contiguous
            else (smallest.scan_columns, tile.T)
        )
        args = (self._view(stored), first_column, values, indices)
        in_parallel(kernel, args, len(tile), tile.size)

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        sums = np.empty(tuple(listed.shape))
        args = (self._view(queries), self._view(rows), self._view(listed), power, sums)
        in_parallel(differences.difference_sums, args, len(sums), sums.size * rows.shape[1])
        return self.backend.asarray(sums)

    def skipping_product(self, left: Array, right: Array) -> Array:
        result = np.empty((len(left), len(right)))
        args = (skipping_product.nonzeros(self._view(left)), self._view(right), result)
        n_strips = -(-len(right) // skipping_product.STRIP)
        in_parallel(skipping_product.fill_strips, args, n_strips, result.size * left.shape[1] // 8)
        return self.backend.asarray(result)

    def shortest_paths(self, graph: Csr, sources: np.ndarray, n_targets: int) -> Array:
        distances, none = np.empty((len(sources), n_targets)), np.empty(0, np.int64)
        self._search(graph, sources, distances, (graph.host.shape[0], none, np.empty(0), none))
        return self.backend.asarray(distances)

    def lower_paths(self, graph: Csr, panels: list[slice]) -> list[Array]:
        """Go from the last panel to the first. By symmetry, each need search no later vertex."""
        edges, size = graph.host.tocoo(), graph.host.shape[0]
        lowest_neighbor = np.arange(size)
        np.minimum.at(lowest_neighbor, edges.row, edges.col)
        widths = np.concatenate([np.full(span.stop - span.start, span.stop) for span in panels])
        places = np.r_[0, np.cumsum(widths)]
        lengths = np.empty(places[-1])
        found = [lengths[places[s.start] : places[s.stop]].reshape(-1, s.stop) for s in panels]
        for span, distances in zip(reversed(panels), reversed(found), strict=True):
            border = span.stop + np.flatnonzero(lowest_neighbor[span.stop :] < span.stop)
            known = span.stop, border, lengths, places[border] + span.start
            self._search(graph, np.arange(span.start, span.stop), distances, known)
        return [self.backend.asarray(distances) for distances in found]

    def _search(self, graph: Csr, sources: np.ndarray, distances: np.ndarray, known: tuple) -> None:
        is_left = np.zeros(len(sources), bool)
        n_edges, n_groups = graph.host.nnz, -(-len(sources) // paths.GROUP)
        outgoing, incoming = (tuple(map(self._view, way.arrays)) for way in (graph, graph.reversed))
        args = (sources.astype(np.int64), distances)
        work = 8 * len(sources) * n_edges
        in_parallel(
            paths.search_groups, (outgoing, incoming, *args, is_left, known), n_groups, work
        )
        if len(left := np.flatnonzero(is_left)):
            stride = 0.6 * float(graph.host.data.mean())
            work = 4 * len(left) * n_edges
            in_parallel(paths.search_singly, (outgoing, *args, stride, left), len(left), work)

    def stress_step(
        self, targets: Array, weights: Array | None, points: Array, anchors: Array
    ) -> tuple[Array, Array]:
        totals, gradient = np.empty(len(points)), np.empty(tuple(points.shape))
        args = (
            self._view(targets),
            None if weights is None else self._view(weights),
            self._view(points),
            lanes.padded_rows(self._view(anchors).T),
            None,
            totals,
            gradient,
        )
        in_parallel(stress.stress_step, args, len(points), 4 * gradient.size * len(anchors))
        return self.backend.asarray(totals), self.backend.asarray(gradient)

    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        n_rows, width = matrix.host.shape[0], block.shape[1]
        if step is None:
            result = np.empty((n_rows, width))
            terms: tuple = (1.0, 0.0, None)
        else:
            result = self._view(step.previous)
            terms = (float(step.scale), float(step.shift), self._view(step.current))
        args = (*map(self._view, matrix.arrays), self._view(block), *terms, result)
        in_parallel(sparse_product.csr_matmul, args, n_rows, matrix.host.nnz * width)
        return self.backend.asarray(result)

    def expm1(self, tile: Array, factor: float) -> Array:
        return self._exponentiate(tile, factor, as_tanh=False)

    def tanh(self, tile: Array) -> Array:
        return self._exponentiate(tile, 1.0, as_tanh=True)

    def tanh_moments(self, directions: Array, rows: Array) -> tuple[Array, Array]:
        count, width = directions.shape
        if count != width or width not in FUSED_SOURCES:
            return super().tanh_moments(directions, rows)
        weights = lanes.padded_rows(lanes.padded_rows(self._view(directions)).T)
        table = self._view(rows)
        parts = parallel_map(
            lambda span: tanh_moments.tanh_moments(table[span], weights),
            list(spans(len(table), MOMENT_ROWS)),
            len(table) * weights.size,
        )
        moments, squares = (reduce(np.add, shares)[:count] for shares in zip(*parts, strict=True))
        return self.backend.asarray(moments.T[:count]), self.backend.asarray(squares)

    def _exponentiate(self, tile: Array, factor: float, as_tanh: bool) -> Array:
        values = self._view(tile).reshape(-1)
        n_whole, n_left = divmod(len(values), lanes.LANES)
        in_parallel(elementwise.exponentiate, (values, factor, as_tanh), n_whole, len(values))
        if n_left:
            last = np.resize(values[-n_left:], lanes.LANES)
            elementwise.exponentiate(last, factor, as_tanh, 0, 1)
            values[-n_left:] = last[:n_left]
        return self.backend.asarray(values.reshape(tuple(tile.shape)))

    def pair_stress(
        self, targets: Array, weights: Array | None, points: Array
    ) -> tuple[float, Array]:
        """Visit each pair once, reading only the lower triangles."""
        tables = self._view(targets), None if weights is None else self._view(weights)
        here = self._view(points)
        axes = lanes.padded_rows(here.T)
        totals, gradient = np.empty(len(here)), np.empty(here.shape)
        reactions = lanes.aligned_zeros(BANDS * axes.size).reshape(BANDS, *axes.shape)
        args = (*tables, here, axes, reactions, totals, gradient)
        in_parallel(stress.stress_bands, args, BANDS, 2 * here.size * len(here))
        gradient += reactions.sum(axis=0).T[: len(here)]
        return float(totals.sum()), self.backend.asarray(2 * gradient)

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        lengths = np.empty(len(listed))
        args = (self._view(points), self._view(listed), lengths)
        in_parallel(pairs.pair_lengths, args, len(listed), 4 * len(listed) * points.shape[1])
        return self.backend.asarray(lengths)

    def pair_pulls(self, points: Array, listed: Array, strengths: Array) -> Array:
        pulls = np.zeros((BANDS, *points.shape))
        args = (self._view(points), self._view(listed), self._view(strengths), pulls)
        in_parallel(pairs.pair_pulls, args, BANDS, 4 * len(listed) * points.shape[1])
        return self.backend.asarray(pulls.sum(axis=0))

    def chebyshev(
        self, factors: list[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Give each thread its own columns, which stay in its cache and need no waiting."""
        groups = lanes.in_groups(self.backend.to_host(block))
        if len(groups) < thread_count() // 2:
            return super().chebyshev(factors, block, scale, shift, degree)
        arrays = tuple(tuple(map(self._view, factor.arrays)) for factor in factors)
        filtered = parallel_map(
            lambda group: sparse_product.chebyshev(arrays, group, scale, shift, degree),
            list(groups),
            degree * len(groups) * factors[0].host.nnz,
        )
        return self.backend.asarray(lanes.from_groups(np.array(filtered), block.shape[1]))

    def triangular_product(self, panels: Iterable[Array], block: Array) -> Array:
        if block.shape[1] > FUSED_MOST_VECTORS:
            return super().triangular_product(panels, block)
        groups = lanes.in_groups(self.backend.to_host(block))
        total = np.zeros_like(groups)
        for share in parallel_map(
            lambda panel: triangular_product.panel_product(self._view(panel), groups),
            list(panels),
            len(block) ** 2,
        ):
            total[:, : share.shape[1]] += share
        return self.backend.asarray(lanes.from_groups(total, block.shape[1]))
