"""Multidimensional scaling by minimising stress: metric, non-metric, Sammon and weighted."""

from __future__ import annotations

from functools import partial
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
from .scaling import Scaling, Settings
from .starts import checked_pair_weights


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

    def fit(self, X: Any, y: Any = None, init: Any = None) -> Self:
        """Fit on the rows of ``X``; an array ``init`` stands in for the parameter of that name."""
        self._fit_input(X, wants_coordinates=False, init=init)
        return self

    def fit_transform(self, X: Any, y: Any = None, init: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_input(X, wants_coordinates=True, init=init)

    def _fit(self, rows: Rows, init: Any = None) -> tuple[MdsFit, Array]:
        if self._is_pairwise:
            rows = filled_table(rows)
        self._check_parameters()
        k = self._checked_components(rows)
        metric = Metric.fit(self.metric, self.metric_params, rows)
        landmarks = self._checked_landmarks(rows, k)
        scaling = Scaling(rows, metric, metric.among(rows), self._settings(rows, k, init))

        def exact() -> MdsFit:
            return scaling.fit().oriented(rows)

        if landmarks.counts:
            fit = landmarks.solve(partial(fit_on_landmarks, scaling, landmarks), exact)
        else:
            fit = exact()
        return fit, fit.embedding

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> Outcome:
        per_row = self.init, self.weights, options["init"]
        if not all(isinstance(value, str | None) for value in per_row):
            raise ValueError("With a Dask array, init and weights cannot be arrays. Compute X.")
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
        """Settle the landmarks. "auto" takes none where they would lose information."""
        landmarks = self._planned_landmarks(self._task, rows, k)
        if landmarks.counts and not isinstance(self.weights, str | None):
            if not landmarks.is_auto:
                raise ValueError("An array of weights needs all pairs. Pass n_landmarks=None.")
            landmarks = landmarks.given_up("They would drop most of the given weights.")
        may_have_gaps = landmarks.counts and landmarks.is_auto and self._is_pairwise
        if may_have_gaps and rows.first_cell(rows.backend.xp.isnan):
            landmarks = landmarks.given_up("A row might have no known distance to any of them.")
        landmarks.require_memory("MDS")
        return landmarks

    def _settings(self, rows: Rows, k: int, init: Any) -> Settings:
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
