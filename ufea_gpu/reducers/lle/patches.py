"""The local problems of LLE, solved in batches on the backend.

A patch is a row and its neighbours. Each problem needs only the Gram matrix of the neighbours'
offsets from the row, scaled here to a trace of 1.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...backends import Array, Backend, Csr, ops_for, spans, to_host
from ...data import DenseRows, Rows, safe_unit
from ...progress import stage

VARIANCE_RTOL = 1e-13  # a direction with a smaller share of a patch's variance is rounding


class Batch(NamedTuple):
    """Patches with equally many neighbours."""

    edges: Array  # the places of each one's edges in the graph
    points: Array  # its centre, and then its neighbours
    grams: Array


class Patches:
    """The patches of a graph that links centres to rows."""

    def __init__(self, graph: Csr, centers: Rows, rows: Rows) -> None:
        unit = safe_unit(rows.magnitude)
        self.graph = graph
        self.backend = rows.backend
        self._unit = unit
        self._rows = rows.divided(unit)
        self._centers = self._rows if centers is rows else centers.divided(unit)

    def __iter__(self) -> Iterator[Batch]:
        backend = self.backend
        xp = backend.xp
        degrees = self.graph.degrees
        ranked = xp.sort(degrees, stable=False)
        for degree in to_host(ranked[backend.run_starts(ranked)]).tolist():
            alike = backend.flatnonzero(degrees == degree)
            for span in spans(len(alike), backend.budget.patches_at_once(degree)):
                edges = self.graph.indptr[alike[span], None] + backend.arange(0, degree)
                neighbors = backend.asarray(self.graph.indices[edges], "int64")
                points = xp.concat([alike[span, None], neighbors], axis=1)
                stack = self._grams(alike[span], neighbors)
                traces = xp.einsum("ijj->i", stack)
                stack /= xp.where(traces > 0, traces, 1.0)[:, None, None]
                yield Batch(edges, points, stack)

    def _grams(self, centers: Array, neighbors: Array) -> Array:
        backend = self.backend
        xp = self.backend.xp
        size = neighbors.shape[1]

        def grams(span: slice) -> Array:
            offsets = self._rows.offsets(self._centers.take(centers[span]), neighbors[span])
            return _outer(backend, offsets)

        entries = 8 * size * self._rows.row_entries
        return xp.concat(backend.map_rows(grams, len(centers), entries))

    @stage("local problems")
    def reconstruction_weights(self, reg: float) -> Csr:
        """Find the weights, summing to 1, with which each centre's neighbours best rebuild it."""
        backend = self.backend
        ridge = max(reg, VARIANCE_RTOL)
        if type(self._rows) is type(self._centers) is DenseRows:
            tables = self._centers.values, self._rows.values
            weights = ops_for(backend).reconstruction_weights(self.graph, *tables, ridge)
            if weights is not None:
                return self.graph.with_data(weights)
        weights = backend.empty(self.graph.nnz)
        for batch in self:
            weights[batch.edges] = _weights(self.backend, batch.grams, reg)
        return self.graph.with_data(weights)

    @stage("local problems")
    def alignment_matrix(self, method: str, dimension: int, reg: float) -> Csr:
        """Add up each patch's penalty on functions of its points, the centre first."""
        penalty: Callable[[Backend, Array, int], Array]
        if method == "modified":
            penalty = partial(_modified_penalty, reg=reg, usual=self._usual_flatness(dimension))
        else:
            # On a curve, one quadratic direction a patch leaves most functions unpenalised.
            is_hessian = method == "hessian" and dimension > 1
            penalty = _hessian_penalty if is_hessian else _tangent_penalty
        xp = self.backend.xp
        parts = []
        for batch in self:
            blocks = penalty(self.backend, batch.grams, dimension)
            points = self.backend.asarray(batch.points, "int32")
            cells = points[:, :, None], points[:, None, :], blocks
            parts.append([xp.broadcast_to(part, blocks.shape).ravel() for part in cells])
        entries = tuple(map(xp.concat, zip(*parts, strict=True)))
        return Csr.merged(self.backend, entries, self.graph.shape)

    def roughness(self, functions: Array, dimension: int) -> np.ndarray:
        """Measure LTSA's penalty on each column, without assembling its matrix."""
        backend = self.backend
        totals = self.backend.full(functions.shape[1], 0.0)
        for batch in self:
            residual = _tangent_penalty(backend, batch.grams, dimension) @ functions[batch.points]
            residual = backend.xp.reshape(residual, (-1, len(totals)))
            totals += backend.dots(residual, residual, 0)
        return to_host(totals)

    def _usual_flatness(self, dimension: int) -> float:
        """The median ratio of a patch's variance off its tangent space to that in it."""
        backend = self.backend
        spectra = (_spectra(backend, batch.grams)[0] for batch in self)
        ratios = [_tail_ratios(backend, values)[:, -dimension] for values in spectra]
        return backend.median(backend.xp.concat(ratios))


