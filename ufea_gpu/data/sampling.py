"""Deterministic systematic sampling of rows, with probabilities proportional to size."""

from typing import NamedTuple

import numpy as np

from ..backends import Array, Backend, to_host

# Where the grid of a systematic sample starts. It is just off 1/2, at which equal probabilities
# would often put a point on the boundary of two rows, and leave the choice to rounding.
GRID_START = 0.49


class Sample(NamedTuple):
    """A weighted sample of rows."""

    index: Array
    weights: Array  # how many rows each stands for: 1 / its inclusion probability

    def mean(self, values: Array) -> Array:
        """Estimate the mean over all rows, from ``values`` at the sampled ones."""
        return self.weights @ values / self.weights.sum()

    def double_centered(self, matrix: Array) -> Array:
        """Double-centre the sampled rows and columns of a symmetric matrix, by estimated means."""
        means = self.mean(matrix)
        return matrix - means - means[:, None] + self.mean(means)


def shares(backend: Backend, sizes: Array) -> Array:
    """Divide non-negative ``sizes`` by their sum along the first axis. All zeros stay zeros."""
    total = sizes.sum(axis=0)
    return sizes / backend.xp.where(total > 0, total, 1.0)


def systematic_sample(backend: Backend, importance: Array, count: int, order: Array) -> Sample:
    """Draw ``count`` distinct rows, each with probability min(1, c * importance).

    ``importance`` is positive, and c makes the probabilities add up to ``count``. They are laid end
    to end in the given ``order`` of the rows, and a grid of spacing 1 picks the sample.
    """
    xp = backend.xp
    count = min(count, len(order))
    ordered_importance = importance[order]
    steps = np.arange(count)

    # If the j most important rows have probability 1, the rest share count - j, so c is count - j
    # over their total importance. The right j is the one that gives the largest c.
    running_totals = xp.cumulative_sum(xp.sort(ordered_importance, stable=False))
    totals_of_rest = to_host(running_totals[-count:])[::-1]
    factor = float(np.max((count - steps) / totals_of_rest))
    probabilities = ordered_importance * factor
    probabilities = xp.where(probabilities < 1, probabilities, 1.0)

    grid = backend.asarray(steps + GRID_START)
    picked = xp.searchsorted(xp.cumulative_sum(probabilities), grid)
    return Sample(index=order[picked], weights=1 / probabilities[picked])
