"""Kernel principal component analysis."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.exceptions import NotFittedError

from ..backends import Array, backend_of, to_host
from ..data import ALL, DenseRows, Record, Rows, evenly_spaced, safe_unit
from ..data.blocks import Blocks
from ..data.centered import CenteredRows, Centering
from ..data.distinct import sort_keys
from ..data.parameters import check_count_or_share, check_flag, check_number, check_option
from ..messages import named
from ..plan import Problem, Task
from ..plan.decisions import choose_dtype
from ..primitives.operators import DoubleCentered
from ..primitives.pairwise import (
    KERNELS,
    Kernel,
    KernelMatrix,
    Pairwise,
    ReferenceRows,
    Table,
    check_symmetric,
)
from ..primitives.pairwise.kernels import scaled_gamma
from ..progress import stage
from .approximations.landmarks import Landmarks, Wanted, check_n_landmarks
from .base import InvertibleReducer
from .dask_arrays import summary
from .kernel_embedding import KernelEmbedding, LinearEmbedding, ScalingFit
from .landmark_reducer import LandmarkReducer
from .parameters import with_init
from .state import Fit, Fitted

IDENTITY_PROBES = 9
COPY_LIKENESS = 0.99
LEAST_LIKENESS = 0.25  # to all other rows together, beside a row's 1 to itself


@with_init
class KernelPCA(InvertibleReducer, LandmarkReducer):
    """PCA in the feature space of a kernel.

    With K the kernel matrix and H the centring matrix, the axes are the top eigenvectors of
    ``H K H``, each times the root of its eigenvalue (Schölkopf, Smola and Müller, 1998). The
    linear and the cosine kernel are solved as PCA, with no n x n matrix.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the centred kernel's trace between 0 and 1. None keeps every axis
        with a positive eigenvalue, which takes a full decomposition.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"}
    gamma : float, "scale" or None
        None is one over the number of columns, which suits standardised ones; it is refused if it
        makes the rbf kernel the identity. "scale" divides that by the variance of all values.
    degree, coef0 : float
    fit_inverse_transform : bool
        Learn ``inverse_transform``, by kernel ridge regression of the centred rows on their
        coordinates.
    alpha : float
        The ridge of that regression.
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and on a GPU whenever that fits. Beyond, it takes
        landmarks if they prove accurate; see docs/scaling.md. None is always exact.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
    explained_variance_ratio_ : ndarray of shape (n_components_,)
        Each eigenvalue's share of the centred kernel's trace. A kernel with negative eigenvalues,
        such as the sigmoid, has no such attribute.
    eigenvectors_ : ndarray of shape (n_samples_, n_components_)
    X_fit_ : ndarray or sparse matrix
        A copy of the training rows, or of the landmarks; None for a precomputed kernel, and in
        a saved model that was solved as PCA.
    gamma_ : float
    dual_coef_, X_transformed_fit_ : ndarray
        If ``fit_inverse_transform``.
    n_landmarks_, landmark_indices_ : int, ndarray
        None if the result is exact.
    approximation_error_ : float or None
        The estimated Procrustes disparity from the exact result; None if that was computed.
    landmark_residual_ : float or None
        How far the eigenpairs are from exact, as a share of their size; measured on a sample.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> KernelPCA(2, kernel="rbf").fit(load_iris().data).eigenvalues_.round(1)
    array([48.1, 19.1])
    """

    n_components: int | float | None = None
    kernel: str = "linear"
    gamma: float | str | None = None
    degree: float = 3
    coef0: float = 1
    fit_inverse_transform: bool = False
    alpha: float = 1.0
    n_landmarks: int | str | None = "auto"

    eigenvalues_ = Fitted[np.ndarray]("scaling.eigenvalues")
    explained_variance_ratio_ = Fitted[np.ndarray]("variance_shares")
    eigenvectors_ = Fitted[np.ndarray]("eigenvectors", like_input=True)
    X_fit_ = Fitted[np.ndarray | sparse.csr_array | None]("reference.rows")
    gamma_ = Fitted[float]("kernel.gamma")
    dual_coef_ = Fitted[np.ndarray]("inverse.coefficients")
    X_transformed_fit_ = Fitted[np.ndarray]("inverse.points")
    landmark_residual_ = Fitted[float | None]("scaling.residual")

    @property
    def _is_pairwise(self) -> bool:
        return self.kernel == "precomputed"

    @property
    def _task(self) -> Task:
        is_linear = self.kernel in ("linear", "cosine") and not self.fit_inverse_transform
        return Task.LINEAR if is_linear else Task.KERNEL

    def _fit(self, rows: Rows) -> tuple[KernelPcaFit, Array]:
        kernel, wanted = self._checked_parameters(rows)
        landmarks = self._landmarks_unless_pca(rows, wanted)

        scaling: KernelEmbedding | LinearEmbedding
        if landmarks is None:
            scaling = LinearEmbedding.fit(_features(kernel, rows), wanted)
        else:
            matrix = self._matrix(kernel, rows)
            unit = safe_unit(matrix.typical_size() ** 0.5)
            gram = DoubleCentered(matrix / unit / unit)
            scaling = KernelEmbedding.from_top_eigenpairs(gram, wanted, unit, landmarks)

        reference = ReferenceRows.of(rows, scaling.landmarks, self._is_pairwise)
        inverse = None
        if self.fit_inverse_transform and reference.rows:
            points = scaling.coordinates[ALL if scaling.landmarks is None else scaling.landmarks]
            inverse = InverseMap.fit(kernel, points, reference.rows, self.alpha)
        fit = KernelPcaFit(
            scaling=scaling,
            kernel=kernel,
            reference=reference,
            inverse=inverse,
            error=scaling.error,
        )
        return fit, scaling.coordinates

    def _fit_linear(self, blocks: Blocks) -> Fit:
        kernel, wanted = self._checked_parameters(blocks)
        features = blocks.through(partial(_features, kernel))
        scaling = LinearEmbedding.fit_blocks(features, summary(features), wanted)
        no_rows = ReferenceRows(rows=None, columns=None)
        return KernelPcaFit(scaling=scaling, kernel=kernel, reference=no_rows, inverse=None)

    def _matrix(self, kernel: Kernel, rows: Rows) -> Pairwise:
        if self._is_pairwise:
            return Table(rows, symmetric=True)
        matrix = KernelMatrix(rows, rows, kernel.for_centering)
        if self.kernel == "rbf" and self.gamma is None:
            _refuse_identity(matrix, rows)
        return matrix

    def _checked_parameters(self, rows: Any) -> tuple[Kernel, int | float | None]:
        check_option("kernel", self.kernel, (*KERNELS, "precomputed"))
        check_flag("fit_inverse_transform", self.fit_inverse_transform)
        check_number("alpha", self.alpha, 0)
        kernel = Kernel.checked(self.kernel, self.gamma, self.degree, self.coef0, rows)
        if self._is_pairwise:
            if self.fit_inverse_transform:
                raise ValueError("fit_inverse_transform needs the rows, not a precomputed kernel.")
            check_symmetric(rows, "kernel values")
        why = f"the table has {len(rows)} rows"
        return kernel, check_count_or_share("n_components", self.n_components, len(rows), why)

    def _landmarks_unless_pca(self, rows: Rows, wanted: Wanted) -> Landmarks | None:
        """Settle the landmarks of the kernel matrix; None if PCA can take that matrix's place."""
        if self.kernel == "linear":
            check_n_landmarks(self.n_landmarks, wanted)
            return None
        landmarks = self._planned_landmarks(Task.KERNEL, rows, wanted)
        if self.kernel != "cosine":
            return landmarks
        if not landmarks.counts:
            # All the components of wide rows would take more memory than the rows themselves.
            has_large_axes = not isinstance(wanted, int) and len(rows) < rows.shape[1]
            return landmarks if has_large_axes else None
        if landmarks.is_auto and not self.fit_inverse_transform:
            landmarks.given_up("The cosine kernel is solved exactly, as PCA.")
            return None
        return landmarks