def _weights(backend: Backend, grams: Array, reg: float) -> Array:
    xp = backend.xp
    count, size, _ = grams.shape
    ridge = max(reg, VARIANCE_RTOL) * backend.eye(size)
    weights = xp.linalg.solve(grams + ridge, backend.full((count, size, 1), 1.0))[:, :, 0]
    return weights / xp.sum(weights, axis=1, keepdims=True)


def _spectra(backend: Backend, grams: Array) -> tuple[Array, Array]:
    """Decompose each matrix, smallest first, with rounding-level eigenvalues set to zero."""
    values, vectors = backend.xp.linalg.eigh(grams)
    return backend.xp.where(values > VARIANCE_RTOL, values, 0.0), vectors


def _tail_ratios(backend: Backend, values: Array) -> Array:
    """Column s - 1 is the sum of the s smallest eigenvalues over the sum of the rest."""
    tails = backend.xp.cumulative_sum(values, axis=1)
    return tails[:, :-1] / (tails[:, -1:] - tails[:, :-1])


def _offsets(backend: Backend, size: int) -> Array:
    """The map from values at a patch's points to the neighbours' offsets from the centre."""
    return backend.xp.concat([backend.full((size, 1), -1.0), backend.eye(size)], axis=1)


def _outer(backend: Backend, columns: Array) -> Array:
    return columns @ backend.xp.matrix_transpose(columns)


def _modified_penalty(
    backend: Backend, grams: Array, dimension: int, reg: float, usual: float
) -> Array:
    """Zhang and Wang's several weight vectors a patch, as ``W @ W.T`` in closed form."""
    xp = backend.xp
    size = grams.shape[1]
    values, vectors = _spectra(backend, grams)
    ratios = _tail_ratios(backend, values)[:, : size - dimension]
    is_small = (ratios < usual * (1 - 1e-9)) | (ratios == 0)
    is_small[:, 0] = True
    is_small = backend.asarray(is_small, "float64")
    count = xp.sum(is_small, axis=1)[:, None, None]
    projector = _outer(backend, vectors[:, :, : size - dimension] * is_small[:, None, :])

    toward_ones = xp.sum(projector, axis=2, keepdims=True)
    alpha = xp.sqrt(xp.sum(toward_ones**2, axis=1, keepdims=True) / count)
    shared = (1 - alpha) * _weights(backend, grams, reg)[:, :, None]
    mixed = shared * xp.matrix_transpose(toward_ones / xp.where(alpha > 1e-8, alpha, np.inf))
    products = projector + mixed + xp.matrix_transpose(mixed) + count * _outer(backend, shared)
    offsets = _offsets(backend, size)
    return offsets.T @ products @ offsets


def _tangent_coordinates(backend: Backend, grams: Array, dimension: int) -> Array:
    """Give each patch's points orthonormal principal coordinates; zero in flat directions."""
    size = grams.shape[1]
    centered = (backend.eye(size + 1) - 1 / (size + 1))[:, 1:]
    values, vectors = _spectra(backend, centered @ grams @ centered.T)
    return vectors[:, :, -dimension:] * (values[:, None, -dimension:] > 0)


def _beyond_affine(backend: Backend, tangent: Array) -> Array:
    size = tangent.shape[1]
    centering = backend.eye(size) - 1 / size
    return centering - _outer(backend, centering @ tangent)


def _tangent_penalty(backend: Backend, grams: Array, dimension: int) -> Array:
    """LTSA: everything that is not affine in the tangent coordinates."""
    return _beyond_affine(backend, _tangent_coordinates(backend, grams, dimension))


def _hessian_penalty(backend: Backend, grams: Array, dimension: int) -> Array:
    """Donoho and Grimes: only the d (d + 1) / 2 quadratic directions."""
    xp = backend.xp
    tangent = _tangent_coordinates(backend, grams, dimension)
    products = [tangent[:, :, axis:] * tangent[:, :, axis, None] for axis in range(dimension)]
    beyond = _beyond_affine(backend, tangent)
    quadratic = beyond @ xp.concat(products, axis=2)
    values, vectors = _spectra(backend, xp.matrix_transpose(quadratic) @ quadratic)
    basis = quadratic @ vectors / xp.sqrt(xp.where(values > 0, values, np.inf))[:, None, :]
    return _outer(backend, beyond @ basis)
