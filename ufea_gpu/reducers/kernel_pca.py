"""Kernel principal component analysis."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from ..backends import Array, spans
from ..primitives.centered_rows import CenteredRows, Centering
from ..primitives.distances import check_symmetric
from ..primitives.distances.base import panel_height
from ..primitives.embeddings import GramEmbedding, LinearEmbedding, row_priority
from ..primitives.inputs import rows_on
from ..primitives.kernel_matrices import KERNELS, Kernel, Tiles
from ..primitives.landmark_check import embed_until_accurate
from ..primitives.landmarks import OF_ALL_PAIRS, choose_landmarks, embed_by_landmarks, in_chunks
from ..primitives.operators import TriangularOperator, stored_if_it_fits
from ..primitives.parameters import check_count_or_share, check_flag, check_number, check_option
from ..primitives.rows import ALL, DenseRows, Rows, safe_unit
from .base import InvertibleReducer, Reducer


class KernelPCA(InvertibleReducer):
    """PCA in the feature space of a kernel.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the centred kernel's trace between 0 and 1. None keeps every axis
        with a positive eigenvalue, which takes a full decomposition.
    kernel : {"linear", "poly", "rbf", "sigmoid", "cosine", "precomputed"}
    gamma, degree, coef0 : float
        As in scikit-learn; ``gamma`` defaults to one over the number of columns.
    fit_inverse_transform : bool
        Learn ``inverse_transform``, by kernel ridge regression of the centred rows on their
        coordinates.
    alpha : float
        The ridge of that regression.
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    eigenvalues_ : ndarray of shape (n_components_,)
    eigenvectors_ : ndarray of shape (n_samples_, n_components_)
    X_fit_ : ndarray or sparse matrix
        A copy of the training rows, or of the landmarks; None for a precomputed kernel.
    gamma_ : float
    dual_coef_, X_transformed_fit_ : ndarray
        If ``fit_inverse_transform``.
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None
    landmark_residual_ : float or None
        How far the eigenpairs are from exact, as a share of their size; measured on a sample.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> KernelPCA(2, kernel="rbf").fit(load_iris().data).eigenvalues_.round(1)
    array([48.1, 19.1])
    """

    _flops = Reducer._flops

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        kernel: str = "linear",
        gamma: float | None = None,
        degree: float = 3,
        coef0: float = 1,
        fit_inverse_transform: bool = False,
        alpha: float = 1.0,
        n_landmarks: int | str | None = "auto",
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.fit_inverse_transform = fit_inverse_transform
        self.alpha = alpha
        self.n_landmarks = n_landmarks

    @property
    def _is_pairwise(self) -> bool:
        return self.kernel == "precomputed"

    def _fit(self, rows: Rows) -> np.ndarray:
        wanted = self._check_parameters(rows)
        self._scaling: GramEmbedding | LinearEmbedding
        if self._is_solved_as_pca(OF_ALL_PAIRS.count(self.n_landmarks, len(rows), wanted)):
            self._keep_training_rows(rows, None)
            with self._stage("principal axes"):
                self._scaling, coordinates = LinearEmbedding.fit(self._features(rows), wanted)
            self.landmark_residual_ = None
        else:
            embed, entries = partial(self._embed_kernel, rows, wanted), partial(self._entries, rows)
            self._scaling, coordinates, self.landmark_residual_ = embed_until_accurate(
                embed, entries, rows, self.n_landmarks, wanted
            )
        self.n_components_, self.gamma_ = coordinates.shape[1], self._kernel.gamma
        self.eigenvalues_ = self._scaling.eigenvalues
        roots = np.sqrt(np.where(self.eigenvalues_ > 0, self.eigenvalues_, np.inf))
        self.eigenvectors_ = (coordinates / roots).astype(rows.dtype, copy=False)
        if self.fit_inverse_transform:
            training = ALL if self.landmark_indices_ is None else self.landmark_indices_
            with self._stage("inverse map"):
                self._fit_inverse(rows.take(training), coordinates[training] + 0.0)
        return coordinates

    def _check_parameters(self, rows: Rows) -> int | float | None:
        check_option("kernel", self.kernel, (*KERNELS, "precomputed"))
        check_flag("fit_inverse_transform", self.fit_inverse_transform)
        check_number("alpha", self.alpha, 0)
        self._kernel = Kernel.checked(
            self.kernel, self.gamma, self.degree, self.coef0, rows.shape[1]
        )
        if self._is_pairwise:
            if self.fit_inverse_transform:
                raise ValueError("fit_inverse_transform needs the rows, not a precomputed kernel.")
            check_symmetric(rows, "kernel values")
        why = f"X has {len(rows)} rows"
        return check_count_or_share("n_components", self.n_components, len(rows), why)

    def _is_solved_as_pca(self, n_landmarks: int | None) -> bool:
        """PCA is exact at any size, so the cosine kernel takes it in place of unasked landmarks."""
        is_unasked = self.n_landmarks == "auto" and not self.fit_inverse_transform
        is_large_cosine = self.kernel == "cosine" and n_landmarks is not None
        return self.kernel == "linear" or (is_large_cosine and is_unasked)

    def _features(self, rows: Rows) -> Rows:
        """Give the rows whose inner products a linear or cosine kernel is."""
        return rows.normalized()[0] if self._kernel.name == "cosine" else rows

    def _keep_training_rows(self, rows: Rows, n_landmarks: int | None) -> None:
        landmarks = choose_landmarks(rows, n_landmarks, self._is_pairwise) if n_landmarks else None
        self._keep_landmarks(landmarks)
        training = np.arange(len(rows)) if landmarks is None else landmarks
        if self.fit_inverse_transform:
            rows.backend.require_memory(
                24 * len(training) * (len(training) + rows.shape[1]),
                f"The inverse map of {len(training):,} rows",
                "Fit on fewer rows, or pass fit_inverse_transform=False.",
            )
        self.X_fit_ = None if self._is_pairwise else rows.host(training)

    def _embed_kernel(
        self, rows: Rows, wanted: int | float | None, n_landmarks: int | None
    ) -> tuple[GramEmbedding, np.ndarray]:
        self._keep_training_rows(rows, n_landmarks)
        training, landmarks = rows, self.landmark_indices_
        if landmarks is not None:
            training = self._own_columns(rows.take(landmarks), landmarks)
        with self._stage("kernel matrix"):
            unit = safe_unit(self._kernel.largest(training) ** 0.5)
            tiles = self._kernel.tiles_to_center(training, training, unit)
            gram = stored_if_it_fits(rows.backend, len(training), tiles, training.shape[1])
        with self._stage("eigenpairs"):
            precision = rows.dtype if self._is_pairwise else "float64"
            settings = wanted, unit, row_priority(rows), precision
            if landmarks is None:
                return GramEmbedding.fit(gram, *settings)
            return embed_by_landmarks(gram, in_chunks(self._extend, rows), *settings)

    def _entries(self, rows: Rows, some: Rows, listed: np.ndarray, unit: float) -> Tiles:
        return self._kernel.tiles_to_center(
            self._own_columns(some, listed), rows.take(listed), unit
        )

    def _own_columns(self, rows: Rows, listed: np.ndarray | None) -> Rows:
        """Narrow a precomputed kernel to the listed rows' columns."""
        if not self._is_pairwise or listed is None:
            return rows
        backend, columns = rows.backend, rows.backend.asarray(listed)
        tiles = [rows.dense(span)[:, columns] for span in backend.row_spans(*rows.shape)]
        return DenseRows(backend, backend.xp.concat(tiles))

    def _transform(self, rows: Rows) -> Array:
        if isinstance(self._scaling, LinearEmbedding):
            return self._scaling.project(self._features(rows))
        return self._extend(self._scaling, rows)

    def _extend(self, scaling: GramEmbedding, rows: Rows) -> Array:
        rows = self._own_columns(rows, self.landmark_indices_)
        training = rows if self._is_pairwise else rows_on(rows.backend, self.X_fit_)
        tiles = self._kernel.tiles_to_center(rows, training, scaling.unit)
        return scaling.extend(rows.backend, tiles, *rows.shape)

    def _fit_inverse(self, rows: Rows, coordinates: np.ndarray) -> None:
        backend, points = rows.backend, rows_on(rows.backend, coordinates)
        system = TriangularOperator(backend, len(rows), self._kernel.tiles(points, points)).dense()
        diagonal = backend.arange(0, len(rows))
        system[diagonal, diagonal] += max(self.alpha, 1e-12 * float(backend.xp.max(system)))
        centering = Centering.of(rows)
        solution = backend.xp.linalg.solve(system, CenteredRows(rows, centering).block())
        self.dual_coef_ = backend.to_host(solution) * centering.scale
        self.X_transformed_fit_, self._mean = coordinates, centering.mean

    def _inverse_transform(self, coordinates: Rows) -> Array:
        if not hasattr(self, "dual_coef_"):
            raise NotFittedError(
                "inverse_transform is not available: fit with fit_inverse_transform=True."
            )
        backend, size = coordinates.backend, len(self.dual_coef_)
        tiles = self._kernel.tiles(coordinates, rows_on(backend, self.X_transformed_fit_))
        coefficients = backend.asarray(self.dual_coef_)
        panels = spans(len(coordinates), panel_height(backend, size))
        rebuilt = backend.xp.concat([tiles(span, slice(0, size)) @ coefficients for span in panels])
        return rebuilt + backend.asarray(self._mean)
