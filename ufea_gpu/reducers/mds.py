"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..backends import Array
from ..primitives.distances import Distances, Metric
from ..primitives.embeddings import row_priority
from ..primitives.inputs import first_cell
from ..primitives.orientation import axis_signs
from ..primitives.parameters import check_count, check_flag, check_number, check_option
from ..primitives.rows import Rows
from ..primitives.stress import (
    Objective,
    OrdinalStress,
    Stress,
    minimize_stress,
    pair_weights,
    place_points,
    rescaled,
)
from .distance_base import DistanceReducer
from .graph_base import SAME_ROW
from .mds_inputs import Starts, checked_pair_weights


class MDS(DistanceReducer):
    """Find points whose distances match the dissimilarities, or only their order.

    In a precomputed table, NaN is a missing distance and weighs nothing; zero is a distance.

    Parameters
    ----------
    n_components : int
    metric_mds : bool
        False minimises Kruskal's stress-1, and lets tied dissimilarities differ.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    weights : None, "sammon" or array of shape (n_samples, n_samples)
        What each pair weighs: 1, one over its dissimilarity, or as given. In ``transform``,
        where an array has no entries, pairs weigh 1.
    init : "classical_mds", "random" or array of shape (n_samples, n_components)
        The first start.
    n_init : int
        How many starts to try. All after the first are random.
    max_iter : int
    eps : float
        Stop when three steps lower the stress by less than this share of the squared
        dissimilarities, or by less still when the fit is nearly perfect.
    normalized_stress : "auto" or bool
        Report stress-1. "auto" does so for non-metric MDS.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
        In the units of the dissimilarities, also for non-metric MDS.
    stress_ : float
        The weighted sum of squared misfits over pairs; or stress-1; or with ``weights="sammon"``
        Sammon's stress, which is that sum over the sum of the dissimilarities.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(MDS(normalized_stress=True).fit(load_iris().data).stress_, 3)
    0.033
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        metric_mds: bool = True,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        weights: Any = None,
        init: Any = "classical_mds",
        n_init: int = 1,
        max_iter: int = 1000,
        eps: float = 1e-6,
        normalized_stress: str | bool = "auto",
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.metric_mds = metric_mds
        self.metric = metric
        self.metric_params = metric_params
        self.weights = weights
        self.init = init
        self.n_init = n_init
        self.max_iter = max_iter
        self.eps = eps
        self.normalized_stress = normalized_stress

    @property
    def _allows_nan(self) -> bool:
        return self._is_pairwise

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        return n_rows * n_training * (n_columns + 5000)

    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Fit on the rows of ``X``; an array ``init`` stands in for the parameter of that name."""
        self._fit_whole(X, wants_coordinates=False, init=init)
        return self

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_whole(X, wants_coordinates=True, init=init)

    def _fit(self, rows: Rows, init: Any = None) -> np.ndarray:
        self._check_parameters(rows)
        metric = self._settle_metric(rows)
        init = self.init if init is None else init
        is_rough = not (isinstance(init, str) and init == "classical_mds")
        stress, first, starts = self._set_up(rows, metric, init)
        with self._stage("descent"):
            best = minimize_stress(stress, first, self.max_iter, self.eps, is_rough)
            for start in starts:
                other = minimize_stress(stress, start, self.max_iter, self.eps, is_rough=True)
                best = other if other.stress < best.stress * (1 - 1e-9) else best
        if not best.converged:
            warnings.warn(
                f"MDS did not converge in {self.max_iter} iterations. Raise max_iter or eps.",
                ConvergenceWarning,
                stacklevel=2,
            )

        points = best.points - best.points.mean(axis=0)
        points, self._monotone = points * axis_signs(points, row_priority(rows)), None
        if isinstance(stress, OrdinalStress):
            points = rescaled(stress, points)
            self._monotone = stress.fitted_map(points)
        self._points, self.n_iter_ = points, best.n_iter
        self.stress_ = self._reported(best.stress, stress)
        self._keep_training_rows(rows, metric)
        return self._keep_embedding(points * self._unit, rows)

    def _set_up(
        self, rows: Rows, metric: Metric, init: Any
    ) -> tuple[Objective, np.ndarray, list[np.ndarray]]:
        """Return the stress to minimise, the first start, and the other starts."""
        backend, k = rows.backend, self.n_components_
        starts = Starts(rows, metric, init, k, self.random_state)
        with self._stage("distances"):
            targets, self._unit = _scaled_matrix(metric.among(rows))
            given = checked_pair_weights(self.weights, rows)
            stress = Stress(
                backend, targets, pair_weights(backend, targets, self._is_sammon, given), k
            )
        with self._stage("starts"):
            first, *others = starts.draw(stress, self._unit, self.n_init)
        return stress if self.metric_mds else OrdinalStress(stress), first, others

    def _check_parameters(self, rows: Rows) -> None:
        if isinstance(self.metric, bool):
            raise ValueError(f"metric names a distance. Pass metric_mds={self.metric} instead.")
        check_flag("metric_mds", self.metric_mds)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_number("eps", self.eps, 0)
        check_option("normalized_stress", self.normalized_stress, ("auto", True, False))
        self._is_sammon = isinstance(self.weights, str)
        if self._is_sammon:
            check_option("weights", self.weights, (None, "sammon"))
        n_matrices = 1.1 + (self.weights is not None) + 2 * (not self.metric_mds)
        rows.backend.require_memory(
            8 * n_matrices * len(rows) ** 2,
            f"MDS on {len(rows):,} rows",
            "Fit on a sample of the rows and transform the rest, or use ClassicalMDS.",
        )

    def _reported(self, value: float, stress: Objective) -> float:
        if self.normalized_stress == "auto" and self.metric_mds:
            return value / stress.total if self._is_sammon else value * self._unit * self._unit
        if self.normalized_stress:
            return float(np.sqrt(value / stress.spread(self._points)))
        return value * self._unit * (1 if self._is_sammon else self._unit)

    def _transform(self, rows: Rows) -> Array:
        backend, xp = rows.backend, rows.backend.xp
        anchors, placed = (
            backend.asarray(self._points),
            backend.empty((len(rows), self.n_components_)),
        )
        loops = backend.loops(max(len(rows), len(anchors)), 4e-7 * len(rows) * self._points.size)
        same_row = SAME_ROW * 1e-2 * float(np.sqrt(np.mean(self._points**2)))
        for span, targets in self._reference.distances_from(rows).panels():
            targets /= self._unit
            known = xp.where(xp.isnan(targets), np.inf, targets)
            gaps, nearest = xp.min(known, axis=1, keepdims=True), anchors[xp.argmin(known, axis=1)]
            if bool(xp.any(xp.isinf(gaps))):
                row = span.start + first_cell(backend, xp.isinf(gaps))[0]
                raise ValueError(
                    f"Row {row} has no known distance to any training row: all are NaN."
                )
            placed[span] = nearest
            new = xp.nonzero(gaps[:, 0] > same_row)[0]
            if new.shape[0]:
                targets = targets[new]
                weights = pair_weights(backend, targets, self._is_sammon, None)
                targets = targets if self._monotone is None else self._monotone(backend, targets)
                placed[new + span.start] = place_points(
                    backend, loops, targets, weights, anchors, nearest[new]
                )
        return placed * self._unit


def _scaled_matrix(distances: Distances) -> tuple[Array, float]:
    matrix, unit = distances.matrix(), distances.unit()
    if unit != 1:
        matrix /= unit
    return matrix, unit
