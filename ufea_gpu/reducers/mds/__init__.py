"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning

from ...backends import Array, backend_of, ops_for, spans
from ...data import Rows
from ...data.blocks import Blocks
from ...data.distinct import sort_keys
from ...data.parameters import check_count, check_flag, check_number, check_option
from ...plan import Plan
from ...primitives.eigen.orientation import axis_signs
from ...primitives.pairwise import Metric, Pairwise
from ...progress import stage
from ..dissimilarities import Dissimilarities, DistanceReducer
from ..landmarks import Landmarks, frequent_landmarks
from ..state import Fit, Fitted
from .lbfgs import Objective, Solution, minimize_stress, rescaled
from .ordinal import MonotoneMap, OrdinalStress
from .placement import OutOfSampleMap
from .starts import Starts, checked_pair_weights, has_missing
from .stress import Stress


class MDS(DistanceReducer):
    """Find points whose distances match the dissimilarities, or only their order.

    It minimises the stress ``sum w (|y_i - y_j| - d_ij)^2`` over pairs, by L-BFGS from the
    classical solution. Non-metric MDS replaces each d by the rising function of it that fits best,
    and divides by ``sum w |y_i - y_j|^2`` (Kruskal, 1964).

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
        "auto" is exact up to 20,000 rows, and on a GPU whenever that fits; beyond, it uses
        landmarks. None is always exact.
    backend, device, plan, random_state, verbose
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

    stress_ = Fitted("stress")
    n_iter_ = Fitted("n_iter")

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
        plan: Plan | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, plan, random_state, verbose)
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

    @property
    def _work(self) -> str:
        return "stress"

    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Fit on the rows of ``X``; an array ``init`` stands in for the parameter of that name."""
        self._fit_whole(X, wants_coordinates=False, init=init)
        return self

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_whole(X, wants_coordinates=True, init=init)

    def _fit(self, rows: Rows, init: Any = None) -> tuple[MdsFit, Array]:
        k, metric = self._checked_parameters(rows)
        landmarks = self._choose_landmarks(rows, k)
        all_distances = metric.among(rows)
        distances = all_distances if landmarks is None else all_distances.take(landmarks, landmarks)
        unit = distances.unit()

        starts = Starts(
            rows, metric, landmarks, self.init if init is None else init, k, self.random_state
        )
        stress = self._stress(distances / unit, k, checked_pair_weights(self.weights, rows))
        configurations = starts.draw(stress, unit, self.n_init)
        objective = stress if self.metric_mds else OrdinalStress(stress)
        best = self._best_descent(objective, configurations, starts.is_rough)

        points, monotone = best.points - best.points.mean(axis=0), None
        if isinstance(objective, OrdinalStress):
            points = rescaled(objective, points)
            monotone = objective.fitted_map(points)
        fit = MdsFit(
            Dissimilarities.of(rows, metric, landmarks),
            landmarks,
            points,
            unit,
            self._is_sammon,
            monotone,
            self._reported(best.stress, objective, points, unit),
            best.n_iter,
        ).oriented(rows)
        if landmarks is not None:
            fit = replace(fit, stress=self._sampled_stress(all_distances, fit.embedding, unit))
        return fit, fit.embedding

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        if not all(
            isinstance(value, str | None) for value in (self.init, self.weights, options["init"])
        ):
            raise ValueError(
                "With a Dask array, init and weights cannot be arrays. Pass X.compute()."
            )
        super()._fit_blocks(blocks)

    @property
    def _is_sammon(self) -> bool:
        return isinstance(self.weights, str)

    def _checked_parameters(self, rows: Rows) -> tuple[int, Metric]:
        if isinstance(self.metric, bool):
            raise ValueError(f"metric names a distance. Pass metric_mds={self.metric} instead.")
        check_flag("metric_mds", self.metric_mds)
        check_count("n_init", self.n_init)
        check_count("max_iter", self.max_iter)
        check_number("eps", self.eps, 0)
        check_option("normalized_stress", self.normalized_stress, ("auto", True, False))
        if self._is_sammon:
            check_option("weights", self.weights, (None, "sammon"))
        return self._checked_components(rows), Metric.fit(self.metric, self.metric_params, rows)

    def _choose_landmarks(self, rows: Rows, k: int) -> Array | None:
        has_weights = not isinstance(self.weights, str | None)
        problem = "weighted " * (self.weights is not None) + (
            "stress" if self.metric_mds else "ordinal stress"
        )
        landmarks = Landmarks.planned(self.n_landmarks, problem, rows, k)
        # Landmarks would drop the given weights, and could leave a row with no known distance.
        if landmarks.count and (has_weights or (self._is_pairwise and has_missing(rows))):
            landmarks = landmarks.only_if_asked()
        if landmarks.count and has_weights:
            raise ValueError("An array of weights needs all pairs. Pass n_landmarks=None.")
        count = landmarks.within_memory("MDS").count
        return frequent_landmarks(rows, self._is_pairwise, count) if count else None

    @stage("distances")
    def _stress(self, distances: Pairwise, k: int, weights: Pairwise | None = None) -> Stress:
        # Rounding to float32 would make false ties among the ranks of non-metric MDS.
        dtype = distances.dtype if self.metric_mds else "float64"
        return Stress.of(
            distances,
            k,
            distances.backend.plan.storage_dtype(dtype, distances.shape[0]),
            self._is_sammon,
            weights,
        )

    @stage("descent")
    def _best_descent(self, objective: Objective, starts: list[Array], is_rough: bool) -> Solution:
        best = minimize_stress(objective, starts[0], self.max_iter, self.eps, is_rough)
        for start in starts[1:]:
            other = minimize_stress(objective, start, self.max_iter, self.eps, is_rough=True)
            best = other if other.stress < best.stress * (1 - 1e-9) else best
        if not best.converged:
            warnings.warn(
                f"MDS did not converge in {self.max_iter} iterations. Raise max_iter or eps.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return best

    def _reported(
        self, value: float, objective: Objective, points: Array, unit: float, more_pairs: float = 1
    ) -> float:
        """Turn the objective's value into ``stress_``, in the user's units."""
        is_auto = self.normalized_stress == "auto"
        if is_auto and self.metric_mds and self._is_sammon:
            return value / objective.total
        if not self.metric_mds if is_auto else self.normalized_stress:
            return math.sqrt(
                value / (objective.spread(points) if self.metric_mds else objective.total)
            )
        return more_pairs * value * unit * (1 if self._is_sammon else unit)

    def _sampled_stress(self, distances: Pairwise, embedding: Array, unit: float) -> float:
        """Estimate ``stress_`` for all pairs, from the pairs of a random sample."""
        backend, n_rows = distances.backend, len(embedding)
        sample = backend.xp.argsort(backend.noise(n_rows, 1)[:, 0])[
            : backend.plan.stress_sample_rows
        ]
        stress, points = (
            self._stress(distances.take(sample, sample) / unit, embedding.shape[1]),
            embedding[sample] / unit,
        )
        objective = stress if self.metric_mds else OrdinalStress(stress)
        more_pairs = math.comb(n_rows, 2) / math.comb(len(sample), 2)
        return self._reported(float(objective(points)[0]), objective, points, unit, more_pairs)


class MdsFit(Fit, kind="mds-fit"):
    dissimilarities: Dissimilarities
    landmarks: Array | None
    points: Array  # the configuration of the training rows or the landmarks, in the unit
    unit: float
    is_sammon: bool
    monotone: MonotoneMap | None
    stress: float
    n_iter: int
    embedding: Array = None

    @property
    def n_components(self) -> int:
        return self.points.shape[1]

    def oriented(self, rows: Rows) -> MdsFit:
        """Place any rows that are no landmarks, centre all, and settle the axes' signs."""
        embedding = self.points * self.unit
        if self.landmarks is not None:
            with stage("other rows"):
                embedding = self.transform_all(rows)
        center = embedding.mean(axis=0)
        signs = axis_signs(rows.backend, embedding - center, partial(sort_keys, rows))
        points = (self.points - center / self.unit) * signs
        return replace(self, points=points, embedding=(embedding - center) * signs)

    @cached_property
    def _map(self) -> OutOfSampleMap:
        return OutOfSampleMap(backend_of(self.points), self.points, self.is_sammon, self.monotone)

    def transform(self, rows: Rows) -> Array:
        backend, distances = rows.backend, self.dissimilarities.to_rows(rows) / self.unit
        placed = backend.empty((len(rows), self.n_components))
        ops = ops_for(
            backend, "stress", max(distances.shape), math.prod(distances.shape) * self.n_components
        )
        # Each step of a descent has a fixed cost, which tall tiles share out.
        width = max(distances.shape[1], self.n_components**2)
        for span in spans(len(rows), max(16, backend.plan.tile_entries // width)):
            placed[span] = self._map.place(ops, distances.whole_rows(span), rows.numbers[span])
        return placed * self.unit
