"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..backends import Array, spans
from ..primitives.blocks import Blocks
from ..primitives.distances import Metric
from ..primitives.embeddings import row_priority
from ..primitives.landmarks import OF_STRESS, ONLY_ON_REQUEST, USE_LANDMARKS, choose_landmarks
from ..primitives.orientation import axis_signs
from ..primitives.parameters import check_count, check_flag, check_number, check_option
from ..primitives.rows import Rows
from ..primitives.stress import OrdinalStress, Placer, minimize_stress, rescaled
from .distance_base import DistanceReducer
from .mds_criterion import Criterion
from .mds_inputs import Starts, checked_pair_weights, checked_start, has_missing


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
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
        In the units of the dissimilarities, also for non-metric MDS.
    stress_ : float
        The weighted sum of squared misfits over pairs; or stress-1; or with ``weights="sammon"``
        Sammon's stress, which is that sum over the sum of the dissimilarities. With landmarks, it
        is estimated from 3,000 rows.
    n_iter_ : int
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None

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
        n_landmarks: int | str | None = "auto",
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
        self.n_landmarks = n_landmarks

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
        self._check_parameters()
        metric = self._settle_metric(rows)
        landmarks = self._choose_landmarks(rows)
        training = self._training_rows(rows, metric, landmarks)
        init = self.init if init is None else init
        if not isinstance(init, str):
            init = checked_start(init, (len(rows), self.n_components_))
            init = init if landmarks is None else init[landmarks]
        criterion = self._descend(training, metric, init)
        self._keep_reference(rows, training, metric)

        self._center, self._signs = np.zeros(self.n_components_), np.ones(self.n_components_)
        points = self._points * self._unit
        if landmarks is not None:
            with self._stage("other rows"):
                points = self._place_all(rows)
            among = partial(metric.among_some, rows)
            self.stress_ = criterion.estimated(among, points / self._unit)
        self._center = points.mean(axis=0)
        self._signs = axis_signs(points - self._center, row_priority(rows))
        return self._keep_embedding((points - self._center) * self._signs, rows)

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        given = self.init, self.weights, options["init"]
        if not all(isinstance(value, str | None) for value in given):
            raise ValueError(
                "With a Dask array, init and weights cannot be arrays. Pass X.compute()."
            )
        super()._fit_blocks(blocks)

    def _choose_landmarks(self, rows: Rows) -> np.ndarray | None:
        has_weights = not isinstance(self.weights, str | None)
        # Landmarks would drop the given weights, and could leave a row with no known distance.
        rule = (
            ONLY_ON_REQUEST
            if has_weights or (self._is_pairwise and has_missing(rows))
            else OF_STRESS
        )
        count = rule.count(self.n_landmarks, len(rows), self.n_components_)
        if count and has_weights:
            raise ValueError("An array of weights needs all pairs. Pass n_landmarks=None.")
        size = count or len(rows)
        n_matrices = 1.1 + (self.weights is not None) + 2 * (not self.metric_mds)
        rows.backend.require_memory(
            8 * n_matrices * size**2, f"MDS on {size:,} rows", USE_LANDMARKS
        )
        return (
            choose_landmarks(rows, count, self._is_pairwise, by_frequency=True) if count else None
        )

    def _descend(self, rows: Rows, metric: Metric, init: Any) -> Criterion:
        """Settle the points and their stress, from each start in turn."""
        starts = Starts(rows, metric, init, self.n_components_, self.random_state)
        with self._stage("distances"):
            distances, weights = metric.among(rows), checked_pair_weights(self.weights, rows)
            self._unit = distances.unit()
            criterion = Criterion(
                self.metric_mds, self._is_sammon, self.normalized_stress, self._unit
            )
            metric_stress = criterion.metric_stress(distances, self.n_components_, weights)
            del distances, weights
        with self._stage("starts"):
            first, *others = starts.draw(metric_stress, self._unit, self.n_init)
        with self._stage("descent"):
            stress = criterion.objective(metric_stress)
            best = minimize_stress(stress, first, self.max_iter, self.eps, starts.is_rough)
            for start in others:
                other = minimize_stress(stress, start, self.max_iter, self.eps, is_rough=True)
                best = other if other.stress < best.stress * (1 - 1e-9) else best
        if not best.converged:
            warnings.warn(
                f"MDS did not converge in {self.max_iter} iterations. Raise max_iter or eps.",
                ConvergenceWarning,
                stacklevel=2,
            )

        self._points, self._monotone = best.points - best.points.mean(axis=0), None
        if isinstance(stress, OrdinalStress):
            self._points = rescaled(stress, self._points)
            self._monotone = stress.fitted_map(self._points)
        self.n_iter_ = best.n_iter
        self.stress_ = criterion.reported(best.stress, stress, self._points)
        return criterion

    def _check_parameters(self) -> None:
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

    def _transform(self, rows: Rows) -> Array:
        backend = rows.backend
        placer = Placer(backend, self._points, len(rows), self._is_sammon, self._monotone)
        placed = backend.empty((len(rows), self.n_components_))
        distances = self._reference.distances_from(rows)
        # Each step of a descent has a fixed cost, which tall tiles share out.
        width = max(distances.shape[1], self.n_components_**2)
        for span in spans(len(rows), max(16, backend.tile_entries() // width)):
            targets = distances.whole_rows(span)
            targets /= self._unit
            placed[span] = placer.place(targets, rows.numbers[span])
        return (placed * self._unit - backend.asarray(self._center)) * backend.asarray(self._signs)
