"""Isomap's default graph: the densest one whose links do not cut across the manifold's folds.

One such short circuit ruins all the geodesics (Balasubramanian and Schwartz, 2002). It closes a
loop, so the geodesics G are no longer Euclidean, and ``-H G^2 H / 2`` has large negative
eigenvalues. Most short circuits run from a row at a thinly sampled edge to a row that has nearer
neighbours of its own. So we try keeping only mutual neighbours, and accept that graph if it removes
most of the negative eigenvalues.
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

MUTUAL_COUNTS = (10, 5)  # the k of the mutual k-nearest-neighbour graphs that are tried, in turn
ALWAYS_KEPT = 3  # nearest neighbours of each row, mutual or not
N_LANDMARKS = 32  # vertices among which the geodesics are measured

# Limits on `Geometry.negative_share`.
FLAT_SHARE = 0.05  # a sampled sheet has 0.01 to 0.03, and a loop over 0.1
DECISIVE_GAIN = 4  # the factor by which a sparser graph must reduce it

# A true ring also flattens when links are removed, since it breaks. These limits recognise that.
RING_RADIUS_RATIO = 0.78  # a sampled ring has 0.8 to 0.95, a roll with short circuits 0.6 to 0.8
BAND_EIGENVALUE_RATIO = 0.04  # that of a band which is five times as long as it is wide
OPENED_RING_GROWTH = 2.6  # cutting doubles the diameter, and fewer links lengthen paths a little


class MutualLinks(Record, kind="mutual-links"):
    """The rule of a mutual k-nearest-neighbour graph, with k as ``count``.

    A link is kept if each end is among the k nearest of the other, or if it leads to one of a
    row's ``ALWAYS_KEPT`` nearest neighbours.
    """

    count: int
    reaches: Array  # each vertex's distance to its k-th neighbour
    rtol: float  # lengths that differ by a smaller share are equal

    def keeps(self, links: Graph) -> Array:
        """Return a mask of the ``links`` to keep. They start at vertices or at new rows."""
        xp = links.backend.xp
        rows = links.rows
        mutual_limits = xp.minimum(links.kth_lengths(self.count)[rows], self.reaches[links.columns])
        limits = xp.maximum(mutual_limits, links.kth_lengths(ALWAYS_KEPT)[rows])
        return links.data <= limits * (1 + self.rtol)

    def renumbered(self, order: Array) -> Self:
        """Return the same rule for a graph whose vertex i was vertex ``order[i]``."""
        return replace(self, reaches=self.reaches[order])


class Geometry(NamedTuple):
    """The shape of a graph, from classical scaling of the geodesics among a few landmarks."""

    negative_share: float  # the norm of the negative eigenvalues over the norm of all
    eigenvalue_ratio: float  # the second largest eigenvalue over the largest
    radius_ratio: float  # the radius (least eccentricity) over the diameter: 1 on a ring
    diameter: float

    @classmethod
    def of(cls, graph: Graph, landmarks: Array, is_kept: Array | None = None) -> Self:
        """Measure ``graph``, or only its links that the mask ``is_kept`` marks."""
        geodesics = _landmark_geodesics(graph, landmarks, is_kept)
        eccentricities = geodesics.max(axis=1)
        diameter = float(eccentricities.max())

        centering = np.eye(len(geodesics)) - 1 / len(geodesics)
        gram = -0.5 * centering @ (geodesics / diameter) ** 2 @ centering
        eigenvalues = np.linalg.eigvalsh(gram)
        negative_norm = np.linalg.norm(eigenvalues[eigenvalues < 0])
        return cls(
            negative_share=float(negative_norm / np.linalg.norm(eigenvalues)),
            eigenvalue_ratio=float(eigenvalues[-2] / eigenvalues[-1]),
            radius_ratio=float(eccentricities.min()) / diameter,
            diameter=diameter,
        )

    def unrolls(self, original: Self) -> bool:
        """Return whether this geometry is ``original`` without its short circuits.

        It must be much flatter, and not merely a ring that has broken at its widest gap.
        """
        is_much_flatter = DECISIVE_GAIN * self.negative_share < original.negative_share
        is_broken_ring = (
            original.radius_ratio > RING_RADIUS_RATIO
            and self.eigenvalue_ratio < BAND_EIGENVALUE_RATIO
            and self.diameter < OPENED_RING_GROWTH * original.diameter
        )
        return is_much_flatter and not is_broken_ring


def _landmark_geodesics(graph: Graph, landmarks: Array, is_kept: Array | None) -> np.ndarray:
    """Return the lengths of the shortest paths between all pairs of ``landmarks``.

    Removing the links outside the mask ``is_kept`` might disconnect the graph. Instead each gets a
    penalty that exceeds any path's length, so a path takes as few of them as it can. The remainder
    after division by the penalty is then the path's true length.
    """
    penalty = graph.shape[0] * float(graph.data.max())
    if is_kept is not None:
        graph = graph.with_data(graph.backend.xp.where(is_kept, graph.data, graph.data + penalty))
    paths = Geodesics(graph.symmetrized(), landmarks, landmarks, "float64")
    return to_host(paths.tile(ALL, slice(0, len(landmarks)))) % penalty


@stage("short circuits")
def without_short_circuits(
    graph: Graph, neighborhood: Neighborhood
) -> tuple[Graph, MutualLinks | None]:
    """Remove the short circuits from a connected neighbour graph, if it has any.

    Return the sparser graph, which is connected too, and the rule that thins the links of new rows
    in the same way. If nothing was removed, return ``graph`` and None.
    """
    backend = graph.backend
    n_vertices = graph.shape[0]
    if n_vertices < N_LANDMARKS:
        return graph, None

    # The keys measure density, so these landmarks do not depend on the order of rows or columns.
    ties = cast(TieRule, neighborhood.ties)
    by_density = backend.xp.argsort(ties.keys, stable=True)
    landmarks = by_density[evenly_spaced(backend, n_vertices, N_LANDMARKS)]
    original = Geometry.of(graph, landmarks)
    if original.negative_share < FLAT_SHARE:
        return graph, None

    for count in MUTUAL_COUNTS:
        mutual = MutualLinks(count=count, reaches=graph.kth_lengths(count), rtol=ties.rtol)
        is_kept = mutual.keeps(graph)
        if Geometry.of(graph, landmarks, is_kept).unrolls(original):
            # If the kept links fall into components, the shortest removed links join them.
            known = StoredDistances(graph.symmetrized(), symmetric=True, numbers=neighborhood.index)
            sparser, _ = join_components(graph.select(is_kept), known, directed=False, ties=ties)
            return sparser, mutual
    return graph, None
