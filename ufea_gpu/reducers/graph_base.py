"""What Isomap, LLE and Laplacian eigenmaps share: a connected graph on the distinct rows."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import Array, Csr
from ..primitives.distances import Distances, Metric
from ..primitives.distinct import coincident_rows, distinct_rows
from ..primitives.graphs import join_pieces, locality_order, renumbered
from ..primitives.landmarks import OF_SPARSE_PROBLEMS, ONLY_ON_REQUEST
from ..primitives.neighbors import (
    SEARCHES,
    neighbors_of_new_rows,
    row_of_each_entry,
    search_neighbors,
)
from ..primitives.orientation import axis_signs
from ..primitives.parameters import check_count, check_option
from ..primitives.rows import Rows, SparseRows, evenly_spaced
from .base import Reducer

DEFAULT_NEIGHBORS = 10
SAME_ROW = 1e-5  # of the median edge: a new row this near a training row is that row


class SplitGraphWarning(UserWarning):
    """The neighbour graph fell into pieces, which were joined."""


class GraphReducer(Reducer):
    """Vertex v is training row ``_kept[v]``, and row i sits at vertex ``_position[i]``."""

    n_neighbors: int | None
    n_neighbors_: Any
    neighbor_search: str
    n_landmarks: int | str | None

    def _find_vertices(self, rows: Rows) -> int:
        """Make a vertex of each distinct row, and count them."""
        self._kept, self._position = distinct_rows(rows, self._is_pairwise)
        return len(self._kept)

    def _settle_components(self, most: int, why: str = "") -> int:
        why = f"X has {len(self._kept)} distinct rows{why}"
        self.n_components_ = check_count("n_components", self.n_components, 1, most, why)
        return self.n_components_

    def _thin_vertices(self, rows: Rows) -> None:
        """Keep only landmarks as vertices, if the sparse eigenproblem would be too large."""
        is_graph = self._is_pairwise and isinstance(rows, SparseRows)
        rule = ONLY_ON_REQUEST if self._is_pairwise else OF_SPARSE_PROBLEMS
        count = rule.count(self.n_landmarks, len(self._kept), self.n_components_)
        if count and is_graph:
            raise ValueError(
                "A sparse graph lacks the distances that landmarks need. Pass n_landmarks=None."
            )
        if count:
            self._kept, self._position = evenly_spaced(self._kept, count), np.arange(count)
        self._keep_landmarks(self._kept if count else None)

    def _link_vertices(
        self,
        rows: Rows,
        metric: Metric,
        fewest: int = 1,
        radius: float | None = None,
        directed: bool = False,
    ) -> sparse.csr_array:
        """Link each vertex to its neighbours, and join the pieces if there are several."""
        check_option("neighbor_search", self.neighbor_search, SEARCHES)
        with self._stage("neighbours"):
            among_all = metric.among(rows, sparse_is_graph=True)
            while True:
                k, distances = self._neighbor_count(fewest), among_all.subset(self._kept)
                graph, recall = search_neighbors(distances, k, radius, self.neighbor_search)
                if metric.is_euclidean or not self._merge_coincident(graph, distances):
                    break
            self.n_neighbors_, self._radius = k if radius is None else None, radius
            self.neighbor_search_ = "exact" if recall is None else "approximate"
            self.neighbor_recall_ = recall or 1.0
            # Each vertex's farthest neighbour, before any links are added.
            self._usual_reach = float(np.median(_longest_edges(graph)))
            graph, self.n_pieces_ = join_pieces(graph, distances, directed)
        if self.n_pieces_ > 1:
            warn_of_pieces(
                self.n_pieces_,
                "their shortest links",
                "n_neighbors" if radius is None else "radius",
            )
        if (order := locality_order(graph)) is not None:
            graph, self._kept = renumbered(graph, order), self._kept[order]
            self._position = np.argsort(order)[self._position]
        self._reference = metric.reference(rows, self._kept, sparse_is_graph=True)
        return graph

    def _neighbor_count(self, fewest: int) -> int:
        size, k = len(self._kept), self.n_neighbors
        k = min(max(DEFAULT_NEIGHBORS, fewest), size - 1) if k is None else k
        why = f"for this method and n_components, on {size} distinct rows"
        return check_count("n_neighbors", k, fewest, size - 1, why)

    def _merge_coincident(self, graph: sparse.csr_array, distances: Distances) -> bool:
        """Merge rows that differ but are no distance apart, such as parallel ones under cosine."""
        kept, position = coincident_rows(graph, distances)
        if len(kept) == len(self._kept):
            return False
        if len(kept) == 1:
            raise ValueError("X has no variance under this metric: all its distances are zero.")
        self._kept, self._position = self._kept[kept], position[self._position]
        self._settle_components(len(kept) - 1)
        return True

    def _links_of(self, rows: Rows) -> sparse.csr_array:
        """Link new rows to the vertices, nearest first."""
        distances = self._reference.distances_from(rows)
        return neighbors_of_new_rows(distances, self.n_neighbors_ or 1, self._radius)

    def _keep_standardized(self, axes: np.ndarray, rows: Rows) -> np.ndarray:
        """Centre the vertices' axes, give them unit variance, and spread them to all rows."""
        self._center, self._factors = np.zeros(axes.shape[1]), np.ones(axes.shape[1])
        self._vertices = axes
        if self.n_landmarks_ is None:
            return self._keep_embedding(self._standardize(axes)[self._position], rows)
        with self._stage("other rows"):
            return self._keep_embedding(self._standardize(self._place_all(rows)), rows)

    def _standardize(self, axes: np.ndarray) -> np.ndarray:
        self._center = axes.mean(axis=0)
        centered = axes - self._center
        self._factors = axis_signs(centered) / centered.std(axis=0)
        self._vertices = (self._vertices - self._center) * self._factors
        return centered * self._factors

    def _interpolate(self, rows: Rows, weights: sparse.csr_array, values: np.ndarray) -> Array:
        backend = rows.backend
        return backend.sparse_product(Csr(weights, backend), backend.asarray(values))

    def _with_training_rows_fixed(
        self, rows: Rows, links: sparse.csr_array, placed: Array
    ) -> Array:
        first, send = links.indptr[:-1], rows.backend.asarray
        same = np.flatnonzero(links.data[first] <= SAME_ROW * self._usual_reach)
        placed[send(same)] = send(self._vertices[links.indices[first[same]]])
        return placed


def _longest_edges(graph: sparse.csr_array) -> np.ndarray:
    longest = np.zeros(graph.shape[0])
    np.maximum.at(longest, row_of_each_entry(graph), graph.data)
    return longest


def warn_of_pieces(count: int, joined_by: str, remedy: str) -> None:
    warnings.warn(
        f"The neighbour graph falls into {count} pieces, which were joined by {joined_by}. The "
        f"first axes may do no more than tell the pieces apart. Raise {remedy}, or fit each piece "
        "by itself.",
        SplitGraphWarning,
        stacklevel=2,
    )
