"""The Lipschitz bound that makes ``transform`` continuous at the training rows.

In a fit, a row is not its own neighbour. But it is the nearest neighbour of a new row beside it, so
an out-of-sample formula need not tend to the fitted position as the new row approaches. We enforce
``|y - y_1| <= L |x - x_1|``, where x_1 is the training row nearest to x, y_1 is its fitted
position, and L is a multiple of how much the fit stretches distances around x_1.
"""

from typing import NamedTuple

from ..backends import Array, Csr, ops_for
from ..primitives.pairwise import Metric


class LipschitzBound(NamedTuple):
    """Projects the position of each new row on the ball ``|y - y_1| <= L |x - x_1|``."""

    coordinates: Array  # the fitted positions, of shape (n_vertices, n_components)
    metric: Metric  # in which the links were measured
    scales: Array | None = None  # divisors of the axes, for a method whose axes have no unit
    stretch: float = 1.0  # assumed where a row's links are equally long, and so give no estimate

    def __call__(self, links: Csr, placed: Array) -> Array:
        """Return the positions ``placed``, each moved into its ball. Most lie inside already.

        Row i of ``links`` holds new row i's distances to its neighbours, nearest first.
        """
        return ops_for(links.backend).lipschitz_projection(
            links, self.metric.is_squared, self.coordinates, self.scales, self.stretch, placed
        )
