"""Classical multidimensional scaling, also called principal coordinates analysis."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..backends import Array
from ..primitives.eigen import solve
from ..primitives.embeddings import (
    GramEmbedding,
    LinearEmbedding,
    gram_of_distances,
    inner_products,
    row_priority,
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
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)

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
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.metric = metric
        self.metric_params = metric_params

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        if self.metric == "euclidean":
            return n_rows * n_columns * min(n_training, n_columns)
        return super()._flops(n_rows, n_columns, n_training)

    def _fit(self, rows: Rows) -> np.ndarray:
        metric, k = self._settle_metric(rows), self.n_components_
        self._scaling: GramEmbedding | LinearEmbedding
        if metric.is_euclidean:
            with self._stage("principal axes"):
                self._scaling, coordinates = LinearEmbedding.fit(rows, k)
        else:
            TriangularOperator.require_memory(rows.backend, len(rows), "Classical MDS")
            with self._stage("distances"):
                distances = metric.among(rows)
                gram, unit = gram_of_distances(distances)
            with self._stage("eigenpairs"):
                precision = rows.dtype if metric.is_precomputed else "float64"
                self._scaling = GramEmbedding.fit(gram, k, unit, row_priority(rows), precision)
            coordinates = self._scaling.coordinates()
        self.eigenvalues_ = self._scaling.eigenvalues
        self._keep_training_rows(rows, metric)
        return self._keep_embedding(coordinates, rows)

    def _transform(self, rows: Rows) -> Array:
        if isinstance(self._scaling, LinearEmbedding):
            return self._scaling.project(rows)
        tiles = inner_products(self._reference.distances_from(rows).tile, self._scaling.unit)
        return self._scaling.extend(rows.backend, tiles, *rows.shape)

    @property
    def goodness_of_fit_(self) -> tuple[float, float]:
        """The kept eigenvalues' share of all eigenvalues' sizes, and of the positive ones.

        These are the two numbers of R's ``cmdscale``; they differ if the distances are not
        Euclidean. Then they take a full decomposition on the CPU, so they are computed on request.
        """
        distances = self._training_distances()
        if isinstance(self._scaling, LinearEmbedding):
            axes = self._scaling.axes
            share = float(np.sum(axes.singular_values**2) / axes.total_squares)
            return share, share
        gram, _ = gram_of_distances(distances)
        values = solve(gram, gram.size - 1, excluded=np.ones(gram.size)).values
        kept = self._scaling.values.sum()
        return float(kept / np.abs(values).sum()), float(kept / values[values > 0].sum())
