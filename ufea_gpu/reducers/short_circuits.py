"""Isomap's default graph: the densest one whose links do not cut across the manifold's folds.

One such short circuit ruins all the geodesics (Balasubramanian and Schwartz, 2002). It closes a
loop, so it shows as negative eigenvalues in their classical scaling. Most run from a row at a
thinly sampled edge to a row that has nearer neighbours of its own, and so are not mutual.
"""

from dataclasses import replace
from typing import NamedTuple, Self, cast

import numpy as np

from ..backends import Array, to_host
from ..data import ALL, Record, evenly_spaced
from ..primitives.graph import Graph
from ..primitives.neighbors.components import join_components
from ..primitives.neighbors.ties import TieRule
from ..primitives.pairwise import StoredDistances
from ..primitives.paths import Geodesics
from ..progress import stage
from .neighborhood import Neighborhood

MUTUAL_COUNTS = (10, 5)  # the sparser graphs that are tried, in turn
ALWAYS_KEPT = 3  # of each row's nearest neighbours
LANDMARKS = 32
FLAT_SHARE = 0.05  # of negative eigenvalues; a sampled sheet has 0.01 to 0.03, and a loop over 0.1
DECISIVE_GAIN = 4  # a sparser graph must divide that share by so much
RING_EVENNESS = 0.78  # a sampled ring has 0.8 to 0.95, and a roll with short circuits 0.6 to 0.8
BAND_SHARE = 0.04  # the second eigenvalue's share of the first, in a band five times its width
OPENED_RING = 2.6  # cut open, a ring is twice as long, and its paths on fewer links a little more


class MutualLinks(Record, kind="mutual-links"):
    """Keeps a link if each end is among the other's nearest, or if it is among the very first."""

    count: int
    reaches: Array  # each vertex's distance to the last of so many neighbours
    rtol: float

    def keeps(self, links: Graph) -> Array:
        """Mark among the vertices' links, or those of new rows to them."""
        xp = links.backend.xp
        rows = links.rows
        mutual = xp.minimum(links.kth_lengths(self.count)[rows], self.reaches[links.columns])
        limits = xp.maximum(mutual, links.kth_lengths(ALWAYS_KEPT)[rows])
        return links.data <= limits * (1 + self.rtol)

    def renumbered(self, order: Array) -> Self:
        return replace(self, reaches=self.reaches[order])


class Geometry(NamedTuple):
    """What classical scaling says of the geodesics among some landmarks."""

    negative_share: float  # the norm of the negative eigenvalues, over that of all
    second_share: float  # the second eigenvalue over the first
    evenness: float  # the least distance from a landmark to its farthest, over the greatest
    diameter: float

    @classmethod
    def of(cls, graph: Graph, landmarks: Array, is_kept: Array | None = None) -> Self:
        """Measure along the kept links, and along as few others as it takes to connect them."""
        toll = graph.shape[0] * float(graph.data.max())  # more than any path's length
        if is_kept is not None:
            graph = graph.with_data(graph.backend.xp.where(is_kept, graph.data, graph.data + toll))
        paths = Geodesics(graph.symmetrized(), landmarks, landmarks, "float64")
        geodesics = to_host(paths.tile(ALL, slice(0, len(landmarks)))) % toll
        diameter = float(geodesics.max())
        centering = np.eye(len(geodesics)) - 1 / len(geodesics)
        values = np.linalg.eigvalsh(-0.5 * centering @ (geodesics / diameter) ** 2 @ centering)
        return cls(
            negative_share=float(np.linalg.norm(values[values < 0]) / np.linalg.norm(values)),
            second_share=float(values[-2] / values[-1]),
            evenness=float(geodesics.max(axis=1).min()) / diameter,
            diameter=diameter,
        )

    def unrolls(self, other: Self) -> bool:
        """Say if this is the flat form of a folded manifold.

        A ring that has merely broken at the widest gap between its rows is not.
        """
        is_broken_ring = (
            other.evenness > RING_EVENNESS
            and self.second_share < BAND_SHARE
            and self.diameter < OPENED_RING * other.diameter
        )
        return DECISIVE_GAIN * self.negative_share < other.negative_share and not is_broken_ring


@stage("short circuits")
def without_short_circuits(
    graph: Graph, neighborhood: Neighborhood
) -> tuple[Graph, MutualLinks | None]:
    """Give a connected graph as it is, or a sparser one that unrolls it, with the rule for that."""
    backend = graph.backend
    size = graph.shape[0]
    ties = cast(TieRule, neighborhood.ties)
    if size < LANDMARKS:
        return graph, None
    # In order of density, the landmarks do not depend on the order of the rows or columns.
    landmarks = backend.xp.argsort(ties.keys, stable=True)[evenly_spaced(backend, size, LANDMARKS)]
    folded = Geometry.of(graph, landmarks)
    if folded.negative_share < FLAT_SHARE:
        return graph, None

    for count in MUTUAL_COUNTS:
        mutual = MutualLinks(count, graph.kth_lengths(count), ties.rtol)
        is_kept = mutual.keeps(graph)
        if Geometry.of(graph, landmarks, is_kept).unrolls(folded):
            known = StoredDistances(graph.symmetrized(), True, neighborhood.index)
            sparser, _ = join_components(graph.select(is_kept), known, False, ties)
            return sparser, mutual
    return graph, None
