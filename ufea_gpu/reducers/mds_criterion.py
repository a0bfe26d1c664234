"""Which stress MDS minimises, and the number that it reports."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..backends import Array
from ..primitives.distances import Distances
from ..primitives.parameters import random_generator
from ..primitives.stress import Objective, OrdinalStress, Stress, pair_weights

STRESS_SAMPLE = 3000


@dataclass
class Criterion:
    """Targets and points are in ``unit``; what is reported is in the user's units."""

    is_metric: bool
    is_sammon: bool
    normalized: str | bool
    unit: float

    def metric_stress(
        self, distances: Distances, n_axes: int, weights: Array | None = None
    ) -> Stress:
        backend, targets = distances.backend, distances.matrix()
        if self.unit != 1:
            targets /= self.unit
        weights = pair_weights(backend, targets, self.is_sammon, weights)
        return Stress(backend, targets, weights, n_axes)

    def objective(self, stress: Stress) -> Objective:
        return stress if self.is_metric else OrdinalStress(stress)

    def reported(
        self, value: float, stress: Objective, points: np.ndarray, more_pairs: float = 1
    ) -> float:
        is_auto = self.normalized == "auto"
        if is_auto and self.is_metric and self.is_sammon:
            return value / stress.total
        if not self.is_metric if is_auto else self.normalized:
            spread = stress.spread(points) if self.is_metric else stress.total
            return float(np.sqrt(value / spread))
        return more_pairs * value * self.unit * (1 if self.is_sammon else self.unit)

    def estimated(self, among: Callable[[np.ndarray], Distances], points: np.ndarray) -> float:
        """Estimate what would be reported for all pairs, from the pairs of a random sample."""
        n_rows, size = len(points), min(len(points), STRESS_SAMPLE)
        sample = random_generator(None).choice(n_rows, size, replace=False)
        stress = self.objective(self.metric_stress(among(sample), points.shape[1]))
        more_pairs = n_rows * (n_rows - 1) / (size * (size - 1))
        return self.reported(stress(points[sample])[0], stress, points[sample], more_pairs)
