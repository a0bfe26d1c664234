"""Kernel principal component analysis (Schölkopf, Smola and Müller, 1998).

With K the kernel matrix and ``H = I - 1 1^T / n``, the coordinates are ``V sqrt(L)``, where (L, V)
are the top eigenpairs of ``H K H``. The linear kernel makes that PCA of the rows, and the cosine
kernel PCA of the rows at unit length.
"""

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

# The test for an rbf kernel matrix that is nearly the identity; see `_refuse_identity`.
IDENTITY_PROBES = 9  # rows of the matrix that are computed
DUPLICATE_SIMILARITY = 0.99  # two rows with at least this kernel value count as duplicates
LEAST_TOTAL_SIMILARITY = 0.25  # of a row to all others; its similarity to itself is 1
LEAST_MEAN_SIMILARITY = 0.01  # which suffices instead if the other rows are few

LEAST_RIDGE_RTOL = 1e-12  # of the largest kernel value, so that alpha=0 leaves a regular system


@with_init
class KernelPCA(InvertibleReducer, LandmarkReducer):
    """PCA in the feature space of a kernel.

    With K the kernel matrix and H the centring matrix, the axes are the top eigenvectors of
    ``H K H``, each times the square root of its eigenvalue (Schölkopf, Smola and Müller, 1998).
    The linear and the cosine kernel are solved as PCA, with no n x n matrix.

    Parameters
    ----------
    n_components : int, float or None
        The number of axes, or the share of the trace of ``H K H`` that they must explain, between
        0 and 1. None keeps every axis with a positive eigenvalue, which takes a full decomposition.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"}
    gamma : float, "scale" or None
        The coefficient of the rbf, poly and sigmoid kernels. None is ``1 / n_features``, which
        suits standardised columns; the fit is refused if it makes the rbf kernel matrix nearly the
        identity. "scale" is ``1 / (n_features * X.var())``.
    degree, coef0 : float
        The poly kernel is ``(gamma x.y + coef0)^degree``, the sigmoid ``tanh(gamma x.y + coef0)``.
    fit_inverse_transform : bool
        Learn ``inverse_transform``, by kernel ridge regression of the centred rows on their
        coordinates.
    alpha : float
        The ridge penalty of that regression.
    n_landmarks : "auto", int or None
        The number of landmarks for Nyström's approximation. "auto" is exact up to 20,000 rows, and
        on a GPU whenever the matrix fits. Beyond that, it uses landmarks if their estimated error
        is small; see docs/scaling.md. None is always exact.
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
        The coefficients and the inputs of the regression, with ``fit_inverse_transform``.
    n_landmarks_, landmark_indices_ : int, ndarray
        The number of landmarks, and which training rows they are. None if the result is exact.
    approximation_error_ : float or None
        The estimated Procrustes disparity from the exact result. None if the result is exact.
    landmark_residual_ : float or None
        The relative residual of the landmark fit's eigenpairs, measured on a sample of rows.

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
            matrix = self._kernel_matrix(kernel, rows)
            unit = safe_unit(matrix.typical_size() ** 0.5)  # kernel values are squared lengths
            gram = DoubleCentered(matrix / unit / unit)
            scaling = KernelEmbedding.from_top_eigenpairs(gram, wanted, unit, landmarks)

        reference = ReferenceRows.of(rows, scaling.landmarks, self._is_pairwise)
        inverse = None
        if self.fit_inverse_transform and reference.rows is not None:
            index = ALL if scaling.landmarks is None else scaling.landmarks
            points = scaling.coordinates[index]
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

    def _kernel_matrix(self, kernel: Kernel, rows: Rows) -> Pairwise:
        """Return the lazy matrix K, up to an added constant, which double centring removes."""
        if self._is_pairwise:
            return Table(rows, symmetric=True)
        matrix = KernelMatrix(rows, rows, kernel.for_centering)
        if self.kernel == "rbf" and self.gamma is None:
            _refuse_identity(matrix, rows)
        return matrix

    def _checked_parameters(self, rows: Any) -> tuple[Kernel, Wanted]:
        """Check the parameters against `Rows` or `Blocks`; return the kernel and n_components."""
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
        """Return None to solve the problem as PCA, or else the plan for the kernel matrix.

        That plan has no counts of landmarks if the matrix is to be solved exactly.
        """
        if self.kernel == "linear":
            check_n_landmarks(self.n_landmarks, wanted)
            return None
        landmarks = self._planned_landmarks(Task.KERNEL, rows, wanted)
        if self.kernel != "cosine" or self._cosine_needs_matrix(rows, wanted, landmarks):
            return landmarks
        if landmarks.counts:
            landmarks.fall_back_to_exact("The cosine kernel is solved exactly, as PCA.")
        return None

    def _cosine_needs_matrix(self, rows: Rows, wanted: Wanted, landmarks: Landmarks) -> bool:
        """Say if the cosine kernel goes through its matrix, although PCA of unit rows equals it."""
        if landmarks.counts:
            # The user gave a number of them, or the inverse map needs them to stay small.
            return not landmarks.is_auto or self.fit_inverse_transform

        # PCA keeps dense components. All those of wide rows may outweigh the rows themselves.
        is_wide = len(rows) < rows.shape[1]
        may_keep_many = not isinstance(wanted, int)
        return is_wide and may_keep_many


class InverseMap(Record, kind="inverse-map"):
    """Kernel ridge regression from coordinates back to rows (Bakir, Weston and Schölkopf, 2004).

    Coordinates y map to ``kernel(y, points) @ coefficients + mean``.
    """

    points: Array  # the coordinates of the training rows, or of the landmarks
    coefficients: Array
    mean: Array

    @classmethod
    def fit(cls, kernel: Kernel, points: Array, rows: Rows, alpha: float) -> InverseMap:
        """Solve ``(kernel(points, points) + alpha I) coefficients = rows - mean``."""
        backend = rows.backend
        n_rows, n_columns = rows.shape
        centering = Centering.of(rows)
        n_bytes = 3 * 8 * n_rows * (n_rows + n_columns)  # three float64 copies of each side
        remedy = "Fit on fewer rows, or pass fit_inverse_transform=False."
        backend.require_memory(n_bytes, f"The inverse map of {n_rows:,} rows", remedy)

        with stage("inverse map"):
            coordinates = DenseRows(backend, points)
            matrix = KernelMatrix(coordinates, coordinates, kernel)
            system = matrix.check_finite(matrix.dense())
            diagonal = backend.arange(0, n_rows)
            system[diagonal, diagonal] += max(alpha, LEAST_RIDGE_RTOL * float(system.max()))
            targets = CenteredRows(rows, centering).block()
            solution = backend.run_long(n_rows**3, backend.xp.linalg.solve, system, targets)
        return cls(points=points, coefficients=solution * centering.scale, mean=centering.mean)


class KernelPcaFit(ScalingFit, kind="kernel-pca-fit"):
    """The embedding, with the kernel and the training rows that new rows are compared with."""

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
        """The unit eigenvectors V of ``H K H``; a column is zero if its eigenvalue is."""
        eigenvalues = self.scaling.eigenvalues
        divisors = backend_of(eigenvalues).xp.where(eigenvalues > 0, eigenvalues, math.inf)
        return self.embedding / divisors**0.5

    def transform(self, rows: Rows) -> Array:
        if isinstance(self.scaling, LinearEmbedding):
            return self.scaling.project(_features(self.kernel, rows))
        if self.reference.rows is None:
            matrix = self.reference.table(rows)
        else:
            matrix = KernelMatrix(rows, self.reference.rows, self.kernel.for_centering)
        unit = self.scaling.unit
        return self.scaling.extend(matrix / unit / unit, rows.dtype)

    def inverse_transform(self, coordinates: Rows) -> Array:
        if self.inverse is None:
            raise NotFittedError("inverse_transform needs a fit with fit_inverse_transform=True.")
        points = DenseRows(coordinates.backend, self.inverse.points)
        matrix = KernelMatrix(coordinates, points, self.kernel)
        return matrix @ self.inverse.coefficients + self.inverse.mean

    def for_file(self) -> KernelPcaFit:
        if isinstance(self.scaling, LinearEmbedding):  # whose transform needs no training rows
            return replace(self, reference=ReferenceRows(rows=None, columns=None))
        return self


def _refuse_identity(kernel_minus_one: Pairwise, rows: Rows) -> None:
    """Raise a ValueError if the rbf kernel matrix of ``rows`` is nearly the identity.

    Its eigenvectors would be arbitrary. The test sums each of a few rows of the matrix, leaving out
    the row itself and its duplicates, and compares the median row with the limits.
    """
    backend = rows.backend
    n_rows = len(rows)
    probes = backend.xp.argsort(sort_keys(rows))[evenly_spaced(backend, n_rows, IDENTITY_PROBES)]
    dtype = choose_dtype(Problem(Task.KERNEL, *rows.shape, dtype=rows.dtype), backend.budget).value

    totals = np.zeros(len(probes))
    n_others = np.zeros(len(probes))
    for span in kernel_minus_one.chunks(IDENTITY_PROBES):
        similarities = kernel_minus_one.take(probes, span).dense(computed_in=dtype) + 1
        other_weights = backend.asarray(similarities < DUPLICATE_SIMILARITY, "float64")
        totals += to_host(backend.dots(similarities, other_weights, 1))
        n_others += to_host(other_weights.sum(axis=1))

    least_totals = np.minimum(LEAST_MEAN_SIMILARITY * n_others, LEAST_TOTAL_SIMILARITY)
    is_isolated = np.median(totals - least_totals) < 0
    has_few_duplicates = 2 * np.median(n_others) >= n_rows
    if is_isolated and has_few_duplicates:
        raise ValueError(
            f"The default gamma={1 / rows.shape[1]:.3g} is too large for these values: the rbf "
            "kernel between different rows is nearly zero, so the axes would be arbitrary. Pass "
            + named("gamma", "scale")
            + f", which is gamma={scaled_gamma(rows):.3g}, or standardise the columns."
        )


def _features(kernel: Kernel, rows: Rows) -> Rows:
    """Return the feature vectors of a linear or cosine kernel: ``rows``, or them at unit length."""
    return rows.directions()[0] if kernel.name == "cosine" else rows
