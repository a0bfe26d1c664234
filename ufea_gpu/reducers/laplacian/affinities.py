"""Edge weights for Laplacian eigenmaps."""

import math
import sys
from typing import Self

import numpy as np
from scipy.sparse import csgraph

from ...backends import Array, Csr, ops_for, spans, to_host
from ...data import Record, Rows, SparseRows
from ...primitives.graph import Graph
from ...primitives.pairwise import Pairwise, check_not_negative, check_symmetric

# Of the heaviest edge: what a link weighs that only keeps the graph in one piece.
WEAK_LINK = 1e-4
LIGHTEST = 1e-8  # under a width that the user chose; the eigensolver could not tell less from none
LOWEST_HEIGHT = 0.5
SPREAD_SAMPLE = 1000


class LocalHeatKernel(Record, kind="local-heat-kernel"):
    """``exp(-length**2 / (2 * width**2))``, where a row's width is its k-th neighbour's distance.

    So outliers stay linked to the other rows (Zelnik-Manor and Perona, 2004). A wide row's weights
    are lower by the square of its width over the median one, as in a density estimate, but at most
    by half. That keeps stray rows between two clusters from merging them.
    """

    n_neighbors: int
    width: float  # the median one

    def weigh(self, graph: Graph) -> Graph:
        """Weigh a graph whose rows are sorted by length."""
        backend = graph.backend
        rows = graph.rows
        widths = backend.at_least(graph.kth_lengths(self.n_neighbors), sys.float_info.min)
        weights = _gaussian(graph, widths[rows], WEAK_LINK)
        shares = self.width / backend.at_least(widths, self.width)
        heights = backend.at_least(shares * shares, LOWEST_HEIGHT)
        return weights.with_data(weights.data * heights[rows])


class HeatKernel(Record, kind="heat-kernel"):
    """``exp(-length**2 / (2 * width**2))``, above a floor. Without a width, every edge weighs 1."""

    width: float | None
    floor: float

    @classmethod
    def fit(cls, graph: Graph, width: float, lightest: float) -> Self:
        shortest = float(graph.data.min()) / width if width else math.inf
        heaviest = math.exp(-0.5 * shortest * shortest)
        floor = lightest * heaviest
        if not floor > 1e-300:
            raise ValueError(
                f"sigma={width:g} is so small beside the distances between neighbours (median "
                f"{graph.backend.median(graph.data):g}) that every weight is zero. Raise it, or "
                "use affinity='connectivity'."
            )
        return cls(width, floor)

    def weigh(self, graph: Graph) -> Graph:
        return _gaussian(graph, self.width or math.inf, self.floor)


def _gaussian(graph: Graph, widths: Array | float, least: float) -> Graph:
    backend = graph.backend
    exponents = graph.data / widths
    ops_for(backend).scaled_square(exponents[None], -0.5)
    return graph.with_data(backend.at_least(backend.xp.exp(exponents), least))


def silverman_width(distances: Pairwise) -> float:
    """Apply Silverman's rule to a spread that outliers do not move: median distance / sqrt 2."""
    backend = distances.backend
    xp = distances.backend.xp
    size = distances.shape[0]
    sample = backend.arange(0, size)[:: -(-size // SPREAD_SAMPLE)]
    medians = backend.empty(len(sample))
    for span in spans(len(sample), backend.budget.panel_height(size, distances.depth)):
        tile = distances.tile(sample[span], slice(0, size))
        medians[span] = xp.sort(tile, axis=1, stable=False)[:, size // 2]
    width = 1.06 * size**-0.2 * backend.median(medians) / math.sqrt(2)
    if not math.isfinite(width):
        raise ValueError("sigma='silverman' needs every distance, not a sparse graph. Use 'auto'.")
    return width


def checked_affinities(rows: Rows, is_training: bool) -> Graph:
    if is_training:
        check_symmetric(rows, "affinities")
    check_not_negative(rows, "affinity")
    if isinstance(rows, SparseRows):
        weights = Graph.of(rows.backend, rows.values.select(rows.values.data > 0))
    else:
        cells = rows.backend.xp.nonzero(rows.values > 0)
        weights = Graph.from_entries(rows.backend, (*cells, rows.values[cells]), rows.shape)
    weights = weights.astype("float64")
    return (weights + weights.T) * 0.5 if is_training else weights


def join_weakly(weights: Graph) -> tuple[Graph, int]:
    """Link each component to the largest by a light edge, there being no distances to go by."""
    if weights.is_connected(directed=False):
        return weights, 1
    backend = weights.backend
    n_components, labels = csgraph.connected_components(weights.to_scipy(), directed=False)
    by_degree = np.argsort(-to_host(weights.row_sums()), kind="stable")
    hubs = by_degree[np.unique(labels[by_degree], return_index=True)[1]]
    center = hubs[np.bincount(labels).argmax()]
    others = backend.asarray(hubs[hubs != center])
    light = backend.full(len(others), WEAK_LINK * float(weights.data.max()))
    links = Csr.from_entries(backend, (others, others * 0 + int(center), light), weights.shape)
    return weights + links + links.T, n_components