class InverseMap(Record, kind="inverse-map"):
    """Kernel ridge regression of the centred rows on their coordinates (Bakir and others, 2004)."""

    points: Array
    coefficients: Array
    mean: Array

    @classmethod
    def fit(cls, kernel: Kernel, points: Array, rows: Rows, alpha: float) -> InverseMap:
        backend = rows.backend
        size = len(rows)
        centering = Centering.of(rows)
        remedy = "Fit on fewer rows, or pass fit_inverse_transform=False."
        n_bytes = 24 * size * (size + rows.shape[1])
        backend.require_memory(n_bytes, f"The inverse map of {size:,} rows", remedy)
        with stage("inverse map"):
            coordinates = DenseRows(backend, points)
            matrix = KernelMatrix(coordinates, coordinates, kernel)
            diagonal = backend.arange(0, size)
            system = matrix.check_finite(matrix.dense())
            system[diagonal, diagonal] += max(alpha, 1e-12 * float(system.max()))
            targets = CenteredRows(rows, centering).block()
            solution = backend.run_long(size**3, backend.xp.linalg.solve, system, targets)
        return cls(points, solution * centering.scale, centering.mean)


class KernelPcaFit(ScalingFit, kind="kernel-pca-fit"):
    kernel: Kernel
    reference: ReferenceRows
    inverse: InverseMap | None

    @property
    def variance_shares(self) -> Array:
        if self.kernel.is_indefinite:
            raise AttributeError("An indefinite kernel has no variance to share out.")
        return self.scaling.variance_shares

    @property
    def eigenvectors(self) -> Array:
        values = self.scaling.eigenvalues
        return self.embedding / backend_of(values).xp.where(values > 0, values, math.inf) ** 0.5

    def transform(self, rows: Rows) -> Array:
        if isinstance(self.scaling, LinearEmbedding):
            return self.scaling.project(_features(self.kernel, rows))
        if self.reference.rows is None:
            matrix = self.reference.table(rows)
        else:
            matrix = KernelMatrix(rows, self.reference.rows, self.kernel.for_centering)
        return self.scaling.extend(matrix / self.scaling.unit / self.scaling.unit, rows.dtype)

    def inverse_transform(self, coordinates: Rows) -> Array:
        if self.inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        points = DenseRows(coordinates.backend, self.inverse.points)
        matrix = KernelMatrix(coordinates, points, self.kernel)
        return matrix @ self.inverse.coefficients + self.inverse.mean

    def for_file(self) -> KernelPcaFit:
        is_linear = isinstance(self.scaling, LinearEmbedding)
        return replace(self, reference=ReferenceRows(None, None)) if is_linear else self


