"""One run of MDS, on all rows or on landmarks: distances, starts, descent."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from .ordinal import METRIC_SHARE, CollapseWarning, OrdinalStress
from .starts import Starts
from .stress import PackedStress, Stress

MOST_STARTS = 20  # as vegan's metaMDS takes
MOST_STARTS_ROWS = 60  # on more rows, the starts together take as much work as on so many
FLOAT32_SHARE = 1e-4  # the least `Stress.fine_share` at which float32 resolves the short distances


class Settings(NamedTuple):
    """The checked parameters of `MDS`."""

    n_components: int
    is_metric: bool
    weights: str | Pairwise | None  # "sammon", or a weight for each pair
    init: Any
    n_init: int | str
    max_iter: int
    eps: float
    normalized_stress: str | bool
    random_state: Any

    @property
    def is_sammon(self) -> bool:
        return isinstance(self.weights, str)


@dataclass(frozen=True)
class Scaling:
    """The rows, their distances and the settings, from which any subset can be fitted."""

    rows: Rows
    metric: Metric
    distances: Pairwise  # among all the rows
    settings: Settings

    def fit(self, landmarks: Array | None = None, warm_start: Array | None = None) -> MdsFit:
        """Minimise the stress of the listed rows, or with None of all."""
        settings = self.settings
        distances = self.distances
        if landmarks is not None:
            distances = distances.take(landmarks, landmarks)
        unit = distances.unit()
        targets = distances / unit

        k = settings.n_components
        starts = Starts(self.rows, self.metric, landmarks, settings.init, k, warm_start)
        stress, stopping = self._stress_and_stopping(targets)
        # Non-metric stress has many minima, so the classical start does not suffice for it.
        explores = not settings.is_metric and starts.is_classical and warm_start is None
        initial = starts.listed(
            stress,
            unit,
            count=self._count_starts(targets.shape[0], explores),
            seed=settings.random_state,
            steps_across=explores and settings.n_init != 1,
        )
        if not settings.is_metric:
            stress = OrdinalStress(stress)

        with stage("descent"):
            solution = lowest_minimum(stress, initial, stopping)
            if isinstance(stress, OrdinalStress) and stress.has_collapsed(solution.points):
                del stress  # before the next takes as much memory
                stress = OrdinalStress(self.metric_stress(targets, "float64"), METRIC_SHARE)
                solution = lowest_minimum(stress, initial, stopping)
                solution = solution._replace(stress=stress.ordinal_part(solution.points))
        self._warn_of(solution, stress)

        points, monotone = stress.centered_with_map(solution.points)
        return MdsFit(
            dissimilarities=Dissimilarities.of(self.rows, self.metric, landmarks),
            landmarks=landmarks,
            points=points,
            unit=unit,
            is_sammon=settings.is_sammon,
            monotone=monotone,
            stress=self.reported_stress(solution.stress, stress, points, unit),
            n_iter=solution.n_iter,
        )

    def _stress_and_stopping(self, targets: Pairwise) -> tuple[Stress, Stopping]:
        """Store the targets, in float64 if float32 would lose the short ones beside a wild one."""
        stress = self.metric_stress(targets, targets.dtype)
        stopping = Stopping(self.settings.max_iter, self.settings.eps, stress.fine_share())
        may_be_float32 = self.settings.is_metric and targets.dtype == "float32"
        if may_be_float32 and stopping.fine_share < FLOAT32_SHARE:
            if stress.dtype == "float32":
                note(Fallback("dtype", "float32", "A few long distances dwarf the others."))
                note(Choice("dtype", "float64", "Float32 could not serve."))
            del stress  # before the next takes as much memory
            stress = self.metric_stress(targets, "float64")
        return stress, stopping

    @stage("distances")
    def metric_stress(self, targets: Pairwise, dtype: str) -> Stress:
        """Store the targets of rows of that type: whole, or as a triangle if memory is short."""
        settings = self.settings
        backend = targets.backend
        problem = Problem(
            Task.STRESS if settings.is_metric else Task.ORDINAL_STRESS,
            *targets.shape,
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

    def _count_starts(self, n_rows: int, explores: bool) -> int:
        if self.settings.n_init != "auto":
            return int(self.settings.n_init)
        if not explores:
            return 1
        affordable = MOST_STARTS * MOST_STARTS_ROWS**2 // n_rows**2
        return max(1, min(MOST_STARTS, affordable))

    def _warn_of(self, solution: Solution, stress: Stress) -> None:
        n_filled = int(np.count_nonzero(stress.ops.column_lengths(solution.points)))
        count_with_empty_axes(self.settings.n_components, n_filled)
        if not solution.converged:
            max_iter = self.settings.max_iter
            warn(f"MDS did not converge in {max_iter} iterations. Raise max_iter or eps.")
        if stress.metric_share:
            warn(
                "The rows fall into groups that lie wholly apart, or one row is far from the rest. "
                "The order of the dissimilarities alone does not determine the groups' sizes and "
                "separation, so their values were used too. Fit a group by itself for its detail.",
                CollapseWarning,
            )

    def reported_stress(
        self, value: float, stress: Stress, points: Array, unit: float, pairs_per_pair: float = 1
    ) -> float:
        """Turn the value of a stress into ``stress_``. Each of its pairs stands for so many."""
        settings = self.settings
        is_normalized = settings.normalized_stress
        if is_normalized == "auto":
            if settings.is_metric and settings.is_sammon:
                return value / stress.total
            is_normalized = not settings.is_metric
        if is_normalized:  # Kruskal's stress-1
            squared_distances = stress.spread(points) if settings.is_metric else stress.total
            return math.sqrt(value / squared_distances)
        if settings.is_sammon:  # whose weights cancel one power of the unit
            return pairs_per_pair * value * unit
        return pairs_per_pair * value * unit * unit
