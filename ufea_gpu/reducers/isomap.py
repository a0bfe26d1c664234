"""Isomap (Tenenbaum, de Silva and Langford, 2000): classical scaling of geodesic distances.

The geodesics G are the lengths of the shortest paths through a neighbour graph. With
``H = I - 1 1^T / n`` and (L, V) the top eigenpairs of ``-H G^2 H / 2``, with G squared entry by
entry, the coordinates are ``V sqrt(L)``. A new row reaches the graph through its own neighbours,
and is placed from the lengths of those paths.
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from ..backends import Array
from ..data import Rows
from ..data.parameters import check_number
from ..plan import Task, costs, tuning
from ..primitives import double_center, shortest_paths
from ..primitives.graph import Graph
from ..primitives.neighbors import Search, find_neighbors
from ..primitives.operators import DoubleCentered
from ..primitives.pairwise import Metric, MetricName
from ..primitives.paths import find_geodesics, paths_through
from .continuity import LipschitzBound
from .graph_reducer import GraphReducer
from .kernel_embedding import KernelEmbedding
from .neighborhood import Neighborhood, Vertices
from .parameters import with_init
from .short_circuits import MutualLinks, without_short_circuits
from .state import Fit, Fitted

SOURCES_PER_SEARCH = 16  # a path search takes this many at once, so sorting fewer gains nothing


@with_init
class Isomap(GraphReducer):
    """Unroll a manifold by keeping the distances measured along it.

    With G the lengths of the shortest paths through the neighbour graph, and H the centring
    matrix, the axes are the top eigenvectors of ``-H G^2 H / 2`` (squared entry by entry), each
    times the square root of its eigenvalue (Tenenbaum, de Silva and Langford, 2000).

    Parameters
    ----------
    n_components : int
    n_neighbors : int, float or None
        The number of neighbours, or the share of all rows in a neighbourhood, its centre included.
        None means 10, or all rows if there are fewer, and removes short circuits: links that cut
        across the manifold's folds. If X is a sparse graph, None means all the links it stores.
    radius : float or None
        Link all rows within this distance, instead of a number of neighbours.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" searches approximately only if that is faster and leaves the axes nearly unchanged.
    n_landmarks : "auto", int or None
        The number of landmarks for Nyström's approximation. "auto" is exact up to 20,000 rows, and
        on a GPU whenever the matrix fits. Beyond that, it uses landmarks if their estimated error
        is small; see docs/scaling.md. None is always exact.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    n_neighbors_ : int or None
        The number of neighbours that was used. None with a ``radius``.
    n_mutual_neighbors_ : int or None
        If short circuits were removed, the k of the graph that was kept: two rows are linked if
        each is among the other's k nearest, or if one is among the other's nearest three.
    n_pieces_ : int
        The number of connected components of the graph, before they were joined.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_, landmark_indices_ : int, ndarray
        The number of landmarks, and which training rows they are. None if the result is exact.
    approximation_error_ : float or None
        The estimated Procrustes disparity from the exact result. None if the result is exact.
    landmark_residual_ : float or None
        The relative residual of the landmark fit's eigenpairs, measured on a sample of rows.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X, along = make_swiss_roll(1000, random_state=0)
    >>> unrolled = Isomap().fit_transform(X)
    >>> bool(abs(np.corrcoef(unrolled[:, 0], along)[0, 1]) > 0.99)
    True
    """

    n_components: int = 2
    n_neighbors: int | float | None = None
    radius: float | None = None
    metric: MetricName = "euclidean"
    metric_params: dict | None = None
    neighbor_search: str = "auto"
    n_landmarks: int | str | None = "auto"

    eigenvalues_ = Fitted[np.ndarray]("scaling.eigenvalues")
    landmark_residual_ = Fitted[float | None]("scaling.residual")

    @Fitted
    def n_mutual_neighbors_(self) -> int | None:
        mutual = self._state.fit.mutual
        return None if mutual is None else mutual.count

    @property
    def _task(self) -> Task:
        return Task.GEODESICS

    def _fit_graph(self, rows: Rows, search: Search) -> IsomapFit:
        vertices = Vertices.distinct(
            rows, self.metric, self.metric_params, self.n_neighbors, search
        )
        k = vertices.checked_components(self.n_components, most=len(vertices))
        landmarks = self._planned_landmarks(Task.GEODESICS, rows, k, len(vertices))
        landmarks.require_memory("Isomap")

        neighbors = find_neighbors(vertices.distances, vertices.search)
        neighborhood, graph = vertices.connect(neighbors)
        mutual = None
        if vertices.has_default_links:
            graph, mutual = without_short_circuits(graph, neighborhood)
        graph = graph.symmetrized()

        # Path searches from nearby sources share their work, so give those adjacent numbers.
        order = None
        if len(vertices) >= costs.REORDER_FROM_VERTICES:
            n_bands = 1 if landmarks.counts else tuning.degree_bands(rows.backend.budget)
            order = graph.hubs_last_order(n_bands)
            graph = graph.renumbered(order)
            neighborhood = neighborhood.renumbered(order)
            if mutual is not None:
                mutual = mutual.renumbered(order)
        neighborhood = neighborhood.with_reference(rows)

        geodesics = find_geodesics(graph, rows.dtype, ranks=order)
        unit = geodesics.unit()  # a power of two that keeps the squares in range, usually 1
        squared = (geodesics / unit) ** 2
        gram = DoubleCentered(-0.5 * squared)
        scaling = KernelEmbedding.from_top_eigenpairs(gram, k, unit, landmarks)

        return IsomapFit(
            neighborhood=neighborhood,
            graph=graph,
            scaling=scaling,
            mutual=mutual,
            error=scaling.error,
        )

    def _search(self) -> Search:
        radius = self.radius
        if radius not in (None, math.inf):
            radius = check_number("radius", radius, 0, above=True)
        if radius is not None and self.n_neighbors is not None:
            raise ValueError("Both n_neighbors and radius are provided. Set one of them to None.")
        return super()._search()._replace(radius=radius)

    @property
    def dist_matrix_(self) -> np.ndarray:
        """The n x n geodesic distances between the training rows, computed on request."""
        fit = self._on_host()
        vertex_of_row = fit.neighborhood.inverse
        to_vertices = shortest_paths(fit.graph.to_scipy(), vertex_of_row)
        return to_vertices[:, vertex_of_row].astype(self._state.dtype, copy=False)

    def reconstruction_error(self) -> float:
        """Return ``|K - Y Y^T| / n`` in the Frobenius norm.

        K is ``-H G^2 H / 2`` and Y the embedding, both on the n distinct rows or landmarks.
        """
        fit = self._on_host()
        unit = fit.scaling.unit
        vertices = fit.scaling.landmarks
        if vertices is None:
            vertices = np.arange(fit.graph.shape[0])

        geodesics = find_geodesics(fit.graph, "float64").take(vertices, vertices)
        squared = (geodesics / unit) ** 2
        gram = double_center((-0.5 * squared).dense())
        points = fit.scaling.coordinates[vertices] / unit
        points -= points.mean(axis=0)
        residual_norm = np.linalg.norm(gram - points @ points.T)
        return float(residual_norm / len(gram) * unit * unit)


class IsomapFit(Fit, kind="isomap-fit"):
    """The neighbour graph and its embedding. The geodesics are not kept."""

    neighborhood: Neighborhood
    graph: Graph  # undirected
    scaling: KernelEmbedding  # of the vertices
    mutual: MutualLinks | None = None  # the rule that removed short circuits, if there were any

    @property
    def n_components(self) -> int:
        return len(self.scaling.values)

    @property
    def embedding(self) -> Array:
        return self.scaling.coordinates[self.neighborhood.inverse]

    @property
    def landmarks(self) -> Array | None:
        vertices = self.scaling.landmarks
        return None if vertices is None else self.neighborhood.index[vertices]

    def transform(self, rows: Rows) -> Array:
        links = self.neighborhood.links(rows)
        if self.mutual is not None:
            links = links.select(self.mutual.keeps(links))
        if len(rows) <= SOURCES_PER_SEARCH:
            return self._place(links, rows.dtype)

        # Sort the rows by their nearest vertex, so that the sources of one search lie together.
        backend = rows.backend
        order = backend.xp.argsort(links.indices[links.indptr[:-1]])
        placed = self._place(links.take(order), rows.dtype)
        return placed[backend.inverse_permutation(order)]

    def _place(self, links: Graph, dtype: str) -> Array:
        """Place new rows, whose type is ``dtype``, from their ``links`` to the vertices."""
        geodesics = paths_through(links, self.graph, self.scaling.landmarks)
        squared = (geodesics / self.scaling.unit) ** 2
        placed = self.scaling.extend(-0.5 * squared, dtype)
        bound = LipschitzBound(self.scaling.coordinates, cast(Metric, self.neighborhood.metric))
        return bound(links, placed)
