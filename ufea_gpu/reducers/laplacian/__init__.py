"""Laplacian eigenmaps."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy import sparse

from ...backends import HOST, Array, Backend, to_host
from ...data import Rows
from ...data.parameters import check_count, check_flag, check_number, check_option
from ...plan import Task
from ...primitives.eigen import find_eigenpairs
from ...primitives.graph import Graph
from ...primitives.neighbors import Search, find_neighbors
from ...primitives.pairwise import MetricName
from ..graph_reducer import GraphReducer
from ..neighborhood import Neighborhood, StandardizedFit, Vertices, warn_of_components
from ..parameters import with_init
from ..state import Fitted
from .affinities import (
    LIGHTEST,
    WEAK_LINK,
    HeatKernel,
    LocalHeatKernel,
    checked_affinities,
    join_weakly,
    silverman_width,
)

# The extension divides by 1 - eigenvalue. Near zero, that axis says nothing of new rows.
LEAST_DIVISOR = 0.05


@with_init
class LaplacianEigenmaps(GraphReducer):
    """Find the smoothest functions on a neighbour graph, which keep neighbours close.

    With W the edges' weights and D their sums by row, the axes are the bottom solutions of
    ``(D - W) y = eigenvalue * D y``, apart from the constant one (Belkin and Niyogi, 2003). They
    are centred and of unit variance.

    Parameters
    ----------
    n_components : int
    n_neighbors : int, float or None
        A count, or the share of all rows that a row and its neighbours make.
        None means 10, or as many as there are; of a precomputed sparse graph, all that it stores.
    affinity : {"heat", "connectivity", "precomputed"}
        An edge weighs ``exp(-distance**2 / (2 * sigma**2))``, or 1; half of that if only one end
        counts the other as a neighbour. With "precomputed", X is the matrix W.
    sigma : "auto", "silverman" or float
        "auto" is each row's own distance to its farthest neighbour, and rows for which that is
        above the median count for less, down to half. "silverman" is
        ``1.06 * n ** -0.2`` times the rows' spread, taken as their median distance over root 2.
    normalized : bool
        False solves ``(D - W) y = eigenvalue * y``.
    self_loops : bool
        Whether the diagonal of precomputed affinities counts in the fit.
    metric : str or callable
        "euclidean", "cosine", "manhattan", "precomputed", or any that SciPy's ``cdist`` takes.
    metric_params : dict, optional
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" approximates only where that is faster, and does not move the axes.
    n_landmarks : "auto", int or None
        A number fits only so many rows, and places the rest. "auto" and None fit all rows, but
        "auto" may sample a Dask array; see docs/scaling.md.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_samples_, n_components_)
    eigenvalues_ : ndarray of shape (n_components_,)
    sigma_ : float or None
        Under "auto", the median of the rows' own.
    n_neighbors_ : int or None
    n_pieces_ : int
        How many pieces of the graph had to be joined; 1 if it was whole.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_, landmark_indices_ : int, ndarray
        None if the result is exact.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> LaplacianEigenmaps(3).fit_transform(load_digits().data).std(axis=0).round(6)
    array([1., 1., 1.])
    """

    n_components: int = 2
    n_neighbors: int | float | None = None
    affinity: str = "heat"
    sigma: str | float = "auto"
    normalized: bool = True
    self_loops: bool = True
    metric: MetricName = "euclidean"
    metric_params: dict | None = None
    neighbor_search: str = "auto"
    n_landmarks: int | str | None = "auto"

    eigenvalues_ = Fitted[np.ndarray]("eigenvalues")

    @property
    def _task(self) -> Task:
        return Task.GRAPH

    @property
    def _is_pairwise(self) -> bool:
        return "precomputed" in (self.affinity, self.metric)

    def _fit_graph(self, rows: Rows, search: Search) -> LaplacianFit:
        self._check_parameters()
        if self.affinity == "precomputed":
            return self._fit_affinities(rows)
        vertices = Vertices.distinct(
            rows, self.metric, self.metric_params, self.n_neighbors, search
        )
        k = vertices.checked_components(self.n_components, len(vertices) - 1)
        vertices = self._landmark_vertices(vertices, k)

        neighbors = find_neighbors(vertices.distances, vertices.search)
        neighborhood, graph = vertices.connect(neighbors)
        kernel = self._heat_kernel(graph, vertices, neighborhood)
        outward = kernel.weigh(graph)
        weights = (outward + outward.T) * 0.5
        axes, values = _laplacian_eigenpairs(weights, k, self.normalized)

        fit = LaplacianFit(
            neighborhood, vertices.landmarks, axes, values, weights, kernel, self.normalized
        )
        return replace(fit, chance_level=_chance_level(outward, axes)).standardized(rows)

    def _fit_affinities(self, rows: Rows) -> LaplacianFit:
        why = f"the table has {len(rows)} rows"
        k = check_count("n_components", self.n_components, 1, len(rows) - 1, why)
        if self._planned_landmarks(Task.GRAPH, rows, k).counts:
            raise ValueError("Affinities lack the distances for landmarks. Pass n_landmarks=None.")
        weights = checked_affinities(rows, is_training=True)
        weights = weights if self.self_loops else weights.without_loops()
        weights, n_pieces = join_weakly(weights)
        warn_of_components(n_pieces, "weak links", "the affinities between them")
        axes, values = _laplacian_eigenpairs(weights, k, self.normalized)
        everyone = rows.backend.arange(0, len(rows))
        neighborhood = Neighborhood(everyone, everyone, n_pieces)
        fit = LaplacianFit(neighborhood, None, axes, values, weights, None, self.normalized)
        return fit.standardized(rows)

    def _heat_kernel(
        self, graph: Graph, vertices: Vertices, linked: Neighborhood
    ) -> HeatKernel | LocalHeatKernel:
        if self.affinity == "connectivity":
            return HeatKernel(None, 0.0)
        if not isinstance(self.sigma, str):
            return HeatKernel.fit(graph, float(self.sigma), LIGHTEST)
        if self.sigma == "auto":
            return LocalHeatKernel(cast(int, linked.n_neighbors), linked.reach)
        distances = vertices.among_rows.take(linked.index, linked.index)
        return HeatKernel.fit(graph, silverman_width(distances), WEAK_LINK)

    def _check_parameters(self) -> None:
        check_option("affinity", self.affinity, ("heat", "connectivity", "precomputed"))
        check_flag("normalized", self.normalized)
        check_flag("self_loops", self.self_loops)
        if isinstance(self.sigma, str):
            check_option("sigma", self.sigma, ("auto", "silverman"))
        else:
            check_number("sigma", self.sigma, 0, above=True)

    @Fitted
    def sigma_(self) -> float | None:
        return self._state.fit.kernel and self._state.fit.kernel.width

    @property
    def affinity_matrix_(self) -> sparse.csr_array:
        """The matrix W, in the order of the training rows or landmarks. Copies repeat weights."""
        fit = self._on_host()
        return fit.weights.to_scipy()[fit.neighborhood.inverse][:, fit.neighborhood.inverse]


def _laplacian_eigenpairs(weights: Graph, k: int, normalized: bool) -> tuple[Array, Array]:
    """Solve ``(D - W) y = value * D y``, by way of the normalised Laplacian; or without that D."""
    laplacian, null = weights.normalized_laplacian() if normalized else weights.laplacian()
    found = find_eigenpairs(laplacian, k, "bottom", orthogonal_to=null)
    return found.vectors / null[:, None], weights.backend.asarray(found.values)


def _chance_level(outward: Graph, axes: Array) -> Array:
    """Find the size of a mean over neighbours whose coordinates are unrelated, for each axis."""
    backend = outward.backend
    shares = outward.data / outward.row_sums()[outward.rows]
    centered = axes - backend.column_means(axes)
    squares = centered * centered
    ones = backend.full(len(axes), 1.0)
    by_chance = ones @ (outward.with_data(shares * shares) @ squares)
    return backend.xp.sqrt(by_chance / (ones @ squares))


class LaplacianFit(StandardizedFit, kind="laplacian-fit"):
    eigenvalues: Array
    weights: Graph
    kernel: HeatKernel | LocalHeatKernel | None  # None if the affinities are given
    normalized: bool = True
    chance_level: Array = 0.0  # dividing by less would put new rows on a larger scale

    def transform(self, rows: Rows) -> Array:
        """Place each row at its neighbours' weighted mean, over one minus the shrinkage."""
        if self.kernel is None:
            return self._by_affinities(checked_affinities(rows, is_training=False))
        links = self.neighborhood.links(rows)
        sums = self.kernel.weigh(links) @ self._extension
        return self.bound(links, sums[:, :-1] / sums[:, -1:])

    @cached_property
    def _extension(self) -> Array:
        """Where a row with only that vertex for a neighbour would lie; and a column of ones."""
        backend = self.weights.backend
        size, count = self.coordinates.shape
        least = np.maximum(HOST.asarray(self.chance_level), LEAST_DIVISOR)
        divisors = _away_from_zero(HOST, 1 - to_host(self._shrinkage), least)
        extension = backend.full((size, count + 1), 1.0)
        stretched = (self.coordinates + self.offset) / backend.asarray(divisors)
        extension[:, :count] = stretched - self.offset
        return extension

    @cached_property
    def _shrinkage(self) -> Array:
        """By what share a mean over neighbours falls short on each axis: ``y'Ly / y'Dy``."""
        if self.normalized:
            return self.eigenvalues
        squares = self.coordinates**2
        return self.eigenvalues * squares.sum(axis=0) / (self.weights.row_sums() @ squares)

    def _by_affinities(self, weights: Graph) -> Array:
        backend = weights.backend
        totals = weights.row_sums()
        safe_totals = backend.xp.where(totals > 0, totals, math.inf)[:, None]
        # Without normalising, a new row's own degree takes the place of the typical one.
        divisors = 1 - (self.eigenvalues if self.normalized else self.eigenvalues / safe_totals)
        means = weights @ self.coordinates / safe_totals
        means += self.offset * (totals > 0)[:, None]
        return means / _away_from_zero(backend, divisors, 1e-12) - self.offset


def _away_from_zero(backend: Backend, divisors: Array, least: Array | float) -> Array:
    xp = backend.xp
    return xp.copysign(xp.where(abs(divisors) > least, divisors, least), divisors)
