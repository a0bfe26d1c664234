"""Isomap: classical scaling of the distances along a neighbour graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backends import HOST, Array
from ..primitives import double_center, shortest_paths
from ..primitives.distances import Metric
from ..primitives.embeddings import GramEmbedding, inner_products
from ..primitives.graphs import undirected
from ..primitives.landmarks import OF_GEODESICS, USE_LANDMARKS, embed_by_landmarks
from ..primitives.operators import TriangularOperator
from ..primitives.parameters import check_number
from ..primitives.paths import Geodesics, geodesics_through, geodesics_to
from ..primitives.rows import ALL, Rows, evenly_spaced, safe_unit
from .graph_base import GraphReducer
from .on_request import OnRequestMixin


class Isomap(OnRequestMixin, GraphReducer):
    """Unroll a manifold by keeping the distances measured along it.

    Parameters
    ----------
    n_components : int
    n_neighbors : int or None
        None means 10, or as many as there are.
    radius : float or None
        Link rows within this distance instead.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" approximates only where that is much faster.
    n_landmarks : "auto", int or None
        "auto" is exact up to 20,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    n_neighbors_ : int or None
    n_pieces_ : int
        How many pieces of the neighbour graph had to be joined; 1 if it was whole.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X, along = make_swiss_roll(1000, random_state=0)
    >>> unrolled = Isomap().fit_transform(X)
    >>> bool(abs(np.corrcoef(unrolled[:, 0], along)[0, 1]) > 0.99)
    True
    """

    _sources: Any  # the landmarks' vertices, or None

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        neighbor_search: str = "auto",
        n_landmarks: int | str | None = "auto",
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.metric = metric
        self.metric_params = metric_params
        self.neighbor_search = neighbor_search
        self.n_landmarks = n_landmarks

    def _fit(self, rows: Rows) -> np.ndarray:
        radius = None if self.radius is None else check_number("radius", self.radius, 0, above=True)
        if radius is not None and self.n_neighbors is not None:
            raise ValueError("Both n_neighbors and radius are provided. Set one of them to None.")
        metric = Metric(self.metric, self.metric_params, rows)
        k, backend = self._settle_components(self._find_vertices(rows)), rows.backend
        count = OF_GEODESICS.count(self.n_landmarks, len(self._kept), k)
        TriangularOperator.require_memory(
            backend, count or len(self._kept), "Isomap", USE_LANDMARKS
        )

        self._graph = undirected(self._link_vertices(rows, metric, radius=radius))
        size, unit = self._graph.shape[0], safe_unit(self._graph.max())
        # Near vertices are adjacent, so these landmarks cover the manifold evenly.
        self._sources = evenly_spaced(np.arange(size), count) if count else None
        self._keep_landmarks(self._kept[self._sources] if count else None)
        embed = self._embed_by_landmarks if count else self._embed_exactly
        self._scaling, self._vertices = embed(Geodesics(self._graph, backend, count or size), unit)
        self.eigenvalues_ = self._scaling.eigenvalues
        return self._keep_embedding(self._vertices[self._position], rows)

    def _embed_exactly(self, paths: Geodesics, unit: float) -> tuple[GramEmbedding, np.ndarray]:
        with self._stage("shortest paths"):
            products = inner_products(paths.lower_triangle(), unit)
            gram = TriangularOperator(paths.backend, paths.size, products)
        with self._stage("eigenpairs"):
            return GramEmbedding.fit(gram, self.n_components_, unit)

    def _embed_by_landmarks(
        self, paths: Geodesics, unit: float
    ) -> tuple[GramEmbedding, np.ndarray]:
        backend, sources, k = paths.backend, self._sources, self.n_components_
        to_all = inner_products(lambda down, across: paths.tile(sources[down], across), unit)

        def place(scaling: GramEmbedding) -> list[Array]:
            return [scaling.extend_by_columns(backend, to_all, paths.size, paths.size)]

        with self._stage("paths among landmarks"):
            gram = TriangularOperator(
                backend, len(sources), inner_products(paths.among(sources), unit)
            )
        with self._stage("paths to all rows"):
            return embed_by_landmarks(gram, place, k, unit, most_features=2 * k + 50)

    def _transform(self, rows: Rows) -> Array:
        backend, links, scaling = rows.backend, self._links_of(rows), self._scaling
        size, sources = self._graph.shape[0], self._sources
        if sources is not None and len(sources) < len(rows):
            tiles = inner_products(geodesics_to(links, self._graph, backend, sources), scaling.unit)
            placed = scaling.extend_by_columns(backend, tiles, len(rows), size)
        else:
            by_place = np.argsort(links.indices[links.indptr[:-1]])  # near sources search together
            geodesics = geodesics_through(links[by_place], self._graph, backend, sources)
            placed = scaling.extend(
                backend, inner_products(geodesics, scaling.unit), len(rows), size
            )
            placed = placed[backend.asarray(np.argsort(by_place))]
        return self._with_training_rows_fixed(rows, links, placed)

    @property
    def dist_matrix_(self) -> np.ndarray:
        """The training rows' geodesic distances, computed on request."""
        check_is_fitted(self)
        geodesics = shortest_paths(self._graph, self._position)[:, self._position]
        return geodesics.astype(self.embedding_.dtype, copy=False)

    def reconstruction_error(self) -> float:
        """Measure what the kept axes miss of the centred geodesic kernel, per row or landmark."""
        check_is_fitted(self)
        unit, size = self._scaling.unit, self._graph.shape[0]
        vertices = np.arange(size) if self._sources is None else self._sources
        paths = Geodesics(self._graph, HOST, len(vertices)).among(vertices)
        gram = double_center(inner_products(paths, unit)(ALL, ALL))
        points = (self._vertices[vertices] - self._vertices[vertices].mean(axis=0)) / unit
        return float(np.linalg.norm(gram - points @ points.T) / len(gram) * unit * unit)
