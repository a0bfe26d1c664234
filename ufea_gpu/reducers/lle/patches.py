"""LLE's patches in batches, and the sparse matrices that their local solutions add up to.

A patch is a row, its centre, together with the row's neighbours. The mathematics of one patch is in
``local_problems``, and needs only the Gram matrix of the neighbours' offsets from the centre.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from ...backends import Array, Backend, Csr, ops_for, spans, to_host
from ...data import DenseRows, Rows, safe_unit
from ...plan import tuning
from ...primitives.pairwise import Euclidean
from ...progress import stage
from .local_problems import (
    VARIANCE_RTOL,
    barycentric_weights,
    eigenpairs,
    hessian_penalty,
    ltsa_penalty,
    modified_penalty,
    tail_ratios,
    times_transpose,
)

PARTS_PER_TILE = 8  # the offsets that are computed at once fill only an eighth of a tile
MIN_RIDGE_FOR_TABLE = 1e-4  # which hides the digits that the law of cosines loses

Penalty: TypeAlias = Callable[[Backend, Array, int], Array]  # of (backend, grams, dimension)


class Batch(NamedTuple):
    """Patches that have the same number k of neighbours, so that they can be stacked."""

    edges: Array  # (n_patches, k): the positions of their edges in the graph's data
    points: Array  # (n_patches, k + 1): the number of the centre, and then those of the neighbours
    grams: Array  # (n_patches, k, k), each with a trace of 1


class Patches:
    """The patches of a ``graph`` whose row i links ``centers[i]`` to its neighbours in ``rows``.

    In a fit the centres are the rows themselves. In ``transform`` they are the new rows.
    """

    def __init__(self, graph: Csr, centers: Rows, rows: Rows) -> None:
        self.graph = graph
        self.backend = rows.backend
        unit = safe_unit(rows.magnitude)  # which keeps the Gram matrices in range
        self._unit = unit
        self._rows = rows.divided(unit)
        self._centers = self._rows if centers is rows else centers.divided(unit)

    @stage("local problems")
    def reconstruction_weights(self, reg: float, has_euclidean_edges: bool) -> Csr:
        """Return the matrix W, whose row i sums to 1 and best reconstructs centre i.

        ``has_euclidean_edges`` says that the graph holds the exact distances between these rows.
        """
        backend = self.backend
        # Not isinstance: rows that are streamed from a file are a subclass, and must stay there.
        if type(self._rows) is DenseRows and type(self._centers) is DenseRows:
            # A backend may have one kernel for the whole computation. Otherwise it returns None.
            weights = ops_for(backend).reconstruction_weights(
                self.graph, self._centers.values, self._rows.values, max(reg, VARIANCE_RTOL)
            )
            if weights is not None:
                return self.graph.with_data(weights)

        from_table = (
            has_euclidean_edges
            and reg >= MIN_RIDGE_FOR_TABLE
            and tuning.patches_from_table(*self._rows.shape, backend.budget)
        )
        weights = backend.empty(self.graph.nnz)
        for batch in self._batches(from_table):
            weights[batch.edges] = barycentric_weights(backend, batch.grams, reg)
        return self.graph.with_data(weights)

    @stage("local problems")
    def alignment_matrix(self, method: str, dimension: int, reg: float) -> Csr:
        """Sum the patches' penalties under ``method``, each at its points' rows and columns."""
        backend = self.backend
        xp = backend.xp
        penalty = self._penalty(method, dimension, reg)

        rows = []
        columns = []
        values = []
        for batch in self._batches():
            blocks = penalty(backend, batch.grams, dimension)
            points = backend.asarray(batch.points, "int32")
            rows.append(xp.broadcast_to(points[:, :, None], blocks.shape).ravel())
            columns.append(xp.broadcast_to(points[:, None, :], blocks.shape).ravel())
            values.append(blocks.ravel())
        entries = (xp.concat(rows), xp.concat(columns), xp.concat(values))
        return Csr.merged(backend, entries, self.graph.shape)

    def ltsa_costs(self, axes: Array, dimension: int) -> np.ndarray:
        """Return ``y^T M y`` for each column y of ``axes``, without assembling LTSA's matrix M."""
        backend = self.backend
        n_axes = axes.shape[1]
        costs = backend.full(n_axes, 0.0)
        for batch in self._batches():
            # Each penalty P is a projector, so y^T P y is the squared norm of P y.
            residuals = ltsa_penalty(backend, batch.grams, dimension) @ axes[batch.points]
            residuals = backend.xp.reshape(residuals, (-1, n_axes))
            costs += backend.dots(residuals, residuals, 0)
        return to_host(costs)

    def _penalty(self, method: str, dimension: int, reg: float) -> Penalty:
        """Return the function that computes the local penalties of ``method``."""
        if method == "modified":
            median_ratio = self._median_tail_ratio(dimension)
            return partial(modified_penalty, reg=reg, median_ratio=median_ratio)
        # On a curve, each patch has one quadratic direction, which leaves most functions
        # unpenalised. So Hessian LLE uses LTSA's penalty there.
        if method == "hessian" and dimension > 1:
            return hessian_penalty
        return ltsa_penalty

    def _median_tail_ratio(self, dimension: int) -> float:
        """Return the patches' median ratio of the variance off the tangent space to that in it."""
        backend = self.backend
        ratios = []
        for batch in self._batches():
            eigenvalues = eigenpairs(backend, batch.grams)[0]
            ratios.append(tail_ratios(backend, eigenvalues)[:, -dimension])
        return backend.median(backend.xp.concat(ratios))

    def _batches(self, from_table: bool = False) -> Iterator[Batch]:
        """Yield every patch once. Ties and joined components give some patches more neighbours."""
        backend = self.backend
        xp = backend.xp
        degrees = self.graph.degrees
        sorted_degrees = xp.sort(degrees, stable=False)
        distinct_degrees = to_host(sorted_degrees[backend.run_starts(sorted_degrees)])

        for degree in distinct_degrees.tolist():
            with_degree = backend.flatnonzero(degrees == degree)
            for span in spans(len(with_degree), backend.budget.patches_at_once(degree)):
                centers = with_degree[span]
                edges = self.graph.indptr[centers[:, None]] + backend.arange(0, degree)
                neighbors = backend.asarray(self.graph.indices[edges], "int64")
                points = xp.concat([centers[:, None], neighbors], axis=1)
                if from_table:
                    grams = self._grams_from_table(edges, neighbors)
                else:
                    grams = self._grams(centers, neighbors)
                traces = xp.einsum("ijj->i", grams)
                grams /= xp.where(traces > 0, traces, 1.0)[:, None, None]
                yield Batch(edges=edges, points=points, grams=grams)

    def _grams(self, centers: Array, neighbors: Array) -> Array:
        """Return the Gram matrix of the offsets from each of ``centers`` to its ``neighbors``.

        Both hold row numbers, in the shapes (n_patches,) and (n_patches, k).
        """
        backend = self.backend

        def grams_of(span: slice) -> Array:
            offsets = self._rows.offsets(self._centers.take(centers[span]), neighbors[span])
            return times_transpose(backend, offsets)

        entries_per_patch = neighbors.shape[1] * self._rows.row_entries
        parts = backend.map_rows(grams_of, len(centers), PARTS_PER_TILE * entries_per_patch)
        return backend.xp.concat(parts)

    def _grams_from_table(self, edges: Array, neighbors: Array) -> Array:
        """Return the matrices of `_grams` by the law of cosines, without reading the wide rows.

        For a centre c, ``(a - c).(b - c) = (|a - c|^2 + |b - c|^2 - |a - b|^2) / 2``. The first two
        are the lengths of ``edges``, and the third is in the table of all distances among the rows.
        """
        rows = self._rows
        table = rows.prepared("squared distances", lambda: Euclidean(rows, rows).dense() ** 2)
        to_center = (self.graph.data[edges] / self._unit) ** 2
        among_neighbors = table[neighbors[:, :, None], neighbors[:, None, :]]
        return (to_center[:, :, None] + to_center[:, None, :] - among_neighbors) / 2
