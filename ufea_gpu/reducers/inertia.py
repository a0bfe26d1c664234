"""The eigenvalues of non-Euclidean distances, in sum: what classical MDS's shares are shares of."""

import math
from typing import NamedTuple, Self

import numpy as np

from ..backends import Array, to_host
from ..data import Record, Rows
from ..data.distinct import unique_rows
from ..data.sampling import Sample, systematic_sample
from ..primitives.pairwise import Metric
from .dissimilarities import Dissimilarities

MOST_ROWS = 3000
ROWS_PER_LANDMARK = 6
FASTEST_GROWTH = 1.2  # of the gain from one doubling of the rows to the next


class Inertia(NamedTuple):
    """The sums of the positive eigenvalues, and of the negative ones' sizes."""

    positive: float
    negative: float

    @classmethod
    def of(cls, values: np.ndarray) -> Self:
        return cls(float(values[values > 0].sum()), float(-values[values < 0].sum()))


class InertiaSample(Record, kind="inertia-sample"):
    """Distinct rows, drawn by their numbers of copies, that stand for all of a fit's rows."""

    dissimilarities: Dissimilarities
    copies: Array  # of each
    weights: Array  # how many distinct rows each stands for; 1 if it was sure to be drawn

    @classmethod
    def of(cls, rows: Rows, metric: Metric, n_landmarks: int) -> Self:
        backend = rows.backend
        index, inverse = unique_rows(rows, metric.is_precomputed)
        count = min(MOST_ROWS, ROWS_PER_LANDMARK * n_landmarks)
        copies = backend.asarray(np.bincount(to_host(inverse)), "float64")
        drawn, weights = systematic_sample(backend, copies, count, backend.arange(0, len(index)))
        return cls(Dissimilarities.of(rows, metric, index[drawn]), copies[drawn], weights)

    def inertia(self, trace: float, unit: float) -> Inertia:
        """Estimate the sums for all rows, given their difference, the trace.

        The negative share grows with the number of distinct rows. It is measured on the quarters,
        the halves and the whole of the sample, and its gains are extended as a geometric series.
        """
        squares = (self.dissimilarities.among_training_rows().dense() / unit) ** 2
        weights = to_host(self.weights)
        masses = to_host(self.copies) * weights
        whole = _inertia(squares, masses)
        is_sure = np.isclose(weights, 1)
        uncertain = np.flatnonzero(~is_sure)
        if len(uncertain) < 4:
            return whole

        def negative_share(n_parts: int) -> float:
            sums = np.zeros(2)
            for first in range(n_parts):
                part = np.r_[np.flatnonzero(is_sure), uncertain[first::n_parts]]
                shares = masses[part] * np.where(is_sure[part], 1, n_parts)
                sums += _inertia(squares[np.ix_(part, part)], shares)
            positive, negative = sums
            return float(negative / (positive - negative))

        share = whole.negative / (whole.positive - whole.negative)
        of_halves = negative_share(2)
        gain = share - of_halves
        earlier_gain = of_halves - negative_share(4)
        if min(gain, earlier_gain) > 0:
            ratio = min(gain / earlier_gain, FASTEST_GROWTH)
            n_doublings = math.log2(weights[uncertain].mean())
            share += gain * _geometric_sum(ratio, n_doublings)
        return Inertia(trace * (1 + share), trace * share)


def _inertia(squares: np.ndarray, copies: np.ndarray) -> Inertia:
    """Decompose the Gram matrix of rows that each stand so many times."""
    roots = np.sqrt(copies)
    gram = Sample(None, copies).double_centered(-0.5 * squares) * roots * roots[:, None]
    return Inertia.of(np.linalg.eigvalsh(gram))


def _geometric_sum(ratio: float, count: float) -> float:
    """``ratio + ratio**2 + ... + ratio**count``, for a count that need not be whole."""
    return count if ratio == 1 else ratio * (1 - ratio**count) / (1 - ratio)
