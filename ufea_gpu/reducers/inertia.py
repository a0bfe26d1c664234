"""The total inertia of non-Euclidean distances, by which classical MDS judges its fit.

If the distances D are not Euclidean, the Gram matrix ``-H D^2 H / 2`` has negative eigenvalues. The
goodness of fit needs the sums of the positive and of the negative ones. A landmark fit knows only
their difference, the trace, so it estimates the two sums from a sample of the rows.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from ..backends import Array, to_host
from ..data import Record, Rows
from ..data.distinct import unique_rows
from ..data.sampling import Sample, systematic_sample
from ..primitives.pairwise import Metric
from .dissimilarities import Dissimilarities

MAX_SAMPLE_ROWS = 3000
SAMPLE_ROWS_PER_LANDMARK = 6
MAX_GROWTH_RATIO = 1.2  # between the negative share's increases over two successive doublings


class Inertia(NamedTuple):
    """The sum of the positive eigenvalues, and that of the negative ones' absolute values."""

    positive: float
    negative: float

    @classmethod
    def of(cls, eigenvalues: np.ndarray) -> Self:
        return cls(
            positive=float(eigenvalues[eigenvalues > 0].sum()),
            negative=float(-eigenvalues[eigenvalues < 0].sum()),
        )

    @property
    def negative_share(self) -> float:
        """The negative sum over the trace."""
        return self.negative / (self.positive - self.negative)


class InertiaSample(Record, kind="inertia-sample"):
    """A sample of the distinct training rows, with probabilities proportional to their counts."""

    dissimilarities: Dissimilarities  # among the sampled rows
    copies: Array  # how often each sampled row occurs in the training data
    weights: Array  # one over each row's probability of being drawn

    @classmethod
    def of(cls, rows: Rows, metric: Metric, n_landmarks: int) -> Self:
        """Draw the sample for a fit of ``rows`` on ``n_landmarks`` landmarks."""
        backend = rows.backend
        index, inverse = unique_rows(rows, metric.is_precomputed)
        copies = backend.asarray(np.bincount(to_host(inverse)), "float64")

        size = min(MAX_SAMPLE_ROWS, SAMPLE_ROWS_PER_LANDMARK * n_landmarks)
        drawn, weights = systematic_sample(backend, copies, size, backend.arange(0, len(index)))
        return cls(
            dissimilarities=Dissimilarities.of(rows, metric, index[drawn]),
            copies=copies[drawn],
            weights=weights,
        )

    def inertia(self, trace: float, unit: float) -> Inertia:
        """Estimate the inertia of all rows, whose distances over ``unit`` have this Gram ``trace``.

        The negative share grows with the number of distinct rows, so a sample understates it. It
        is measured on the quarters, the halves and the whole of the sample, and its increases are
        extrapolated to all rows as a geometric series.
        """
        squared_distances = (self.dissimilarities.among_training_rows().dense() / unit) ** 2
        weights = to_host(self.weights)
        masses = to_host(self.copies) * weights
        whole = _weighted_inertia(squared_distances, masses)

        is_certain = np.isclose(weights, 1)  # such rows belong to every part of the sample
        certain = np.flatnonzero(is_certain)
        uncertain = np.flatnonzero(~is_certain)
        if len(uncertain) < 4:  # too few to cut into quarters, so the sample is nearly all rows
            return whole

        def pooled_negative_share(n_parts: int) -> float:
            sums = np.zeros(2)
            for first in range(n_parts):
                part = np.r_[certain, uncertain[first::n_parts]]
                part_masses = masses[part] * np.where(is_certain[part], 1, n_parts)
                sums += _weighted_inertia(squared_distances[np.ix_(part, part)], part_masses)
            positive, negative = sums
            return float(Inertia(positive=positive, negative=negative).negative_share)

        share = whole.negative_share
        share_of_halves = pooled_negative_share(2)
        share_of_quarters = pooled_negative_share(4)
        last_increase = share - share_of_halves
        earlier_increase = share_of_halves - share_of_quarters
        if min(last_increase, earlier_increase) > 0:
            ratio = min(last_increase / earlier_increase, MAX_GROWTH_RATIO)
            n_doublings = math.log2(weights[uncertain].mean())
            share += last_increase * _geometric_sum(ratio, n_doublings)
        return Inertia(positive=trace * (1 + share), negative=trace * share)


def _weighted_inertia(squared_distances: np.ndarray, masses: np.ndarray) -> Inertia:
    """Return the inertia of a table in which row i is repeated ``masses[i]`` times.

    Its eigenvalues are those of ``M^(1/2) B M^(1/2)``, where M is the diagonal matrix of the masses
    and B is ``-D^2 / 2``, double-centred with them as weights.
    """
    roots = np.sqrt(masses)
    weighted_rows = Sample(index=None, weights=masses)
    gram = weighted_rows.double_centered(-0.5 * squared_distances) * roots * roots[:, None]
    return Inertia.of(np.linalg.eigvalsh(gram))


def _geometric_sum(ratio: float, count: float) -> float:
    """Return ``ratio + ratio^2 + ... + ratio^count``, for a ``count`` that need not be whole."""
    if ratio == 1:
        return count
    return ratio * (1 - ratio**count) / (1 - ratio)
