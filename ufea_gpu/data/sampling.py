"""Samples with unequal chances, drawn without a seed."""

from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend, to_host


class Sample(NamedTuple):
    """Row numbers, and how many rows each stands for."""

    index: Array
    weights: Array

    def mean(self, values: Array) -> Array:
        """Estimate the mean over all rows, from the values at the sampled ones."""
        return self.weights @ values / self.weights.sum()

    def double_centered(self, matrix: Array) -> Array:
        """Estimate a symmetric matrix's double-centred entries among the sampled rows."""
        means = self.mean(matrix)
        return matrix - means - means[:, None] + self.mean(means)


def shares(backend: Backend, sizes: Array) -> Array:
    """Scale non-negative sizes to a sum of 1, unless all are zero."""
    total = sizes.sum(axis=0)
    return sizes / backend.xp.where(total > 0, total, 1.0)


def systematic_sample(backend: Backend, importance: Array, count: int, order: Array) -> Sample:
    """Draw distinct rows evenly along an order, with chances in proportion to positive sizes.

    A row whose chance would pass 1 is certain, and stands for itself alone.
    """
    xp = backend.xp
    count = min(count, len(order))
    sizes = importance[order]
    steps = np.arange(count)
    # If the j largest are certain, the rest share count - j. The true j gives them the most.
    tails = to_host(xp.cumulative_sum(xp.sort(sizes, stable=False))[-count:])[::-1]
    chances = sizes * float(np.max((count - steps) / tails))
    chances = xp.where(chances < 1, chances, 1.0)
    places = xp.searchsorted(xp.cumulative_sum(chances), backend.asarray(steps + 0.49))
    return Sample(order[places], 1 / chances[places])
