"""Non-metric stress, in which only the order of the dissimilarities counts (Kruskal, 1964).

With ``e_ij = |y_i - y_j|``, the square of Kruskal's stress-1 is ``sum w (e - h)^2 / sum w e^2``.
The disparities h are the isotonic regression of the distances e on the dissimilarities d.
"""

import math

import numpy as np

from ...backends import Array, Backend, to_host
from ...data import Record
from .ranked_pairs import find_ties, rank_pairs, tie_tolerance
from .stress import Stress

N_KNOTS = 1000  # the evenly spaced ranks at which the curve from d to h is sampled
# Groups have collapsed if, from some rank to COLLAPSE_WINDOW times that rank, the disparities grow
# COLLAPSE_JUMP times as much as the dissimilarities. Among scattered points both grow smoothly.
COLLAPSE_WINDOW = 1.25
COLLAPSE_JUMP = 5
METRIC_SHARE = 0.2  # the share of metric stress that is mixed in after a collapse


class CollapseWarning(UserWarning):
    """The order of the dissimilarities left non-metric MDS free to shrink groups to points."""


class MonotoneMap(Record, kind="monotone-map"):
    """The fitted non-decreasing map from a dissimilarity to a target distance.

    It is linear between its knots, of which the first is (0, 0), and proportional beyond the last.
    """

    inputs: Array
    outputs: Array

    def __call__(self, backend: Backend, dissimilarities: Array) -> Array:
        inputs = self.inputs
        outputs = self.outputs
        inner_slopes = (outputs[1:] - outputs[:-1]) / (inputs[1:] - inputs[:-1])
        last_slope = outputs[-1:] / inputs[-1:]
        slopes = backend.xp.concat([inner_slopes, last_slope])

        knot = backend.xp.searchsorted(inputs, dissimilarities, side="right") - 1
        return outputs[knot] + slopes[knot] * (dissimilarities - inputs[knot])


