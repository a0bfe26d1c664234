"""The ops as numba kernels on all cores, for NumPy arrays and CPU tensors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...plan import costs
from ...progress import tracked
from ..base import Array, spans, to_host
from ..csr import Csr
from ..ops import LONGEST_INSERTION, Pair, Recurrence, Ties
from . import differences, lanes, paths, smallest, stress
from .scipy_ops import ScipyOps
from .sparse_product import chebyshev, csr_by_csr, csr_matmul
from .threads import in_parallel, parallel_map, thread_count

BANDS = 16  # fixed, so that sums do not depend on the number of threads


def _view(array: Array) -> np.ndarray:
    return np.ascontiguousarray(to_host(array))


def _arrays(matrix: Csr, dtype: str = "float64") -> tuple[np.ndarray, ...]:
    return tuple(map(_view, (matrix.indptr, matrix.indices, matrix.astype(dtype).data)))


class CompiledOps(ScipyOps):
    """Each kernel takes its arrays and then a range of rows, which are shared among threads."""

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, values, indices = map(to_host, (tile, values, indices))
        # A transposed tile is scanned in the order in which it is stored.
        is_by_rows = tile.flags.c_contiguous
        kernel = smallest.scan_rows if is_by_rows else smallest.scan_columns
        args = (_view(tile if is_by_rows else tile.T), first_column, (values, indices))
        in_parallel(kernel, args, len(tile), tile.size)

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        sums = np.empty(tuple(listed.shape))
        args = tuple(map(_view, (queries, rows, listed))), power, sums
        in_parallel(differences.difference_sums, args, len(sums), sums.size * rows.shape[1])
        return self.backend.asarray(sums)

    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        args = to_host(tile), tuple(map(_view, (limits, queries, rows)))
        in_parallel(differences.refine_distances, args, len(tile), args[0].size)

    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        distances = np.empty((len(sources), n_targets), dtype)
        none = np.empty(0, np.int64)
        _search(graph, _view(sources), distances, (graph.shape[0], none, np.empty(0, dtype), none))
        return self.backend.asarray(distances)

    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        """Go from the last panel to the first. By symmetry, each need search no later vertex."""
        lowest_neighbor = to_host(graph.with_data(graph.indices).row_minima())
        widths = np.concatenate([np.full(span.stop - span.start, span.stop) for span in panels])
        places = np.r_[0, np.cumsum(widths)]
        lengths = np.empty(places[-1], dtype)
        found = [lengths[places[s.start] : places[s.stop]].reshape(-1, s.stop) for s in panels]
        for span, distances in tracked(zip(panels[::-1], found[::-1], strict=True), len(panels)):
            border = span.stop + np.flatnonzero(lowest_neighbor[span.stop :] < span.stop)
            known = span.stop, border, lengths, places[border] + span.start
            _search(graph, np.arange(span.start, span.stop), distances, known)
        return [self.backend.asarray(distances) for distances in found]

    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        totals = np.empty(len(points))
        gradient = np.empty(tuple(points.shape))
        inputs = _view(targets), _view(points), lanes.padded_rows(_view(anchors).T)
        args = inputs, None if weights is None else _view(weights), None, (totals, gradient)
        in_parallel(stress.stress_step, args, len(points), 4 * gradient.size * len(anchors))
        return self.backend.asarray(totals), self.backend.asarray(gradient)

    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        n_rows = matrix.shape[0]
        width = block.shape[1]
        if width == 1:
            return super().csr_matmul(matrix, block, step)
        result = np.empty((n_rows, width)) if step is None else _view(step.previous)
        terms = (1.0, 0.0) if step is None else (float(step.scale), float(step.shift))
        args = (
            (_arrays(matrix), lanes.padded_rows(to_host(block)), result),
            step and _view(step.current),
            terms,
        )
        in_parallel(csr_matmul, args, n_rows, matrix.nnz * width)
        return self.backend.asarray(result)

    def sparse_inner(self, left: Csr, right: Csr, span: slice) -> Array:
        result = np.empty((left.shape[0], span.stop - span.start))
        args = (_arrays(left), _arrays(right.T)), span.start, result
        in_parallel(csr_by_csr, args, len(result), 4 * result.size)
        return self.backend.asarray(result)

    def expm1(self, tile: Array, factor: float) -> Array:
        values = _view(tile).reshape(-1)
        n_whole, n_left = divmod(len(values), lanes.LANES)
        in_parallel(lanes.exponentiate, (values, factor), n_whole, len(values))
        if n_left:
            last = np.resize(values[-n_left:], lanes.LANES)
            lanes.exponentiate(last, factor, 0, 1)
            values[-n_left:] = last[:n_left]
        return self.backend.asarray(values.reshape(tuple(tile.shape)))

    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Visit each pair once, reading only the lower triangles."""
        here = _view(points)
        weights = None if weights is None else _view(weights)
        axes = lanes.padded_rows(here.T)
        own = here[len(here) - len(targets) :]
        totals = np.empty(len(own))
        gradient = np.empty(own.shape)
        anchor_gradient = lanes.aligned_zeros(BANDS * axes.size).reshape(BANDS, *axes.shape)
        args = ((_view(targets), own, axes), weights), anchor_gradient, (totals, gradient)
        in_parallel(stress.stress_bands, args, BANDS, 2 * own.size * len(here))
        summed = np.ascontiguousarray(anchor_gradient.sum(axis=0).T[: len(here)])
        summed[len(here) - len(own) :] += gradient
        return self.backend.asarray(totals.sum()), self.backend.asarray(2 * summed)

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        lengths = np.empty(len(listed))
        args = (_view(points), _view(listed)), lengths
        in_parallel(differences.pair_lengths, args, len(listed), 4 * len(listed) * points.shape[1])
        return self.backend.asarray(lengths)

    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        if ties.longest > LONGEST_INSERTION:
            return super().sort_ties(ties, distances, pairs, weights)
        columns = (to_host(distances), to_host(pairs))
        n_tied = len(ties.places)
        args = tuple(map(_view, ties[:2])), columns, None if weights is None else to_host(weights)
        return in_parallel(differences.sort_ties, args, n_tied, 8 * n_tied)

    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        gradients = np.zeros((BANDS, *points.shape))
        args = tuple(map(_view, (points, listed, strengths))), gradients
        in_parallel(differences.pair_gradient, args, BANDS, 4 * len(listed) * points.shape[1])
        return self.backend.asarray(gradients.sum(axis=0))

    def chebyshev(
        self, factors: Sequence[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Give each thread its own columns, which stay in its cache and need no waiting."""
        groups = lanes.in_groups(to_host(block))
        if len(groups) < thread_count() // 2:
            return super().chebyshev(factors, block, scale, shift, degree)
        arrays = tuple(map(_arrays, factors))
        others = lanes.aligned_zeros(len(factors) * groups.size).reshape(
            len(groups), -1, *groups.shape[1:]
        )
        terms = [(even, rest[0], rest[1:]) for even, rest in zip(groups, others, strict=True)]
        work = len(groups) * factors[0].nnz
        for steps in spans(
            degree, 1 + 10 * costs.WORK_PER_TASK // (1 + factors[0].nnz)
        ):  # to see Ctrl-C
            run = partial(chebyshev, arrays, scale, shift, steps.start, steps.stop)
            parallel_map(run, terms, work * (steps.stop - steps.start))
        filtered = others[:, 0] if degree % 2 else groups
        return self.backend.asarray(lanes.from_groups(filtered, block.shape[1]))


def _search(graph: Csr, sources: np.ndarray, distances: np.ndarray, known: tuple) -> None:
    is_left = np.zeros(len(sources), bool)
    n_groups = -(-len(sources) * distances.itemsize // paths.GROUP_BYTES)
    outgoing = _arrays(graph)
    args = (sources, distances)
    work = 8 * len(sources) * graph.nnz
    grouped = (outgoing, _arrays(graph.T, distances.dtype.name)), (*args, is_left), known
    in_parallel(paths.search_groups, grouped, n_groups, work)
    if len(left := np.flatnonzero(is_left)):
        stride = 0.6 * float(outgoing[2].mean())
        work = 4 * len(left) * graph.nnz
        in_parallel(paths.search_singly, (outgoing, (*args, left), stride), len(left), work)
