"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted.

Given dissimilarities d and weights w, it finds the points y that minimise
``sum w_ij (|y_i - y_j| - d_ij)^2`` over the pairs i < j (Kruskal, 1964; Sammon, 1969).
`StressProblem.fit` takes the steps from the distances to a minimum, on all rows or on landmarks.
"""

from __future__ import annotations

from typing import Any, Self

from ...backends import Array
from ...data import Rows
from ...data.blocks import Blocks
from ...data.parameters import check_count, check_flag, check_number, check_option
from ...plan import Task
from ...primitives.pairwise import Metric, MetricName
from ...primitives.pairwise.sparse_tables import filled_table
from ..approximations.landmarks import Landmarks
from ..dissimilarities import DistanceReducer
from ..parameters import with_init
from ..state import Fitted, Outcome
from .fit import MdsFit
from .landmarks import fit_on_landmarks
from .settings import Settings, checked_pair_weights
from .stress_problem import StressProblem


@with_init
class MDS(DistanceReducer):
    """Find points whose distances match the dissimilarities, or only their order.

    It minimises the stress ``sum w_ij (|y_i - y_j| - d_ij)^2`` over all pairs of rows, by L-BFGS
    from the classical solution. Non-metric MDS replaces the dissimilarities d by the non-decreasing
    function of them that fits best, and divides by ``sum w_ij |y_i - y_j|^2`` (Kruskal, 1964).

    In a precomputed table, NaN is a missing distance and has weight 0; zero is a distance. The
    pairs that a sparse table does not store are missing.

    Parameters
    ----------
    n_components : int
    metric_mds : bool
        False minimises Kruskal's stress-1, and lets tied dissimilarities get different distances.
        If that shrinks whole groups of rows to points, the fit is repeated with the disparities
        moved a fifth of the way toward the dissimilarities, and a ``CollapseWarning`` says so.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    weights : None, "sammon" or array of shape (n_samples, n_samples)
        The weights w: all 1, ``1 / d`` (Sammon, 1969), or as given. An array has no entries for
        new rows, so ``transform`` gives their pairs the weight 1.
    init : "classical_mds", "random" or array of shape (n_samples, n_components)
        The first starting configuration.
    n_init : "auto" or int
        The number of starts, of which the one that reaches the lowest stress is kept. All after
        the first are random. "auto" is 1, except for non-metric MDS with the classical ``init``,
        where it is 20 up to 60 rows, and fewer beyond. If many pairs share the greatest
        dissimilarity, that case also starts from shortest-path distances, unless ``n_init=1``.
    max_iter : int
        The most iterations from each start.
    eps : float
        Stop when three iterations together lower the stress by less than ``eps * sum w d^2``. The
        threshold is lowered if the fit is nearly perfect, or if outliers make up most of that sum.
    normalized_stress : "auto" or bool
        Whether ``stress_`` is Kruskal's stress-1. "auto" means so for non-metric MDS.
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
        The stress as defined above, or stress-1 according to ``normalized_stress``. With
        ``weights="sammon"``, "auto" reports Sammon's stress, which is the stress over ``sum d``.
        For non-metric MDS with ``normalized_stress=False``, it is stress-1 squared times
        ``sum w d^2``. With landmarks, it is estimated from 3,000 rows.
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
    metric: MetricName = "euclidean"
    metric_params: dict | None = None
    weights: Any = None
    init: Any = "classical_mds"
    n_init: int | str = "auto"
    max_iter: int = 1000
    eps: float = 1e-6
    normalized_stress: str | bool = "auto"
    n_landmarks: int | str | None = "auto"

    stress_ = Fitted[float]("stress")
    n_iter_ = Fitted[int]("n_iter")

    @property
    def _task(self) -> Task:
        return Task.STRESS if self.metric_mds else Task.ORDINAL_STRESS

    @property
    def _allows_nan(self) -> bool:
        return self._is_pairwise

    def fit(self, X: Array, y: Any = None, init: Array | None = None) -> Self:
        """Fit on the rows of ``X``. An array ``init`` overrides the parameter of that name."""
        self._fit_input(X, wants_coordinates=False, init=init)
        return self

    def fit_transform(self, X: Array, y: Any = None, init: Array | None = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_input(X, wants_coordinates=True, init=init)

    def _fit(self, rows: Rows, init: Array | None = None) -> tuple[MdsFit, Array]:
        if self._is_pairwise:
            rows = filled_table(rows)
        self._check_parameters()
        k = self._checked_components(rows)
        metric = Metric.fit(self.metric, self.metric_params, rows)
        landmarks = self._checked_landmarks(rows, k)

        distances = metric.among(rows)
        settings = self._settings(rows, k, init)
        problem = StressProblem(rows=rows, metric=metric, distances=distances, settings=settings)
        if landmarks.counts:
            fit = fit_on_landmarks(problem, landmarks)
        else:
            minimum = problem.fit()
            fit = minimum.oriented(rows)
        return fit, fit.embedding

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> Outcome:
        for value in (self.init, self.weights, options["init"]):
            if not isinstance(value, str | None):
                raise ValueError(
                    "With a Dask array, init and weights cannot be arrays. Pass X.compute()."
                )
        return super()._fit_blocks(blocks)

    def _check_parameters(self) -> None:
        if isinstance(self.metric, bool):
            raise ValueError(f"metric names a distance. Pass metric_mds={self.metric} instead.")
        check_flag("metric_mds", self.metric_mds)
        if self.n_init != "auto":
            check_count("n_init", self.n_init, why="or 'auto'")
        check_count("max_iter", self.max_iter)
        check_number("eps", self.eps, 0)
        check_option("normalized_stress", self.normalized_stress, ("auto", True, False))
        if isinstance(self.weights, str):
            check_option("weights", self.weights, (None, "sammon"))

    def _checked_landmarks(self, rows: Rows, k: int) -> Landmarks:
        """Plan the landmarks. "auto" takes none if there are given weights or missing distances."""
        landmarks = self._planned_landmarks(self._task, rows, k)

        has_given_weights = not isinstance(self.weights, str | None)
        if landmarks.counts and has_given_weights:
            if not landmarks.is_auto:
                raise ValueError("An array of weights needs all pairs. Pass n_landmarks=None.")
            landmarks = landmarks.fall_back_to_exact("They would drop most of the given weights.")

        must_check_for_missing = landmarks.counts and landmarks.is_auto and self._is_pairwise
        if must_check_for_missing and rows.first_cell(rows.backend.xp.isnan):
            landmarks = landmarks.fall_back_to_exact(
                "A row might have no known distance to any of them."
            )

        landmarks.require_memory("MDS")
        return landmarks

    def _settings(self, rows: Rows, k: int, init: Array | None) -> Settings:
        return Settings(
            n_components=k,
            is_metric=self.metric_mds,
            weights=checked_pair_weights(self.weights, rows),
            init=self.init if init is None else init,
            n_init=self.n_init,
            max_iter=self.max_iter,
            eps=self.eps,
            normalized_stress=self.normalized_stress,
            random_state=self.random_state,
        )
