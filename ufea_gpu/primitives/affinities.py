"""Edge weights for Laplacian eigenmaps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..backends import spans
from .distances import Distances, check_not_negative, check_symmetric
from .rows import Rows

# No edge weighs less than this share of the heaviest. Lighter ones would cut outliers off, and
# each would take an axis for itself. A width that the user chose is honoured for longer.
LIGHTEST_BY_RULE = 1e-4
LIGHTEST = 1e-8
SPREAD_SAMPLE = 1000


@dataclass
class HeatKernel:
    """``exp(-length**2 / (2 * width**2))``, above a floor. Without a width, every edge weighs 1."""

    width: float | None
    floor: float

    @classmethod
    def fitted(cls, graph: sparse.csr_array, width: float | None, by_rule: bool) -> HeatKernel:
        if width is None:
            return cls(None, 0.0)
        weights = cls(width, 0.0).weigh(graph).data if width else np.zeros(1)
        floor = (LIGHTEST_BY_RULE if by_rule else LIGHTEST) * weights.max()
        if not floor > 1e-300:
            raise ValueError(
                f"sigma={width:g} is so small beside the distances between neighbours (median "
                f"{np.median(graph.data):g}) that every weight is zero. Raise it, or use "
                "affinity='connectivity'."
            )
        return cls(width, floor)

    def weigh(self, graph: sparse.csr_array) -> sparse.csr_array:
        exponents = np.zeros(graph.nnz) if self.width is None else (graph.data / self.width) ** 2
        weights = np.maximum(np.exp(-exponents / 2), self.floor)
        return sparse.csr_array((weights, graph.indices.copy(), graph.indptr), graph.shape)


def silverman_width(distances: Distances) -> float:
    """Apply Silverman's rule to a spread that outliers do not move: median distance / sqrt 2."""
    backend, size = distances.backend, distances.shape[0]
    sample = np.arange(0, size, -(-size // SPREAD_SAMPLE))
    medians = []
    for span in spans(len(sample), distances.panel_height()):
        ranked = backend.xp.sort(distances.tile(sample[span], slice(0, size)), axis=1)
        medians.append(backend.to_host(ranked[:, size // 2]))
    width = 1.06 * size**-0.2 * float(np.median(np.concatenate(medians))) / np.sqrt(2)
    if not np.isfinite(width):
        raise ValueError("sigma='silverman' needs every distance, not a sparse graph. Use 'auto'.")
    return width


def checked_affinities(rows: Rows, is_training: bool) -> sparse.csr_array:
    if is_training:
        check_symmetric(rows, "affinities")
    check_not_negative(rows, "affinity")
    weights = sparse.csr_array(rows.host(), dtype=np.float64).maximum(0)
    return ((weights + weights.T) / 2).tocsr() if is_training else weights


def join_weakly(weights: sparse.csr_array) -> tuple[sparse.csr_array, int]:
    """Link each piece to the largest by a light edge, there being no distances to go by."""
    n_pieces, piece = csgraph.connected_components(weights > 0, directed=False)
    by_degree = np.argsort(-weights.sum(axis=1), kind="stable")
    hubs = by_degree[np.unique(piece[by_degree], return_index=True)[1]]
    center = hubs[np.bincount(piece).argmax()]
    others = hubs[hubs != center]
    light = np.full(len(others), LIGHTEST_BY_RULE * weights.max())
    links = sparse.coo_array((light, (others, np.full_like(others, center))), weights.shape)
    return (weights + links + links.T).tocsr(), n_pieces
