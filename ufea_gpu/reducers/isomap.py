"""Isomap: classical scaling of the distances along a neighbour graph."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backends import Array
from ..primitives import double_center, shortest_paths
from ..primitives.distances import Metric
from ..primitives.embeddings import GramEmbedding, inner_products
from ..primitives.graphs import undirected
from ..primitives.operators import TriangularOperator
from ..primitives.parameters import check_number
from ..primitives.paths import Geodesics, geodesics_through
from ..primitives.rows import Rows, safe_unit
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
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    n_neighbors_ : int or None
    n_pieces_ : int
        How many pieces of the neighbour graph had to be joined; 1 if it was whole.

    Examples
    --------
    >>> from sklearn.datasets import make_swiss_roll
    >>> X, along = make_swiss_roll(1000, random_state=0)
    >>> unrolled = Isomap().fit_transform(X)
    >>> bool(abs(np.corrcoef(unrolled[:, 0], along)[0, 1]) > 0.99)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        radius: float | None = None,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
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

    def _fit(self, rows: Rows) -> np.ndarray:
        radius = None if self.radius is None else check_number("radius", self.radius, 0, above=True)
        if radius is not None and self.n_neighbors is not None:
            raise ValueError("Both n_neighbors and radius are provided. Set one of them to None.")
        metric = Metric(self.metric, self.metric_params, rows)
        self._settle_components(self._find_vertices(rows))
        TriangularOperator.require_memory(rows.backend, len(self._kept), "Isomap")

        self._graph = undirected(self._link_vertices(rows, metric, radius=radius))
        size, unit = self._graph.shape[0], safe_unit(self._graph.max())
        with self._stage("shortest paths"):
            geodesics = Geodesics(self._graph, rows.backend, size)
            gram = TriangularOperator(rows.backend, size, inner_products(geodesics.tile, unit))
        with self._stage("eigenpairs"):
            self._scaling = GramEmbedding.fit(gram, self.n_components_, unit)
        self.eigenvalues_ = self._scaling.eigenvalues
        return self._keep_embedding(self._scaling.coordinates()[self._position], rows)

    def _transform(self, rows: Rows) -> Array:
        links = self._links_of(rows)
        by_place = np.argsort(links.indices[links.indptr[:-1]])  # near sources search together
        geodesics = geodesics_through(links[by_place], self._graph, rows.backend)
        tiles = inner_products(geodesics, self._scaling.unit)
        placed = self._scaling.extend(rows.backend, tiles, len(rows))
        return placed[rows.backend.asarray(np.argsort(by_place))]

    @property
    def dist_matrix_(self) -> np.ndarray:
        """The training rows' geodesic distances, computed on request."""
        check_is_fitted(self)
        geodesics = shortest_paths(self._graph, self._position)[:, self._position]
        return geodesics.astype(self.embedding_.dtype, copy=False)

    def reconstruction_error(self) -> float:
        """Measure, per row, what the kept axes miss of the centred geodesic kernel."""
        check_is_fitted(self)
        geodesics = shortest_paths(self._graph) / self._scaling.unit
        gram = double_center(-0.5 * geodesics**2)
        missed = max(np.sum(gram**2) - np.sum(self._scaling.values**2), 0)
        return float(np.sqrt(missed) / len(gram) * self._scaling.unit * self._scaling.unit)
