"""Classical multidimensional scaling, also called principal coordinates analysis."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..backends import Array
from ..primitives.distances import Metric
from ..primitives.eigen import solve
from ..primitives.embeddings import (
    GramEmbedding,
    LinearEmbedding,
    gram_of_distances,
    inner_products,
    row_priority,
)
from ..primitives.kernel_matrices import Tiles
from ..primitives.landmark_check import embed_until_accurate
from ..primitives.landmarks import (
    OF_ALL_PAIRS,
    USE_LANDMARKS,
    choose_landmarks,
    embed_by_landmarks,
    in_chunks,
)
from ..primitives.operators import TriangularOperator
from ..primitives.rows import Rows
from .distance_base import DistanceReducer


class ClassicalMDS(DistanceReducer):
    """Find coordinates whose inner products best match those implied by the distances.

    Parameters
    ----------
    n_components : int
        Axes without a positive eigenvalue are zero, with a warning.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None
    landmark_residual_ : float or None
        How far the eigenpairs are from exact, as a share of their size; measured on a sample.

    Examples
    --------
    >>> distances = [[0, 3, 5], [3, 0, 2], [5, 2, 0]]
    >>> ClassicalMDS(1, metric="precomputed").fit_transform(distances).round(2).ravel()
    array([ 2.67, -0.33, -2.33])
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        n_landmarks: int | str | None = "auto",
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.metric = metric
        self.metric_params = metric_params
        self.n_landmarks = n_landmarks

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        if self.metric == "euclidean":
            return n_rows * n_columns * min(n_training, n_columns)
        return super()._flops(n_rows, n_columns, n_training)

    def _fit(self, rows: Rows) -> np.ndarray:
        metric, k = self._settle_metric(rows), self.n_components_
        count = OF_ALL_PAIRS.count(self.n_landmarks, len(rows), k)
        self.landmark_residual_ = None
        self._scaling: GramEmbedding | LinearEmbedding
        if metric.is_euclidean:  # exact at any size
            with self._stage("principal axes"):
                self._scaling, coordinates = LinearEmbedding.fit(rows, k)
            self._keep_reference(rows, self._training_rows(rows, metric, None), metric)
        else:
            size = count or len(rows)
            TriangularOperator.require_memory(rows.backend, size, "Classical MDS", USE_LANDMARKS)
            embed, entries = (
                partial(self._scale_distances, rows, metric),
                partial(_entries, rows, metric),
            )
            self._scaling, coordinates, self.landmark_residual_ = embed_until_accurate(
                embed, entries, rows, self.n_landmarks, k
            )
        self.eigenvalues_ = self._scaling.eigenvalues
        return self._keep_embedding(coordinates, rows)

    def _scale_distances(
        self, rows: Rows, metric: Metric, n_landmarks: int | None
    ) -> tuple[GramEmbedding, np.ndarray]:
        with self._stage("distances"):
            landmarks = (
                choose_landmarks(rows, n_landmarks, self._is_pairwise) if n_landmarks else None
            )
            training = self._training_rows(rows, metric, landmarks)
            gram, unit = gram_of_distances(metric.among(training))
        self._keep_reference(rows, training, metric)
        precision = rows.dtype if metric.is_precomputed else "float64"
        with self._stage("eigenpairs"):
            settings = self.n_components_, unit, row_priority(rows), precision
            if landmarks is None:
                return GramEmbedding.fit(gram, *settings)
            return embed_by_landmarks(gram, in_chunks(self._extend, rows), *settings)

    def _transform(self, rows: Rows) -> Array:
        if isinstance(self._scaling, LinearEmbedding):
            return self._scaling.project(rows)
        return self._extend(self._scaling, rows)

    def _extend(self, scaling: GramEmbedding, rows: Rows) -> Array:
        tiles = inner_products(self._reference.distances_from(rows).tile, scaling.unit)
        return scaling.extend(rows.backend, tiles, *rows.shape)

    @property
    def goodness_of_fit_(self) -> tuple[float, float]:
        """The kept eigenvalues' share of all eigenvalues' sizes, and of the positive ones.

        These are the two numbers of R's ``cmdscale``; they differ if the distances are not
        Euclidean. Then they take a full decomposition on the CPU, so they are computed on request.
        With landmarks, they are those of the landmarks.
        """
        distances = self._training_distances()
        if isinstance(self._scaling, LinearEmbedding):
            axes = self._scaling.axes
            share = float(np.sum(axes.singular_values**2) / axes.total_squares)
            return share, share
        gram, _ = gram_of_distances(distances)
        values = solve(gram, gram.size - 1, excluded=np.ones(gram.size)).values
        kept = np.maximum(values[: self.n_components_], 0).sum()
        return float(kept / np.abs(values).sum()), float(kept / values[values > 0].sum())


def _entries(rows: Rows, metric: Metric, some: Rows, listed: np.ndarray, unit: float) -> Tiles:
    return inner_products(metric.reference(rows, listed).distances_from(some).tile, unit)
