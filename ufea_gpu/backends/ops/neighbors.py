"""Ops on pairs of rows: measuring them, selecting the nearest, and weighing those."""

import math
from typing import Any, NamedTuple

from ..base import Array
from ..csr import Csr
from .arrays import ArrayOps


class Candidates(NamedTuple):
    """Rows found for each query, their distances, and how near any other row can be."""

    columns: Array  # -1 is no row
    lengths: Array
    bound: Array | None  # None if the search is trusted


class Certified(NamedTuple):
    """The neighbours that some candidates prove."""

    graph: Csr  # a row for each query, nearest first
    pending: Array  # the queries whose bound leaves doubt, and whose rows are empty
    reaches: Array  # how far each query has to look, at most


class NeighborOps(ArrayOps):
    def half_tiles(self, shape: tuple[int, int], dtypes: set[str], *endings: str) -> Any:
        """Give ``HalfTiles`` with those endings for such rows, where they are faster."""
        return None

    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        """Merge a float32 or float64 tile into each row's smallest entries, in place.

        ``values`` starts as infinity and ``indices`` as -1, and both stay in no stated order.
        A row's tiles must come from left to right; the leftmost of equal entries is kept.
        """
        xp = self.backend.xp
        count = values.shape[1]
        merged = xp.concat([values, tile], axis=1)
        chosen = self.backend.argsmallest(merged, count)
        limit = xp.max(xp.take_along_axis(merged, chosen, axis=1), axis=1, keepdims=True)
        tied = xp.nonzero(self.backend.count(merged <= limit, axis=1) > count)[0]
        if tied.shape[0]:
            chosen[tied] = xp.argsort(merged[tied], axis=1, stable=True)[:, :count]
        chosen = xp.sort(chosen, axis=1)
        is_old = chosen < count
        old = xp.take_along_axis(indices, xp.where(is_old, chosen, 0), axis=1)
        indices[...] = xp.where(is_old, old, chosen + (first_column - count))
        values[...] = xp.take_along_axis(merged, chosen, axis=1)

    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        """Sum ``|queries[i] - rows[listed[i, j]]| ** power``, for a power of 1 or 2.

        The two tables are both float32 or both float64. A listed -1 gives infinity.
        """
        backend = self.backend
        xp = backend.xp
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
        return xp.where(listed < 0, math.inf, sums)

    def augment_rows(
        self, rows: Array, origin: Array, is_left: bool, factor: float, result: Array
    ) -> None:
        """Write the rows, less an origin, as operands whose products are squared distances.

        Those are ``[-2 x, c |x|^2, c]`` on the left, with c the factor, and ``[y, 1, |y|^2]`` on
        the right. Each array is float32 or float64.
        """
        backend = self.backend
        result[:, :-2] = rows - origin
        result[:, -2:] = 1.0
        result[:, -2 if is_left else -1] = backend.dots(result[:, :-2], result[:, :-2], 1)
        if is_left:
            result[:, :-2] *= -2.0
            result[:, -2:] *= factor

    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        """Redo, by direct differences, each squared distance that is at most its row's limit.

        The row-major tile and its limits share a type, and so do the two tables.
        """
        backend = self.backend
        width = tile.shape[1]
        cells = backend.flatnonzero(backend.xp.reshape(tile <= limits[:, None], (-1,)))
        for span in backend.row_spans(len(cells), rows.shape[1]):
            row = cells[span] // width
            column = cells[span] % width
            sums = self.difference_sums(queries[row], rows, column[:, None], 2)
            tile[row, column] = backend.xp.astype(sums[:, 0], tile.dtype, copy=False)

    def sparse_inner(self, left: Csr, right: Csr, span: slice) -> Array:
        """Compute ``left @ right[span].T`` as a dense matrix, on the host."""
        if span.stop - span.start == right.shape[0]:
            return self.backend.asarray((left.to_scipy() @ right.T.scipy_view).toarray())
        products = right.take(span).to_scipy() @ left.T.to_scipy()
        return self.backend.asarray(products.T.toarray(order="C"))

    def certify_neighbors(
        self, found: Candidates, k: int, tie_rtol: float, own_columns: Array | None, n_rows: int
    ) -> Certified:
        """Keep each query's k nearest candidates and any that tie, if no other row can be as near.

        Equal lengths go by their columns. A query's own column counts among the k, but is left out.
        """
        backend = self.backend
        xp = backend.xp
        order = backend.lexsort(found.columns, found.lengths)
        columns = xp.take_along_axis(found.columns, order, axis=1)
        lengths = xp.take_along_axis(found.lengths, order, axis=1)
        reaches = lengths[:, k - 1] * (1 + tie_rtol)
        is_kept = (lengths <= reaches[:, None]) & xp.isfinite(lengths)
        if own_columns is not None:
            is_kept &= columns != own_columns[:, None]
        if found.bound is None:
            pending = backend.arange(0, 0)
        else:
            is_certified = (found.bound > reaches) | xp.isinf(found.bound)
            is_kept &= is_certified[:, None]
            pending = backend.flatnonzero(~is_certified)
        kept = xp.nonzero(is_kept)
        entries = kept[0], columns[kept], lengths[kept]
        return Certified(
            Csr.from_sorted(backend, entries, (len(columns), n_rows)), pending, reaches
        )

    def reconstruction_weights(
        self, graph: Csr, centers: Array, rows: Array, ridge: float
    ) -> Array | None:
        """Find LLE's weight of each edge from dense centres to rows, if one pass can do it all."""
        return None
