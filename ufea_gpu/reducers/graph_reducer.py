"""The base of Isomap, LLE and Laplacian eigenmaps: how their neighbours are asked for."""

from abc import abstractmethod
from functools import partial
from typing import Any, Self

import numpy as np

from ..backends import Array, SparseArray
from ..data import Rows
from ..plan import Task
from ..primitives.neighbors import Search
from ..progress import trial
from .approximations.neighbors import refit_until_axes_settle
from .given_graph import read_graph
from .landmark_reducer import LandmarkReducer
from .neighborhood import Vertices
from .state import Fit, Fitted


class GraphReducer(LandmarkReducer):
    """A reducer whose record has a neighbourhood and an embedding."""

    n_neighbors: int | float | None
    neighbor_search: str
    embedding_ = Fitted[np.ndarray]("embedding", like_input=True)
    n_neighbors_ = Fitted[int | None]("neighborhood.n_neighbors")
    n_pieces_ = Fitted[int]("neighborhood.n_pieces")

    @Fitted
    def neighbor_search_(self) -> str:
        return "exact" if self._state.fit.neighborhood.recall is None else "approximate"

    @Fitted
    def neighbor_recall_(self) -> float:
        return self._state.fit.neighborhood.recall or 1.0

    def fit(self, X: Array, y: Any = None, graph: SparseArray | None = None) -> Self:
        """Fit on the rows of ``X``. Their sparse ``graph`` of distances saves the search."""
        self._fit_input(X, wants_coordinates=False, graph=graph)
        return self

    def fit_transform(self, X: Array, y: Any = None, graph: SparseArray | None = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_input(X, wants_coordinates=True, graph=graph)

    @abstractmethod
    def _fit_graph(self, rows: Rows, search: Search) -> Any:
        """Give the fitted record, from the neighbours that this search finds."""

    def _fit(self, rows: Rows, graph: SparseArray | None = None) -> tuple[Fit, Array]:
        search = self._search()
        if graph is not None:
            if search.radius is not None:
                raise ValueError("A graph of nearest neighbours cannot serve a radius.")
            search = search._replace(known=read_graph(graph, rows))
        with trial() as first:
            fit = self._fit_graph(rows, search)
        if search.method == "auto" and fit.neighborhood.recall is not None:
            fit = refit_until_axes_settle(fit, partial(self._fit_graph, rows), search)
        else:
            first.accept()
        return fit, fit.embedding

    def _search(self) -> Search:
        """Say how to search. The number of neighbours is settled later, on the distinct rows."""
        if self.neighbor_search == "auto" and not self._has_stable_axes:
            return Search(method="exact")
        return Search(method=self.neighbor_search)

    def _landmark_vertices(self, vertices: Vertices, n_components: int) -> Vertices:
        """Keep only landmarks as vertices, if ``n_landmarks`` is a number."""
        landmarks = self._planned_landmarks(Task.GRAPH, vertices.rows, n_components, len(vertices))
        landmarks.require_memory(type(self).__name__)
        return vertices.subsampled(landmarks.counts[0]) if landmarks.counts else vertices
