"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...backends import Array, ops_for
from ...data import Rows
from ...data.blocks import Blocks
from ...data.parameters import check_count, check_flag, check_number, check_option
from ...primitives.pairwise import Metric, Pairwise
from ...primitives.pairwise.sparse_tables import filled_table
from ...progress import held_warnings, stage, warn
from ..approximation import disparity, is_accurate
from ..base import with_init
from ..dissimilarities import Dissimilarities, DistanceReducer
from ..kernel_embedding import count_with_empty_axes
from ..landmarks import Landmarks
from ..state import Fitted
from .descent import Solution, Stopping, lowest_minimum
from .fit import MdsFit
from .ordinal import METRIC_SHARE, CollapseWarning, OrdinalStress
from .starts import Starts, checked_pair_weights
from .stress import PackedStress, Stress

MOST_STARTS = 20  # as vegan's metaMDS takes
MOST_STARTS_ROWS = 60  # beyond, the starts share as much work
FLOAT32_SHARE = 1e-4  # the least fine share at which float32 holds the short distances


@with_init
class MDS(DistanceReducer):
    """Find points whose distances match the dissimilarities, or only their order.

    It minimises the stress ``sum w (|y_i - y_j| - d_ij)^2`` over pairs, by L-BFGS from the
    classical solution. Non-metric MDS replaces each d by the rising function of it that fits best,
    and divides by ``sum w |y_i - y_j|^2`` (Kruskal, 1964).

    In a precomputed table, NaN is a missing distance and weighs nothing; zero is a distance. The
    pairs that a sparse table does not store are missing.

    Parameters
    ----------
    n_components : int
    metric_mds : bool
        False minimises Kruskal's stress-1, and lets tied dissimilarities differ. If that would
        shrink whole groups to points, a fifth of the stress is metric, with a warning.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    weights : None, "sammon" or array of shape (n_samples, n_samples)
        What each pair weighs: 1, one over its dissimilarity, or as given. In ``transform``,
        where an array has no entries, pairs weigh 1.
    init : "classical_mds", "random" or array of shape (n_samples, n_components)
        The first start.
    n_init : "auto" or int
        How many starts to try. All after the first are random. "auto" is 1, except for non-metric
        MDS from the classical start: 20 up to 60 rows, and fewer beyond. Unless it is 1, that also
        starts from shortest paths, if many pairs share the greatest dissimilarity.
    max_iter : int
    eps : float
        Stop when three steps lower the stress by less than this share of the squared
        dissimilarities; or by less still if the fit is nearly perfect, or if far rows make most
        of those squares.
    normalized_stress : "auto" or bool
        Report stress-1. "auto" does so for non-metric MDS.
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and on a GPU whenever that fits. Beyond, it takes
        landmarks if they prove accurate; see docs/scaling.md. None is always exact.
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
    n_landmarks_, landmark_indices_ : int, ndarray
        None if the result is exact.
    approximation_error_ : float or None
        The estimated Procrustes disparity from the exact result; None unless "auto" took landmarks.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> round(MDS(normalized_stress=True).fit(load_iris().data).stress_, 3)
    0.033
    """

    n_components: int = 2
    metric_mds: bool = True
    metric: Any = "euclidean"
    metric_params: dict | None = None
    weights: Any = None
    init: Any = "classical_mds"
    n_init: int | str = "auto"
    max_iter: int = 1000
    eps: float = 1e-6
    normalized_stress: str | bool = "auto"
    n_landmarks: int | str | None = "auto"

    stress_ = Fitted("stress")
    n_iter_ = Fitted("n_iter")

    @property
    def _work(self) -> str:
        return "stress" if self.metric_mds else "ordinal stress"

    @property
    def _allows_nan(self) -> bool:
        return self._is_pairwise

    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Fit on the rows of ``X``; an array ``init`` stands in for the parameter of that name."""
        self._fit_whole(X, wants_coordinates=False, init=init)
        return self

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_whole(X, wants_coordinates=True, init=init)

    def _fit(self, rows: Rows, init: Any = None) -> tuple[MdsFit, Array]:
        if self._is_pairwise:
            rows = filled_table(rows)
        k, metric = self._checked_parameters(rows)
        landmarks, distances = self._planned_landmarks(rows, k), metric.among(rows)
        descend = partial(
            self._descend, rows, metric, distances, self.init if init is None else init
        )
        by_landmarks = partial(self._by_landmarks, descend, distances, landmarks)
        fit = landmarks.solve(by_landmarks, lambda: descend(None).oriented(rows))
        return fit, fit.embedding

    def _descend(
        self,
        rows: Rows,
        metric: Metric,
        among_all: Pairwise,
        init: Any,
        index: Array,
        start: Array = None,
    ) -> MdsFit:
        """Minimise the stress of the listed rows, or with None of all."""
        distances = among_all if index is None else among_all.take(index, index)
        unit = distances.unit()
        k = self.n_components

        starts = Starts(rows, metric, index, init, k, start)
        weights = checked_pair_weights(self.weights, rows)
        stress = self._stress(distances / unit, k, weights, distances.dtype)
        stopping = Stopping(self.max_iter, self.eps, stress.fine_share())
        may_be_float32 = self.metric_mds and distances.dtype == "float32"
        if may_be_float32 and stopping.fine_share < FLOAT32_SHARE:
            del stress  # beside a wild value, float32 has lost what the short distances add to it
            stress = self._stress(distances / unit, k, weights, "float64")
        searches = not self.metric_mds and starts.is_classical and start is None
        count = self._count_starts(distances.shape[0], searches)
        steps_across = searches and self.n_init != 1
        initial = starts.listed(stress, unit, count, self.random_state, steps_across)
        objective = stress if self.metric_mds else OrdinalStress(stress)
        with stage("descent"):
            solution = lowest_minimum(objective, initial, stopping)
            if isinstance(objective, OrdinalStress) and objective.has_collapsed(solution.points):
                del objective  # before the next takes as much memory
                stress = self._stress(distances / unit, k, weights, "float64")
                objective = OrdinalStress(stress, METRIC_SHARE)
                solution = lowest_minimum(objective, initial, stopping)
                solution = solution._replace(stress=objective.ordinal_part(solution.points))
        n_used = int(np.count_nonzero(objective.ops.column_lengths(solution.points)))
        count_with_empty_axes(k, n_used)
        self._warn_of(solution, objective)
        return self._record(rows, metric, index, unit, objective, solution)

    def _by_landmarks(
        self, descend: Callable[..., MdsFit], distances: Pairwise, landmarks: Landmarks, count: int
    ) -> MdsFit:
        """Fit landmarks and place the other rows. "auto" checks by as many others, then by all."""
        rows, (index, *checks) = landmarks.rows, landmarks.spread(count, 1 + landmarks.is_auto)
        fit = descend(index)
        for others in checks:
            with stage("check of the landmarks"), held_warnings():
                placed = fit.transform_all(rows.take(others))
                # Stress has many minima. If the exact method cannot choose, the nearest will do.
                refitted = descend(others, None if landmarks.can_be_exact else placed)
            fit = replace(fit, error=disparity(refitted.points, placed) / 2)  # as both err
            if not is_accurate(fit):
                return fit
        fit = self._with_stress_of_all_rows(fit.oriented(rows), distances)
        if fit.error is None:
            return fit
        everyone = replace(fit, points=fit.embedding / fit.unit).placer
        return replace(fit, error=fit.error + everyone.unsettled_share(distances / fit.unit))

    def _record(
        self, rows: Rows, metric: Metric, index: Array, unit: float, stress: Stress, best: Solution
    ) -> MdsFit:
        points, monotone = stress.centered_with_map(best.points)
        value = self._reported(best.stress, stress, points, unit)
        source = Dissimilarities.of(rows, metric, index)
        return MdsFit(source, index, points, unit, self._is_sammon, monotone, value, best.n_iter)

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        if not all(isinstance(v, str | None) for v in (self.init, self.weights, options["init"])):
            raise ValueError("With a Dask array, init and weights cannot be arrays. Compute X.")
        super()._fit_blocks(blocks)

    def _count_starts(self, n_rows: int, searches: bool) -> int:
        if self.n_init != "auto":
            return int(self.n_init)
        affordable = MOST_STARTS * MOST_STARTS_ROWS**2 // n_rows**2
        return max(1, min(MOST_STARTS, affordable)) if searches else 1

    @property
    def _can_pack(self) -> bool:
        return self.metric_mds and self.weights is None and not self._is_pairwise

    @property
    def _is_sammon(self) -> bool:
        return isinstance(self.weights, str)

    def _checked_parameters(self, rows: Rows) -> tuple[int, Metric]:
        if isinstance(self.metric, bool):
            raise ValueError(f"metric names a distance. Pass metric_mds={self.metric} instead.")
        check_flag("metric_mds", self.metric_mds)
        if self.n_init != "auto":
            check_count("n_init", self.n_init, why="or 'auto'")
        check_count("max_iter", self.max_iter)
        check_number("eps", self.eps, 0)
        check_option("normalized_stress", self.normalized_stress, ("auto", True, False))
        if self._is_sammon:
            check_option("weights", self.weights, (None, "sammon"))
        return self._checked_components(rows), Metric.fit(self.metric, self.metric_params, rows)

    def _planned_landmarks(self, rows: Rows, k: int) -> Landmarks:
        has_weights = not isinstance(self.weights, str | None)
        ordinal = "" if self.metric_mds else "ordinal "
        problem = f"{'' if self.weights is None else 'weighted '}{ordinal}stress"
        landmarks = Landmarks.planned(
            self, "packable stress" if self._can_pack else problem, rows, k
        )
        # Landmarks would drop the given weights, and could leave a row with no known distance.
        has_gaps = landmarks.counts and self._is_pairwise and rows.first_cell(rows.backend.xp.isnan)
        landmarks = landmarks.exact_if_auto() if has_weights or has_gaps else landmarks
        if landmarks.counts and has_weights:
            raise ValueError("An array of weights needs all pairs. Pass n_landmarks=None.")
        return landmarks.require_memory("MDS")

    @stage("distances")
    def _stress(self, distances: Pairwise, k: int, weights: Any, dtype: str) -> Stress:
        # Rounding to float32 would make false ties among the ranks of non-metric MDS.
        dtype = dtype if self.metric_mds else "float64"
        plan = distances.backend.plan
        size, has_room = distances.shape[0], distances.backend.has_room
        if self._can_pack and not has_room(plan.exact_bytes("stress", size, dtype)):
            return PackedStress(distances, k)
        return Stress(distances, k, plan.storage_dtype(dtype, size), weights)

    def _warn_of(self, solution: Solution, objective: Stress) -> None:
        if not solution.converged:
            warn(f"MDS did not converge in {self.max_iter} iterations. Raise max_iter or eps.")
        if objective.metric_share:
            warn(
                "The rows fall into groups that lie wholly apart, or one row is far from the rest. "
                "The order of the dissimilarities alone does not determine the groups' sizes and "
                "separation, so their values were used too. Fit a group by itself for its detail.",
                CollapseWarning,
            )

    def _reported(
        self, value: float, stress: Stress, points: Array, unit: float, more_pairs: float = 1
    ) -> float:
        """Turn the stress's value into ``stress_``, in the user's units."""
        is_auto = self.normalized_stress == "auto"
        if is_auto and self.metric_mds and self._is_sammon:
            return value / stress.total
        if not self.metric_mds if is_auto else self.normalized_stress:
            return math.sqrt(value / (stress.spread(points) if self.metric_mds else stress.total))
        return more_pairs * value * unit * (1 if self._is_sammon else unit)

    def _with_stress_of_all_rows(self, fit: MdsFit, distances: Pairwise) -> MdsFit:
        """After a fit on landmarks, estimate ``stress_`` from the pairs of a random sample."""
        backend, n_rows, unit = distances.backend, len(fit.embedding), fit.unit
        shuffled = backend.xp.argsort(ops_for(backend).noise(n_rows, 1)[:, 0])
        sample = shuffled[: backend.plan.stress_sample_rows]
        sampled = distances.take(sample, sample) / unit
        stress = self._stress(sampled, fit.n_components, self.weights, distances.dtype)
        stress = stress if self.metric_mds else OrdinalStress(stress)
        points = fit.embedding[sample] / unit
        more_pairs = math.comb(n_rows, 2) / math.comb(len(sample), 2)
        value = self._reported(float(stress(points)[0]), stress, points, unit, more_pairs)
        return replace(fit, stress=value)
