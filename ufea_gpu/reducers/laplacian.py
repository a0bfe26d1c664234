"""Laplacian eigenmaps."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from ..backends import Array, Backend
from ..primitives.affinities import HeatKernel, checked_affinities, join_weakly, silverman_width
from ..primitives.distances import Metric
from ..primitives.eigen import solve
from ..primitives.landmarks import ONLY_ON_REQUEST
from ..primitives.neighbors import row_of_each_entry
from ..primitives.operators import SparseOperator
from ..primitives.parameters import check_number, check_option
from ..primitives.rows import Rows
from .graph_base import GraphReducer, warn_of_pieces

# The extension divides by 1 - eigenvalue. Near zero, that axis says nothing of new rows.
LEAST_DIVISOR = 0.05


class LaplacianEigenmaps(GraphReducer):
    """Find the smoothest functions on a neighbour graph, which keep neighbours close.

    Solves ``(D - W) y = eigenvalue * D y``. The axes are centred and of unit variance.

    Parameters
    ----------
    n_components : int
    n_neighbors : int or None
        None means 10, or as many as there are.
    affinity : {"heat", "connectivity", "precomputed"}
        An edge weighs ``exp(-distance**2 / (2 * sigma**2))``, or 1; half of that if only one end
        counts the other as a neighbour. With "precomputed", X is the matrix W.
    sigma : "auto", "silverman" or float
        "auto" is the median distance to the farthest neighbour. "silverman" is
        ``1.06 * n ** -0.2`` times the rows' spread, taken as their median distance over root 2.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" approximates only where that is much faster.
    n_landmarks : "auto", int or None
        "auto" is exact up to 100,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    sigma_ : float or None
    n_neighbors_ : int or None
    n_pieces_ : int
        How many pieces of the graph had to be joined; 1 if it was whole.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> LaplacianEigenmaps(3).fit_transform(load_digits().data).std(axis=0).round(6)
    array([1., 1., 1.])
    """

    _kernel: HeatKernel | None

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        affinity: str = "heat",
        sigma: str | float = "auto",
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
        self.affinity = affinity
        self.sigma = sigma
        self.metric = metric
        self.metric_params = metric_params
        self.neighbor_search = neighbor_search
        self.n_landmarks = n_landmarks

    @property
    def _is_pairwise(self) -> bool:
        return "precomputed" in (self.affinity, self.metric)

    def _fit(self, rows: Rows) -> np.ndarray:
        check_option("affinity", self.affinity, ("heat", "connectivity", "precomputed"))
        if isinstance(self.sigma, str):
            check_option("sigma", self.sigma, ("auto", "silverman"))
        else:
            check_number("sigma", self.sigma, 0, above=True)
        is_given = self.affinity == "precomputed"
        self._weights = self._given_weights(rows) if is_given else self._graph_weights(rows)
        with self._stage("eigenpairs"):
            self.eigenvalues_, axes = _smoothest(rows.backend, self._weights, self.n_components_)
        return self._keep_standardized(axes, rows)

    def _graph_weights(self, rows: Rows) -> sparse.csr_array:
        metric = Metric(self.metric, self.metric_params, rows)
        self._settle_components(self._find_vertices(rows) - 1)
        self._thin_vertices(rows)
        graph = self._link_vertices(rows, metric)
        if self.affinity == "connectivity":
            self.sigma_ = None
        elif self.sigma == "silverman":
            self.sigma_ = silverman_width(metric.among(rows, True).subset(self._kept))
        else:
            self.sigma_ = self._usual_reach if self.sigma == "auto" else float(self.sigma)
        self._kernel = HeatKernel.fitted(graph, self.sigma_, by_rule=isinstance(self.sigma, str))
        halves = self._kernel.weigh(graph)
        halves.data /= 2
        return halves + halves.T

    def _given_weights(self, rows: Rows) -> sparse.csr_array:
        self._kept = self._position = np.arange(len(rows))
        self._settle_components(len(rows) - 1)
        if ONLY_ON_REQUEST.count(self.n_landmarks, len(rows), self.n_components_):
            raise ValueError(
                "Affinities lack the distances that landmarks need. Pass n_landmarks=None."
            )
        self._keep_landmarks(None)
        self._kernel = self.sigma_ = self.n_neighbors_ = None
        self.neighbor_search_, self.neighbor_recall_ = "exact", 1.0
        weights, self.n_pieces_ = join_weakly(checked_affinities(rows, is_training=True))
        if self.n_pieces_ > 1:
            warn_of_pieces(self.n_pieces_, "weak links", "the affinities between them")
        return weights

    def _transform(self, rows: Rows) -> Array:
        if self._kernel is None:
            return self._nystrom(rows, checked_affinities(rows, is_training=False), 1e-12)
        links = self._links_of(rows)
        placed = self._nystrom(rows, self._kernel.weigh(links), LEAST_DIVISOR)
        return self._with_training_rows_fixed(rows, links, placed)

    def _nystrom(self, rows: Rows, weights: sparse.csr_array, least: float) -> Array:
        """Place each row at its neighbours' weighted mean, over one minus the eigenvalue."""
        totals, divisors = weights.sum(axis=1), 1 - self.eigenvalues_
        shares = sparse.diags_array(1 / np.where(totals > 0, totals, np.inf)) @ weights
        offset = self._center * self._factors
        targets = (self._vertices + offset) / np.copysign(
            np.maximum(abs(divisors), least), divisors
        )
        return self._interpolate(rows, shares, targets) - rows.backend.asarray(offset)

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The matrix W, in the order of the training rows or landmarks. Copies repeat weights."""
        check_is_fitted(self)
        return self._weights[self._position][:, self._position]


def _smoothest(
    backend: Backend, weights: sparse.csr_array, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """Solve the generalised problem through the symmetric normalised Laplacian."""
    scaled, tails = weights / weights.data.max(), row_of_each_entry(weights)
    roots = np.sqrt(np.bincount(tails, scaled.data))
    scaled.data /= roots[tails] * roots[scaled.indices]
    laplacian = sparse.eye_array(len(roots), format="csr") - scaled
    operator = SparseOperator(backend, laplacian, semidefinite=True)
    found = solve(operator, k, top=False, excluded=backend.asarray(roots))
    return found.values, backend.to_host(found.vectors) / roots[:, None]