class OrdinalStress(Stress):
    """The square of stress-1, times ``sum w d^2`` so that it has the scale of metric stress.

    Tied dissimilarities may get different disparities at no cost (Kruskal's primary approach).

    It takes over the pairs of ``metric_stress``, which is unusable afterwards. With a
    ``metric_share`` m, the disparities are ``(1 - m) h + m b d``, where ``b d`` is the multiple of
    the dissimilarities that best fits the distances. That mixes the two stresses as 1 - m to m.
    """

    is_metric = False

    def __init__(self, metric_stress: Stress, metric_share: float = 0.0) -> None:
        backend = metric_stress.backend
        self.backend = backend
        self.ops = metric_stress.ops
        self.row_weights = metric_stress.row_weights
        self.total = metric_stress.total
        self.metric_share = metric_share

        ranked = rank_pairs(metric_stress)
        self._pairs = ranked.pairs
        self._weights = ranked.weights
        self._targets = ranked.targets if metric_share else None  # else only their order is needed

        last_rank = len(ranked.targets) - 1
        self._host_knot_ranks = np.unique(np.linspace(0, last_rank, N_KNOTS).astype(np.int64))
        self._knot_ranks = backend.asarray(self._host_knot_ranks)
        self._knot_targets = to_host(ranked.targets[self._knot_ranks])

        self._tie_rtol = tie_tolerance(backend, ranked.targets)
        self._ties = find_ties(backend, ranked.targets, self._tie_rtol)

    def __call__(self, points: Array) -> tuple[Array, Array]:
        """Return the stress of an (n, k) configuration, and its gradient of the same shape."""
        distances = self._distances(points)
        residuals = self._disparities(distances)
        self.backend.xp.subtract(distances, residuals, out=residuals)  # in place, to save a list

        denominator = self._dot(distances, distances)
        if denominator == 0:  # all the points coincide
            denominator = math.nan
        if self.metric_share:
            # Each part of the disparities is a projection of e on a cone, whose residual r has
            # r.r = r.e. So this is the mixture of the two sums of squares.
            numerator = self._dot(residuals, distances)
        else:
            numerator = self._dot(residuals, residuals)
        squared_stress = numerator / denominator

        # This overwrites each residual with the factor of y_i - y_j in the gradient.
        self.ops.ordinal_strengths(residuals, distances, self._weights, squared_stress)
        gradient = self.ops.pair_gradient(points, self._pairs, residuals)
        return squared_stress * self.total, gradient * (2 * self.total / denominator)

    def sum_of_squared_distances(self, points: Array) -> float:
        """Return ``sum w |y_i - y_j|^2``."""
        distances = self._distances(points)
        return self._dot(distances, distances)

    def without_metric_share(self, points: Array) -> float:
        """Return the value that this stress would have with a ``metric_share`` of 0."""
        distances = self._distances(points)
        residuals = distances - self._isotonic_regression(distances)
        return self._dot(residuals, residuals) / self._dot(distances, distances) * self.total

    def monotone_map(self, points: Array) -> MonotoneMap:
        """Fit the map from dissimilarities to targets at which ``points`` minimise metric stress.

        The targets are the disparities over ``1 - stress^2``, since the regression shrinks them.
        A new row can then be placed by metric stress.
        """
        distances = self._distances(points)
        disparities = self._disparities(distances)
        stretch = self._dot(distances, distances) / self._dot(distances, disparities)
        inputs = self._knot_targets
        outputs = to_host(disparities[self._knot_ranks] * stretch)

        # Tied knots merge into their mean. Group 0 holds any at zero, and becomes the origin.
        starts_group = np.diff(inputs, prepend=0) > self._tie_rtol * inputs
        groups = np.cumsum(starts_group)
        means = np.bincount(groups, outputs)[1:] / np.bincount(groups)[1:]
        curve = MonotoneMap(inputs=np.r_[0, inputs[starts_group]], outputs=np.r_[0, means])
        return curve.to(self.backend)

    def has_collapsed(self, points: Array) -> bool:
        """Detect a degenerate solution, in which whole groups of rows have shrunk to points.

        Its disparities jump between the pairs within groups and the pairs across them.
        """
        ranks = self._host_knot_ranks
        targets = self._knot_targets
        disparities = to_host(self._disparities(self._distances(points))[self._knot_ranks])

        later = np.searchsorted(ranks, COLLAPSE_WINDOW * ranks)
        later = np.minimum(later, len(ranks) - 1)
        # The two growth factors are cross-multiplied, since their denominators may be zero.
        is_jump = disparities[later] * targets > COLLAPSE_JUMP * disparities * targets[later]
        # A jump among the n / 2 closest pairs involves too few to be a collapse of groups.
        has_enough_pairs = 2 * ranks >= len(points)
        return bool(is_jump[has_enough_pairs].any())

    def _distances(self, points: Array) -> Array:
        """Return each pair's distance, after sorting each group of tied pairs by that distance."""
        distances = self.ops.pair_lengths(points, self._pairs)
        for ties in self._ties:
            self.ops.sort_ties(ties, distances, self._pairs, self._weights)
        return distances

    def _disparities(self, distances: Array) -> Array:
        """Return the isotonic regression h of the distances, or ``(1 - m) h + m b d``."""
        disparities = self._isotonic_regression(distances)
        if self._targets is not None:
            factor = self.metric_share * self._dot(distances, self._targets) / self.total  # m b
            disparities *= 1 - self.metric_share
            disparities += self._targets * factor
        return disparities

    def _isotonic_regression(self, distances: Array) -> Array:
        largest_tie = max((ties.longest for ties in self._ties), default=1)
        return self.ops.isotonic(distances, self._weights, largest_tie)

    def _dot(self, first: Array, second: Array) -> float:
        """Return ``sum w first second`` over the pairs."""
        weighted = second if self._weights is None else second * self._weights
        return float(self.backend.dots(first[None], weighted[None], 1)[0])
