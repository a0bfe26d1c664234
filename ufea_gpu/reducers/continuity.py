"""What makes ``transform`` continuous at the training rows.

A training row is not its own neighbour, but is the nearest neighbour of a row beside it. So a
rule for new rows need not tend to the fitted position there. A Lipschitz bound makes it do so.
"""

from typing import NamedTuple

from ..backends import Array, Csr, ops_for
from ..primitives.pairwise import Metric


class LipschitzBound(NamedTuple):
    """The fitted positions, and what the bound needs to know of them."""

    coordinates: Array
    metric: Metric
    scales: Array | None = None  # of the axes, if those are arbitrary
    stretch: float = 1.0  # for a row whose neighbours are all equally far, and so show none

    def __call__(self, links: Csr, placed: Array) -> Array:
        """Keep each row near its nearest link's end, in step with that link's length.

        A typical new row stays where it is.
        """
        return ops_for(links.backend).lipschitz_projection(
            links, self.metric.is_squared, self.coordinates, self.scales, self.stretch, placed
        )
