"""Exact neighbour graphs for other libraries, by scikit-learn's contract."""

from typing import Any, Self, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .backends import to_host
from .data import Record
from .data.inputs import Request, as_table, send_rows
from .data.parameters import check_count, check_option
from .plan import Plan, Problem, Task
from .primitives.neighbors import first_neighbors
from .primitives.pairwise import Metric, ReferenceRows
from .reducers.state import State

CsrGraph: TypeAlias = sparse.csr_matrix | sparse.csr_array


class NeighborIndex(Record):
    metric: Metric
    reference: ReferenceRows


class KNeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn rows into the sparse graph of their exact nearest training rows.

    It stands in for scikit-learn's class of this name, as in t-SNE, UMAP and scanpy. Results are on
    the host, where those libraries need them; ``primitives.knn_graph`` leaves them on a GPU.

    Parameters
    ----------
    mode : {"distance", "connectivity"}
        The graph holds distances, zeros included, or ones.
    n_neighbors : int
        A training row is its own first neighbour. With distances, one more is stored.
    metric : str or callable
        "euclidean", "cosine", "manhattan", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    backend, device, plan
        As for the reducers.

    Attributes
    ----------
    n_samples_fit_ : int
    backend_, device_ : str

    Examples
    --------
    >>> graph = KNeighborsTransformer(n_neighbors=1).fit_transform([[0.0], [1.0], [3.0]])
    >>> graph.indices.tolist(), graph.data.tolist()
    ([0, 1, 1, 0, 2, 1], [0.0, 1.0, 0.0, 1.0, 0.0, 2.0])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        metric: Any = "euclidean",
        metric_params: dict | None = None,
        backend: str = "auto",
        device: Any = None,
        plan: Plan | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend
        self.device = device
        self.plan = plan

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keep a copy of the rows of ``X``. ``y`` is not used."""
        check_option("mode", self.mode, ("distance", "connectivity"))
        check_count("n_neighbors", self.n_neighbors)
        if self.metric == "precomputed":
            raise ValueError("For a precomputed table, use ufea_gpu.primitives.knn_graph.")
        with Request(self.backend, self.device, self.plan).open(X) as rows:
            metric = Metric.fit(self.metric, self.metric_params, rows)
            index = NeighborIndex(metric, ReferenceRows.of(rows, None, False))
        validate_data(self, X, skip_check_array=True)
        self._state = State(index, rows.dtype, rows.backend)
        self.n_samples_fit_ = self._n_features_out = len(rows)
        self.backend_ = rows.backend.name
        self.device_ = rows.backend.label
        return self

    def fit_transform(self, X: Any, y: Any = None) -> CsrGraph:
        """Give the training rows' graph. Each row is first in its own list, before its copies."""
        distances, indices = self.fit(X).kneighbors(None, max(1, self._n_stored - 1))
        distances = np.pad(distances, [(0, 0), (1, 0)])
        indices = np.column_stack([np.arange(len(indices)), indices])
        return self._graph(distances[:, : self._n_stored], indices[:, : self._n_stored], self.mode)

    def transform(self, X: Any) -> CsrGraph:
        """Give the graph from the rows of ``X`` to the training rows, nearest first."""
        return self.kneighbors_graph(X, self._n_stored, self.mode)

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> CsrGraph:
        """Give what ``kneighbors`` finds as a graph."""
        check_option("mode", mode, ("distance", "connectivity"))
        distances, indices = self.kneighbors(X, n_neighbors)
        return self._graph(distances, indices, mode)

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Give distances and indices, nearest first. Without ``X``, each training row's others."""
        check_is_fitted(self)
        state = self._state
        size = self.n_samples_fit_
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        k = check_count("n_neighbors", k, 1, size - (X is None), f"n_samples = {size}")
        table = None if X is None else as_table(X)
        n_queries = size if table is None else table.shape[0]
        problem = Problem(Task.PAIRS, n_queries, self.n_features_in_, n_training_rows=size)
        request = Request(self.backend, self.device, self.plan)
        backend = request.select_or_cpu(state.backend, problem)
        with backend.activate():
            index = state.on(backend)
            queries = index.reference.rows if table is None else send_rows(table, backend)
            if table is not None:
                validate_data(self, X, reset=False, skip_check_array=True)
            graph = first_neighbors(index.reference.distances(index.metric, queries), k)
            distances, indices = (to_host(a).reshape(-1, k) for a in (graph.data, graph.columns))
        return (distances.astype(queries.dtype), indices) if return_distance else indices

    @property
    def _n_stored(self) -> int:
        return self.n_neighbors + (self.mode == "distance")

    def _graph(self, distances: np.ndarray, indices: np.ndarray, mode: str) -> CsrGraph:
        values = distances if mode == "distance" else np.ones_like(distances)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        shape = len(indices), self.n_samples_fit_
        wants_array = get_config().get("sparse_interface") == "sparray"  # from scikit-learn 1.9
        container = sparse.csr_array if wants_array else sparse.csr_matrix
        return container((values.ravel(), indices.ravel(), starts), shape)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