def _refuse_identity(less_one: Pairwise, rows: Rows) -> None:
    """Refuse an rbf kernel under which a typical row is like no other but its copies."""
    backend = rows.backend
    n_rows = len(rows)
    probes = backend.xp.argsort(sort_keys(rows))[evenly_spaced(backend, n_rows, IDENTITY_PROBES)]
    dtype = choose_dtype(Problem(Task.KERNEL, *rows.shape, dtype=rows.dtype), backend.budget).value
    likeness, n_others = np.zeros((2, len(probes)))
    for span in less_one.chunks(IDENTITY_PROBES):
        entries = less_one.take(probes, span).dense(computed_in=dtype) + 1
        is_other = backend.asarray(entries < COPY_LIKENESS, "float64")
        likeness += to_host(backend.dots(entries, is_other, 1))
        n_others += to_host(is_other.sum(axis=1))
    # Of few rows, or of rows that are nearly all alike, little can be asked.
    shortfall = likeness - np.minimum(0.01 * n_others, LEAST_LIKENESS)
    if np.median(shortfall) < 0 and 2 * np.median(n_others) >= n_rows:
        raise ValueError(
            f"The default gamma={1 / rows.shape[1]:.3g} is too large for these values: the rbf "
            "kernel between different rows is nearly zero, so the axes would be arbitrary. Pass "
            + named("gamma", "scale")
            + f", which is gamma={scaled_gamma(rows):.3g}, or standardise the columns."
        )


def _features(kernel: Kernel, rows: Rows) -> Rows:
    """Give the rows whose inner products a linear or cosine kernel is."""
    return rows.directions()[0] if kernel.name == "cosine" else rows
