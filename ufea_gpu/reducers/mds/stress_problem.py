"""One run of MDS, on all rows or on landmarks: distances, starts, descent."""

import math
from dataclasses import dataclass

import numpy as np

from ...backends import Array
from ...data import Rows
from ...plan import Choice, Fallback, Problem, Task, estimates
from ...plan.decisions import choose_dtype
from ...primitives.pairwise import Metric, Pairwise
from ...progress import note, stage, warn
from ..dissimilarities import Dissimilarities
from ..kernel_embedding import count_with_empty_axes
from .descent import Solution, Stopping, lowest_minimum
from .fit import MdsFit
from .ordinal import METRIC_SHARE, CollapseWarning, MonotoneMap, OrdinalStress
from .settings import Settings
from .starts import Initializer, Start
from .stress import PackedStress, Stress

# The least `Stress.short_target_ratio` at which float32 still resolves the short distances.
MIN_FLOAT32_RATIO = 1e-4


@dataclass(frozen=True)
class StressProblem:
    """An MDS problem, which can be solved on all its rows or on any subset of them."""

    rows: Rows
    metric: Metric
    distances: Pairwise  # among all the rows
    settings: Settings

    def fit(self, landmarks: Array | None = None, warm_start: Array | None = None) -> MdsFit:
        """Minimise the stress among the rows listed in ``landmarks``, or with None among all.

        A ``warm_start`` replaces ``init``. The result has no embedding until `MdsFit.oriented`.
        """
        distances = self.distances
        if landmarks is not None:
            distances = distances.take(landmarks, landmarks)
        unit = distances.unit()
        targets = distances / unit

        initializer = Initializer(self.rows, self.metric, self.settings, landmarks, warm_start)
        stress, stopping = self._stress_and_stopping(targets)
        starts = initializer.starts(stress, unit)

        if self.settings.is_metric:
            with stage("descent"):
                solution = lowest_minimum(stress, starts, stopping)
        else:
            stress, solution = self._descend_ordinal(stress, targets, starts, stopping)
        self._warn_about(solution, stress)

        points, monotone = _normalized(solution.points, stress)
        return MdsFit(
            dissimilarities=Dissimilarities.of(self.rows, self.metric, landmarks),
            landmarks=landmarks,
            points=points,
            unit=unit,
            is_sammon=self.settings.is_sammon,
            monotone=monotone,
            stress=self.reported_stress(solution.stress, stress, points, unit),
            n_iter=solution.n_iter,
        )

    def _stress_and_stopping(self, targets: Pairwise) -> tuple[Stress, Stopping]:
        """Build the metric stress of ``targets``, and the stopping rule that suits their range.

        Targets in float32 are stored again in float64 if a few long ones dwarf the others.
        """
        settings = self.settings
        stress = self.metric_stress(targets, targets.dtype)
        ratio = stress.short_target_ratio()

        may_be_float32 = settings.is_metric and targets.dtype == "float32"
        if may_be_float32 and ratio < MIN_FLOAT32_RATIO:
            if stress.dtype == "float32":
                note(Fallback("dtype", "float32", "A few long distances dwarf the others."))
                note(Choice("dtype", "float64", "Float32 could not serve."))
            del stress  # frees its matrix before the next is allocated
            stress = self.metric_stress(targets, "float64")

        stopping = Stopping(max_iter=settings.max_iter, eps=settings.eps, short_target_ratio=ratio)
        return stress, stopping

    @stage("distances")
    def metric_stress(self, targets: Pairwise, dtype: str) -> Stress:
        """Compute and store ``targets``: as a matrix, or as a float32 triangle if memory is short.

        ``dtype`` is the precision that is needed. The plan chooses the stored type from it.
        """
        settings = self.settings
        backend = targets.backend
        problem = Problem(
            Task.STRESS if settings.is_metric else Task.ORDINAL_STRESS,
            n_rows=targets.shape[0],
            n_columns=targets.shape[1],
            dtype=dtype,
            metric="precomputed" if self.metric.is_precomputed else "other",
            is_weighted=settings.weights is not None,
        )
        choice = choose_dtype(problem, backend.budget)
        n_bytes = estimates.exact_bytes(problem, choice.value, backend.budget)

        if problem.can_pack_stress and not backend.has_room(n_bytes):
            note(Choice("dtype", "float32", "Only a float32 triangle of the distances fits."))
            return PackedStress(targets, settings.n_components)
        note(choice)
        return Stress(targets, settings.n_components, choice.value, settings.weights)

    def _descend_ordinal(
        self, metric_stress: Stress, targets: Pairwise, starts: list[Start], stopping: Stopping
    ) -> tuple[OrdinalStress, Solution]:
        """Minimise non-metric stress; if groups collapse, again with some metric stress mixed in.

        Return the objective that was minimised last, and its solution. The solution's ``stress``
        is the non-metric one in both cases.
        """
        stress = OrdinalStress(metric_stress)
        with stage("descent"):
            solution = lowest_minimum(stress, starts, stopping)
            if stress.has_collapsed(solution.points):
                del stress  # frees its lists before the next are allocated
                stress = OrdinalStress(self.metric_stress(targets, "float64"), METRIC_SHARE)
                solution = lowest_minimum(stress, starts, stopping)
                solution = solution._replace(stress=stress.without_metric_share(solution.points))
        return stress, solution

    def _warn_about(self, solution: Solution, stress: Stress) -> None:
        """Warn of empty axes, of a descent that did not converge, and of collapsed groups."""
        n_filled_axes = int(np.count_nonzero(stress.ops.column_norms(solution.points)))
        count_with_empty_axes(self.settings.n_components, n_filled_axes)

        if not solution.converged:
            max_iter = self.settings.max_iter
            warn(f"MDS did not converge in {max_iter} iterations. Raise max_iter or eps.")
        if isinstance(stress, OrdinalStress) and stress.metric_share:
            warn(
                "The rows fall into groups that lie wholly apart, or one row is far from the rest. "
                "The order of the dissimilarities alone does not determine the groups' sizes and "
                "separation, so their values were used too. Fit a group by itself for its detail.",
                CollapseWarning,
            )

    def reported_stress(
        self, value: float, stress: Stress, points: Array, unit: float, sampling_factor: float = 1
    ) -> float:
        """Convert ``value``, which is ``stress(points)``, to the attribute ``stress_``.

        That is Sammon's stress, Kruskal's stress-1, or the raw stress in the input's units. If
        ``stress`` covers a sample, ``sampling_factor`` is the number of all pairs over its number.
        """
        settings = self.settings
        is_normalized = settings.normalized_stress
        if is_normalized == "auto":
            if settings.is_metric and settings.is_sammon:
                return value / stress.total  # with w = 1 / d, the total is the sum of the d
            is_normalized = not settings.is_metric

        if is_normalized and settings.is_metric:
            return math.sqrt(value / stress.sum_of_squared_distances(points))
        if is_normalized:
            return math.sqrt(value / stress.total)
        if settings.is_sammon:  # whose weights cancel one power of the unit
            return sampling_factor * value * unit
        return sampling_factor * value * unit * unit


def _normalized(points: Array, stress: Stress) -> tuple[Array, MonotoneMap | None]:
    """Centre a minimum of ``stress``. A non-metric one also gets its scale and its monotone map."""
    if not isinstance(stress, OrdinalStress):
        return points - stress.backend.column_means(points), None
    points = stress.rescaled(points)
    return points, stress.monotone_map(points)
