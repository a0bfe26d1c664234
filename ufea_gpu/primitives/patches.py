"""The local problems of LLE, solved in batches on the backend.

A patch is a row and its neighbours. Each problem needs only the Gram matrix of the neighbours'
offsets from the row, scaled here to a trace of 1.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ..backends import Array, Backend, spans
from .rows import Rows, safe_unit

MOST_PATCHES = 16_384  # cuSOLVER's batched routines fail on larger batches
FLAT = 1e-13  # a direction with less than this share of a patch's variance is rounding


class Batch(NamedTuple):
    """Patches with equally many neighbours."""

    centers: np.ndarray
    neighbors: np.ndarray
    grams: Array


class Patches:
    """The patches of a graph that links centres to rows."""

    def __init__(self, graph: sparse.csr_array, centers: Rows, rows: Rows) -> None:
        unit = safe_unit(rows.magnitude)
        self.graph, self.backend = graph, rows.backend
        self._rows = rows.divided(unit)
        self._centers = self._rows if centers is rows else centers.divided(unit)

    def __iter__(self) -> Iterator[Batch]:
        xp, degrees = self.backend.xp, np.diff(self.graph.indptr)
        for degree in np.unique(degrees).tolist():
            alike = np.flatnonzero(degrees == degree)
            step = min(MOST_PATCHES, max(1, self.backend.tile_entries() // (4 * degree**2)))
            for span in spans(len(alike), step):
                centers = alike[span]
                neighbors = self.graph.indices[self.graph.indptr[centers, None] + np.arange(degree)]
                grams = self._rows.patch_grams(self._centers, centers, neighbors)
                traces = xp.einsum("ijj->i", grams)
                grams /= xp.where(traces > 0, traces, 1.0)[:, None, None]
                yield Batch(centers, neighbors, grams)

    def reconstruction_weights(self, reg: float) -> sparse.csr_array:
        """Find the weights, summing to 1, with which each centre's neighbours best rebuild it."""
        weights, indptr = np.empty(self.graph.nnz), self.graph.indptr
        for batch in self:
            places = indptr[batch.centers, None] + np.arange(batch.neighbors.shape[1])
            weights[places] = self.backend.to_host(_weights(self.backend, batch.grams, reg))
        return sparse.csr_array((weights, self.graph.indices, indptr), self.graph.shape)

    def alignment_matrix(self, method: str, dimension: int, reg: float) -> sparse.csr_array:
        """Add up each patch's penalty on functions of its points, the centre first."""
        penalty: Callable[[Backend, Array, int], Array]
        if method == "modified":
            penalty = partial(_modified_penalty, reg=reg, usual=self._usual_flatness(dimension))
        else:
            # On a curve, one quadratic direction a patch leaves most functions unpenalised.
            penalty = (
                _hessian_penalty if method == "hessian" and dimension > 1 else _tangent_penalty
            )
        parts = []
        for batch in self:
            points = np.c_[batch.centers, batch.neighbors].astype(np.int32)
            size = points.shape[1]
            blocks = self.backend.to_host(penalty(self.backend, batch.grams, dimension))
            parts.append(
                (blocks.ravel(), points.repeat(size, axis=1).ravel(), np.tile(points, size).ravel())
            )
        values, down, across = map(np.concatenate, zip(*parts, strict=True))
        return sparse.coo_array((values, (down, across)), self.graph.shape).tocsr()

    def roughness(self, functions: Array, dimension: int) -> np.ndarray:
        """Measure LTSA's penalty on each column, without assembling its matrix."""
        backend, totals = self.backend, self.backend.full(functions.shape[1], 0.0)
        for batch in self:
            values = functions[backend.asarray(np.c_[batch.centers, batch.neighbors], "int64")]
            misfit = _tangent_penalty(backend, batch.grams, dimension) @ values
            totals += backend.xp.einsum("ijk,ijk->k", misfit, misfit)
        return backend.to_host(totals)

    def _usual_flatness(self, dimension: int) -> float:
        """The median ratio of a patch's variance off its tangent space to that in it."""
        backend = self.backend
        ratios = [
            _tail_ratios(backend, _spectra(backend, batch.grams)[0])[:, -dimension]
            for batch in self
        ]
        return float(np.median(backend.to_host(backend.xp.concat(ratios))))


def _weights(backend: Backend, grams: Array, reg: float) -> Array:
    xp, (count, size, _) = backend.xp, grams.shape
    ridge = max(reg, FLAT) * backend.eye(size)
    weights = xp.linalg.solve(grams + ridge, backend.full((count, size, 1), 1.0))[:, :, 0]
    return weights / xp.sum(weights, axis=1, keepdims=True)


def _spectra(backend: Backend, grams: Array) -> tuple[Array, Array]:
    """Decompose each matrix, smallest first, with rounding-level eigenvalues set to zero."""
    values, vectors = backend.xp.linalg.eigh(grams)
    return backend.xp.where(values > FLAT, values, 0.0), vectors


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
    xp, size = backend.xp, grams.shape[1]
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
    xp, tangent = backend.xp, _tangent_coordinates(backend, grams, dimension)
    products = [tangent[:, :, axis:] * tangent[:, :, axis, None] for axis in range(dimension)]
    beyond = _beyond_affine(backend, tangent)
    quadratic = beyond @ xp.concat(products, axis=2)
    values, vectors = _spectra(backend, xp.matrix_transpose(quadratic) @ quadratic)
    basis = quadratic @ vectors / xp.sqrt(xp.where(values > 0, values, np.inf))[:, None, :]
    return _outer(backend, beyond @ basis)
