"""Locally linear embedding and its family."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from ...backends import Array, Csr
from ...data import Rows
from ...data.parameters import check_number, check_option
from ...plan import Task
from ...primitives.eigen import Eigenpairs, find_eigenpairs
from ...primitives.neighbors import Search, find_neighbors
from ...primitives.operators import Normal, Operator, SparseSymmetric
from ...primitives.pairwise import Metric
from ...progress import stage
from ..graph_reducer import GraphReducer
from ..neighborhood import Neighborhood, StandardizedFit, Vertices
from ..parameters import with_init
from ..state import Fitted
from .patches import Patches

# The fewest neighbours that determine each method's local problem in d dimensions.
FEWEST_NEIGHBORS = {
    "standard": lambda d: 1,
    "modified": lambda d: d + 1,
    "hessian": lambda d: d * (d + 3) // 2 + 1,
    "ltsa": lambda d: d + 1,
}
# An axis has collapsed if its Hessian penalty is below this share of a random function's.
COLLAPSE_RTOL = 0.005
LTSA_SHARE = 0.01
METRICS = ("euclidean", "cosine")


@with_init
class LocallyLinearEmbedding(GraphReducer):
    """Find coordinates that keep the linear structure of each row's neighbourhood.

    With W the weights by which each row's neighbours best rebuild it, the axes are the bottom
    eigenvectors of ``(I - W)^T (I - W)``, apart from the constant one (Roweis and Saul, 2000).
    They are centred and of unit variance. The other methods sum another penalty over the
    neighbourhoods: modified LLE (Zhang and Wang, 2006), Hessian LLE (Donoho and Grimes, 2003) and
    local tangent space alignment (Zhang and Zha, 2004).

    Parameters
    ----------
    n_components : int
    n_neighbors : int, float or None
        A count, or the share of all rows that a row and its neighbours make.
        None means 10, raised to what the method needs and capped by the rows there are.
    reg : float
        The ridge on the reconstruction weights, as a share of each patch's variance.
    method : {"standard", "modified", "hessian", "ltsa"}
    metric : {"euclidean", "cosine"}
        Under "cosine", the rows are scaled to length 1.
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
    reconstruction_error_ : float
        The sum of the axes' eigenvalues.
    ltsa_share_ : float
        How much of LTSA's penalty Hessian LLE needed to keep from collapsing; mostly 0.
    n_neighbors_ : int
    n_pieces_ : int
        How many pieces of the neighbour graph had to be joined; 1 if it was whole.
    neighbor_search_ : {"exact", "approximate"}
    neighbor_recall_ : float
        The share of the true neighbours that were found, measured on a sample; 1 if exact.
    n_landmarks_, landmark_indices_ : int, ndarray
        None if the result is exact.

    Examples
    --------
    >>> from sklearn.datasets import make_s_curve
    >>> X, along = make_s_curve(1000, random_state=0)
    >>> unrolled = LocallyLinearEmbedding(method="ltsa").fit_transform(X)
    >>> bool(abs(np.corrcoef(unrolled[:, 0], along)[0, 1]) > 0.99)
    True
    """

    n_components: int = 2
    n_neighbors: int | float | None = None
    reg: float = 1e-3
    method: str = "standard"
    metric: str = "euclidean"
    neighbor_search: str = "auto"
    n_landmarks: int | str | None = "auto"

    reconstruction_error_ = Fitted[float]("reconstruction_error")
    ltsa_share_ = Fitted[float]("ltsa_share")

    @property
    def _task(self) -> Task:
        return Task.GRAPH

    @property
    def _has_stable_axes(self) -> bool:
        return self.method != "standard"

    @property
    def _is_pairwise(self) -> bool:
        return False

    def _fit_graph(self, rows: Rows, search: Search) -> LleFit:
        vertices, k, reg = self._checked_vertices(rows, search)
        neighbors = find_neighbors(vertices.distances, vertices.search)
        neighborhood, graph = vertices.connect(neighbors, directed=self.method == "standard")

        points = _points(neighborhood, neighborhood.rows)
        patches = Patches(graph, points, points)
        if self.method == "standard":
            weights = patches.reconstruction_weights(reg)
            # The normal operator of I - W, which is (I - W)^T (I - W).
            cost = Normal(Csr.identity(rows.backend, graph.shape[0]) - weights)
            found = _bottom_eigenpairs(cost, k)
            ltsa_share = 0.0
        else:
            found, ltsa_share = _aligned(patches, self.method, k, reg, neighborhood.n_neighbors)

        error = float(np.maximum(found.values, 0).sum())
        fit = LleFit(neighborhood, vertices.landmarks, found.vectors, reg, error, ltsa_share)
        return fit.standardized(rows)

    def _checked_vertices(self, rows: Rows, search: Search) -> tuple[Vertices, int, float]:
        """Give the distinct rows or their landmarks, the number of axes, and the ridge."""
        check_option("metric", Metric.standard_form(self.metric, None)[0], METRICS)
        check_option("method", self.method, FEWEST_NEIGHBORS)
        reg = check_number("reg", self.reg, 0)
        fewest = FEWEST_NEIGHBORS[self.method]
        vertices = Vertices.distinct(rows, self.metric, None, self.n_neighbors, search)
        size = len(vertices)
        most = sum(fewest(d) < size for d in range(1, min(rows.shape[1], size - 1) + 1))
        if not most:
            raise ValueError(
                f"method={self.method!r} needs at least {fewest(1) + 1} distinct rows, not {size}."
            )
        why = f" and {rows.shape[1]} columns, and method={self.method!r}"
        k = vertices.checked_components(self.n_components, most, why)
        vertices = replace(vertices, fewest_neighbors=fewest(k))
        return self._landmark_vertices(vertices, k), k, reg


def _points(neighborhood: Neighborhood, rows: Rows) -> Rows:
    """Give the rows as the patches take them."""
    return rows.directions()[0] if cast(Metric, neighborhood.metric).name == "cosine" else rows


def _aligned(patches: Patches, method: str, k: int, reg: float, n_neighbors: Any) -> tuple:
    """Solve another method's alignment matrix, with the share of LTSA's that must be added."""
    matrix = patches.alignment_matrix(method, k, reg)
    found = _bottom_eigenpairs(SparseSymmetric(matrix, semidefinite=True), k)
    if method != "hessian" or not _has_collapsed(found, patches, n_neighbors):
        return found, 0.0
    matrix += patches.alignment_matrix("ltsa", k, reg) * LTSA_SHARE
    return _bottom_eigenpairs(SparseSymmetric(matrix, semidefinite=True), k), LTSA_SHARE


def _bottom_eigenpairs(cost: Operator, k: int) -> Eigenpairs:
    return find_eigenpairs(cost, k, "bottom", orthogonal_to=cost.backend.full(cost.size, 1.0))


@stage("check for collapse")
def _has_collapsed(found: Eigenpairs, patches: Patches, n_neighbors: int) -> bool:
    """Say if an axis is rough yet has no Hessian.

    Rows that share their neighbours share their few constraints, which lets spikes through.
    """
    d = len(found.values)
    by_chance = d * (d + 1) / 2 / (n_neighbors - d) * patches.roughness(found.vectors, d)
    return not np.all(found.values >= COLLAPSE_RTOL * by_chance - 1e-13 * found.norm)


class LleFit(StandardizedFit, kind="lle-fit"):
    reg: float
    reconstruction_error: float
    ltsa_share: float

    def transform(self, rows: Rows) -> Array:
        links = self.neighborhood.links(rows)
        centers, points = (
            _points(self.neighborhood, own) for own in (rows, self.neighborhood.rows)
        )
        weights = Patches(links, centers, points).reconstruction_weights(self.reg)
        placed = weights @ self.coordinates
        return self.bound(links, placed)
