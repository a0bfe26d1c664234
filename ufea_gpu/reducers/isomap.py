"""Isomap: classical scaling of the distances along a neighbour graph."""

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

SOURCES_TOGETHER = 16  # that any search takes at once, in whatever order they come


@with_init
class Isomap(GraphReducer):
    """Unroll a manifold by keeping the distances measured along it.

    With G the lengths of the shortest paths through the neighbour graph, and H the centring
    matrix, the axes are the top eigenvectors of ``-H G^2 H / 2`` (squared entry by entry), each
    times the root of its eigenvalue (Tenenbaum, de Silva and Langford, 2000).

    Parameters
    ----------
    n_components : int
    n_neighbors : int, float or None
        A count, or the share of all rows that a row and its neighbours make.
        None means 10, or as many as there are, less any links that cut across the manifold's
        folds; of a sparse graph, all that it stores.
    radius : float or None
        Link rows within this distance instead.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" approximates only where that is faster, and does not move the axes.
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and on a GPU whenever that fits. Beyond, it takes
        landmarks if they prove accurate; see docs/scaling.md. None is always exact.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    n_neighbors_ : int or None
    n_mutual_neighbors_ : int or None
        If the default links had short circuits: among how many nearest rows only the mutual ones
        were kept, besides each row's nearest three.
    n_pieces_ : int
        How many pieces of the neighbour graph had to be joined; 1 if it was whole.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_, landmark_indices_ : int, ndarray
        None if the result is exact.
    approximation_error_ : float or None
        The estimated Procrustes disparity from the exact result; None if that was computed.
    landmark_residual_ : float or None
        How far the eigenpairs are from exact, as a share of their size; measured on a sample.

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
        return self._state.fit.mutual and self._state.fit.mutual.count

    @property
    def _task(self) -> Task:
        return Task.GEODESICS

    def _fit_graph(self, rows: Rows, search: Search) -> IsomapFit:
        vertices = Vertices.distinct(
            rows, self.metric, self.metric_params, self.n_neighbors, search
        )
        k = vertices.checked_components(self.n_components, len(vertices))
        landmarks = self._planned_landmarks(Task.GEODESICS, rows, k, len(vertices))
        landmarks.require_memory("Isomap")

        neighbors = find_neighbors(vertices.distances, vertices.search)
        neighborhood, graph = vertices.connect(neighbors)
        mutual = None
        if vertices.has_default_count:
            graph, mutual = without_short_circuits(graph, neighborhood)
        graph = graph.symmetrized()

        order = None
        if len(vertices) >= costs.REORDER_FROM_VERTICES:  # so that nearby searches share their work
            n_bands = 1 if landmarks.counts else tuning.degree_bands(rows.backend.budget)
            order = graph.hubs_last_order(n_bands)
            graph = graph.renumbered(order)
            neighborhood = neighborhood.renumbered(order)
            mutual = None if mutual is None else mutual.renumbered(order)

        geodesics = find_geodesics(graph, rows.dtype, ranks=order)
        unit = geodesics.unit()
        gram = DoubleCentered(-0.5 * (geodesics / unit) ** 2)
        scaling = KernelEmbedding.from_top_eigenpairs(gram, k, unit, landmarks)

        return IsomapFit(
            neighborhood=neighborhood,
            graph=graph,
            scaling=scaling,
            mutual=mutual,
            error=scaling.error,
        )

    def _search(self) -> Search:
        if (radius := self.radius) not in (None, math.inf):
            radius = check_number("radius", radius, 0, above=True)
        if radius is not None and self.n_neighbors is not None:
            raise ValueError("Both n_neighbors and radius are provided. Set one of them to None.")
        return super()._search()._replace(radius=radius)

    @property
    def dist_matrix_(self) -> np.ndarray:
        """The training rows' geodesic distances, computed on request."""
        fit = self._on_host()
        geodesics = shortest_paths(fit.graph.to_scipy(), fit.neighborhood.inverse)
        return geodesics[:, fit.neighborhood.inverse].astype(self._state.dtype, copy=False)

    def reconstruction_error(self) -> float:
        """Measure what the kept axes miss of the centred geodesic kernel, per row or landmark."""
        fit = self._on_host()
        unit = fit.scaling.unit
        landmarks = fit.scaling.landmarks
        vertices = np.arange(fit.graph.shape[0]) if landmarks is None else landmarks
        geodesics = find_geodesics(fit.graph, "float64").take(vertices, vertices)
        gram = double_center((-0.5 * (geodesics / unit) ** 2).dense())
        points = fit.scaling.coordinates[vertices] / unit
        points -= points.mean(axis=0)
        return float(np.linalg.norm(gram - points @ points.T) / len(gram) * unit * unit)


class IsomapFit(Fit, kind="isomap-fit"):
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
        backend = rows.backend
        links = self.neighborhood.links(rows)
        if self.mutual is not None:
            links = links.select(self.mutual.keeps(links))
        if len(rows) <= SOURCES_TOGETHER:
            return self._placed(links, rows.dtype)
        order = backend.xp.argsort(links.indices[links.indptr[:-1]])  # near rows search together
        return self._placed(links.take(order), rows.dtype)[backend.inverse_permutation(order)]

    def _placed(self, links: Graph, dtype: str) -> Array:
        geodesics = paths_through(links, self.graph, self.scaling.landmarks)
        placed = self.scaling.extend(-0.5 * (geodesics / self.scaling.unit) ** 2, dtype)
        metric = cast(Metric, self.neighborhood.metric)
        return LipschitzBound(self.scaling.coordinates, metric)(links, placed)
