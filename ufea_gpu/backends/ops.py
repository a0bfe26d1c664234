"""The ops that backends tune, in portable array code: the contract and oracle of each version."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.optimize import isotonic_regression

from .base import Array, Backend, to_host
from .csr import Csr

Pair: TypeAlias = tuple[Array, Array]
# Of the groups of ties that a kernel sorts, in time that grows as its square.
LONGEST_INSERTION = 64


class Recurrence(NamedTuple):
    """Turns a product into ``scale * product + shift * current - previous``.

    ``previous`` is overwritten with the result.
    """

    scale: float
    shift: float
    current: Array
    previous: Array


class Ties(NamedTuple):
    """Groups of adjacent places in a list."""

    places: Array
    groups: Array  # the rising number of each place's group
    longest: int


class Ops:
    """The inner loops of the algorithms. Arrays are on the backend, and float64 unless stated."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend

    def half_tiles(self, shape: tuple[int, int], *endings: str) -> Any:
        """Give ``HalfTiles`` with those endings for rows of that shape, where they are faster."""
        return None

    def column_moments(self, table: Array) -> Pair | None:
        """Stack the columns' sums and sums of squares, and find the largest size, in one pass.

        That size is not finite if any value is not. None says that no pass can do it all.
        """
        return None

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
            for span in backend.row_spans(listed.shape[0], 16 * entries):
                gaps = backend.asarray(rows[listed[span, columns]], "float64")
                gaps -= queries[span, None, :]
                if power == 1:
                    sums[span, columns] = xp.sum(xp.abs(gaps), axis=2)
                else:
                    sums[span, columns] = xp.einsum("ijk,ijk->ij", gaps, gaps)
        return sums

    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        """Redo, by direct differences, each squared distance that is at most its row's limit.

        The row-major tile and its limits share a type, and so do the two tables.
        """
        backend, width = self.backend, tile.shape[1]
        cells = backend.flatnonzero(backend.xp.reshape(tile <= limits[:, None], (-1,)))
        for span in backend.row_spans(len(cells), rows.shape[1]):
            row, column = cells[span] // width, cells[span] % width
            sums = self.difference_sums(queries[row], rows, column[:, None], 2)
            tile[row, column] = backend.xp.astype(sums[:, 0], tile.dtype, copy=False)

    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        """Measure directed paths from each source to the first ``n_targets`` vertices.

        Their edges may be added in the result's type.
        """
        backend, xp, incoming = self.backend, self.backend.xp, graph.T
        # Layer i is every vertex's i-th incoming edge, so no layer writes a vertex twice.
        layers, degrees, neighbors = [], incoming.degrees, incoming.columns
        for rank in range(int(xp.max(degrees))):
            vertices = backend.flatnonzero(degrees > rank)
            edges = incoming.indptr[vertices] + rank
            layers.append((vertices, neighbors[edges], incoming.data[edges][:, None]))

        reached = backend.full((len(degrees), len(sources)), np.inf)
        reached[sources, backend.arange(0, len(sources))] = 0.0
        while True:
            before = backend.copy(reached)
            for vertices, neighbors, lengths in layers:
                reached[vertices] = xp.minimum(reached[vertices], reached[neighbors] + lengths)
            if bool(xp.all(reached == before)):
                return backend.copy(reached[:n_targets].T, dtype)

    def lower_paths(self, graph: Csr, panels: list[slice], dtype: str) -> list[Array]:
        """Measure an undirected graph's paths as row panels that end at the diagonal block."""
        vertices = self.backend.arange(0, graph.shape[0])
        return [self.shortest_paths(graph, vertices[span], span.stop, dtype) for span in panels]

    def stress_step(self, targets: Array, weights: Array, points: Array, anchors: Array) -> Pair:
        """Return each point's stress against the anchors, and half of its gradient.

        The stress is ``sum(weights * (distances - targets) ** 2)`` along the point's row.
        The weights may be None, for 1; they and the targets may both be float32.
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
        product = matrix @ block
        if step is None:
            return product
        product *= step.scale
        product += step.shift * step.current
        return self.backend.xp.subtract(product, step.previous, out=step.previous)

    def sparse_inner(self, left: Csr, right: Csr, span: slice) -> Array:
        """Compute ``left @ right[span].T`` as a dense matrix, on the host."""
        if span.stop - span.start == right.shape[0]:
            return self.backend.asarray((left.to_scipy() @ right.T.scipy_view).toarray())
        products = right.take(span).to_scipy() @ left.T.to_scipy()
        return self.backend.asarray(products.T.toarray(order="C"))

    def expm1(self, tile: Array, factor: float) -> Array:
        """Compute ``exp(factor * tile) - 1`` where that is at most 0, in the tile."""
        tile *= factor
        return self.backend.xp.expm1(tile, out=tile)

    def tanh(self, tile: Array) -> Array:
        """Compute the hyperbolic tangent, in the tile."""
        return self.backend.xp.tanh(tile, out=tile)

    def pair_stress(self, targets: Array, weights: Array | None, points: Array) -> Pair:
        """Return the stress over all pairs, and its gradient. The matrices are symmetric.

        Unweighted targets may be only the last rows, to count only the pairs with one of those.
        """
        xp, start = self.backend.xp, len(points) - len(targets)
        own, earlier = points[start:], points[:start]
        by_row, half_gradient = self.stress_step(targets[:, start:], weights, own, own)
        if not start:
            return xp.sum(by_row) / 2, 2 * half_gradient
        across, to_earlier = self.stress_step(targets[:, :start], None, own, earlier)
        to_own = self.stress_step(targets[:, :start].T, None, earlier, own)[1]
        return xp.sum(by_row) / 2 + xp.sum(across), 2 * xp.concat(
            [to_own, half_gradient + to_earlier]
        )

    def pair_lengths(self, points: Array, listed: Array) -> Array:
        """Measure listed pairs of points, each an int64 ``first << 32 | second``."""
        xp, lengths = self.backend.xp, self.backend.empty(len(listed))
        for span in self.backend.row_spans(len(listed), 4 * points.shape[1]):
            gaps = xp.take(points, listed[span] >> 32, axis=0)
            gaps -= xp.take(points, listed[span] & 0xFFFFFFFF, axis=0)
            lengths[span] = xp.sqrt(xp.einsum("ij,ij->i", gaps, gaps))
        return lengths

    def sort_ties(self, ties: Ties, distances: Array, pairs: Array, weights: Array | None) -> None:
        """Put each group of pairs in the order of its distances, in place."""
        xp, tied = self.backend.xp, distances[ties.places]
        keys = tied / (2 * xp.max(tied) + 1e-300) + ties.groups
        moved = ties.places[xp.argsort(keys, stable=True)]
        for column in (distances, pairs, weights):
            if column is not None:
                column[ties.places] = column[moved]

    def pair_gradient(self, points: Array, listed: Array, strengths: Array) -> Array:
        """Sum, at each point, its offsets from its partners times the strengths of those pairs.

        No pair is listed twice. Going through a matrix keeps the order of the sums fixed.
        """
        xp, matrix = self.backend.xp, self.backend.full((len(points), len(points)), 0.0)
        for span in self.backend.row_spans(len(listed), 4):
            matrix[listed[span] >> 32, listed[span] & 0xFFFFFFFF] = strengths[span]
        totals = xp.sum(matrix, axis=0) + xp.sum(matrix, axis=1)
        return totals[:, None] * points - matrix @ points - matrix.T @ points

    def chebyshev(
        self, factors: Sequence[Csr], block: Array, scale: float, shift: float, degree: int
    ) -> Array:
        """Apply a Chebyshev polynomial of ``scale * A + shift``; A applies the square factors."""
        even, odd = self.backend.copy(block), self.backend.full(tuple(block.shape), 0.0)

        def advance(current: Array, previous: Array, times: int = 2) -> None:
            image = current
            for factor in factors[:-1]:
                image = self.csr_matmul(factor, image)
            recurrence = Recurrence(times * scale, times * shift, current, previous)
            self.csr_matmul(factors[-1], image, recurrence)

        def advance_twice() -> None:
            advance(odd, even)
            advance(even, odd)

        if degree:
            advance(even, odd, times=1)
            self.repeat_steps(advance_twice, (degree - 1) // 2)
        if degree and degree % 2 == 0:
            advance(odd, even)
        return odd if degree % 2 else even

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Repeat a step that works in place on the same arrays, and never waits for the host."""
        for _ in range(count):
            step()

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        """Multiply by a symmetric matrix, given as row panels that end at the diagonal block.

        The products may be in the panels' type, ``dtype``; their totals are float64.
        """
        # With the vectors as rows, BLAS streams each panel in the order in which it is stored.
        vectors = self.backend.copy(block.T, dtype)
        result = self.backend.empty(tuple(vectors.shape))
        for panel in panels:
            start, stop = panel.shape[1] - panel.shape[0], panel.shape[1]
            result[:, start:stop] = vectors[:, :stop] @ panel.T
            if start:
                result[:, :start] += vectors[:, start:stop] @ panel[:, :start]
        return result.T

    def lowest_eigenpairs(self, matrix: Array, count: int) -> Pair:
        """Find at least so many eigenpairs of a symmetric matrix, from the lowest up."""
        return self.backend.xp.linalg.eigh(matrix)

    def orthonormalizer(self, gram: Array, least: float) -> Array:
        """Find a square T that makes ``T @ rows`` orthonormal, given ``gram = rows @ rows.T``.

        T has a row of zeros for each direction whose squared length is at most ``least``.
        """
        xp = self.backend.xp
        values, vectors = xp.linalg.eigh(gram)
        return (vectors / xp.sqrt(xp.where(values > least, values, np.inf))).T

    def polar(self, matrix: Array) -> Array:
        """Find the orthogonal matrix nearest to a square, invertible W: ``(W W^T)^(-1/2) W``."""
        left, _, right = self.backend.xp.linalg.svd(matrix)
        return left @ right

    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Fit a rising sequence to non-negative values by weighted least squares.

        Adjacent violators may be pooled in any order. So most are pooled in parallel rounds, and
        SciPy finishes the few blocks that are left. ``longest_run`` values may have been sorted.
        """
        backend, xp = self.backend, self.backend.xp
        edges = backend.arange(0, len(values) + 1)
        sums, sum_unit = self._running_total(values if weights is None else values * weights)
        masses, mass_unit = (edges, 1.0) if weights is None else self._running_total(weights)
        while True:
            mass = backend.asarray(masses[1:] - masses[:-1], "float64") * mass_unit
            means = backend.asarray(sums[1:] - sums[:-1], "float64") * sum_unit / mass
            stays = backend.full(len(edges), True, "bool")
            stays[1:-1] = means[:-1] < means[1:]
            kept = backend.flatnonzero(stays)
            if len(kept) > 0.95 * len(edges):
                break
            edges, sums, masses = edges[kept], sums[kept], masses[kept]
        levels = backend.asarray(isotonic_regression(to_host(means), weights=to_host(mass)).x)
        return levels[xp.searchsorted(edges, backend.arange(0, len(values)), side="right") - 1]

    def _running_total(self, values: Array) -> tuple[Array, float]:
        """Accumulate in fixed point, because a GPU's running sums of floats do not repeat."""
        backend, xp = self.backend, self.backend.xp
        unit = float(xp.sum(values)) / 2**61
        steps = backend.asarray(values / unit, "int64") + 1
        return xp.concat([backend.full(1, 0, "int64"), xp.cumulative_sum(steps)]), unit
