"""Locally linear embedding and its family."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from ..backends import Array
from ..primitives.distances import Metric
from ..primitives.eigen import Eigenpairs, solve
from ..primitives.inputs import rows_on
from ..primitives.operators import SparseOperator, SquaredOperator
from ..primitives.parameters import check_number, check_option
from ..primitives.patches import Patches
from ..primitives.rows import Rows
from .graph_base import GraphReducer

# The fewest neighbours that determine each method's local problem in d dimensions.
FEWEST_NEIGHBORS = {
    "standard": lambda d: 1,
    "modified": lambda d: d + 1,
    "hessian": lambda d: d * (d + 3) // 2 + 1,
    "ltsa": lambda d: d + 1,
}
UNSEEN, LTSA_SHARE = 0.005, 0.01


class LocallyLinearEmbedding(GraphReducer):
    """Find coordinates that keep the linear structure of each row's neighbourhood.

    The axes are centred and of unit variance.

    Parameters
    ----------
    n_components : int
    n_neighbors : int or None
        None means 10, raised to what the method needs and capped by the rows there are.
    reg : float
        The ridge on the reconstruction weights, as a share of each patch's variance.
    method : {"standard", "modified", "hessian", "ltsa"}
    neighbor_search : {"auto", "exact", "approximate"}
        "auto" approximates only where that is much faster.
    n_landmarks : "auto", int or None
        "auto" is exact up to 100,000 rows, and uses landmarks above. None is always exact.
    backend, device, random_state, verbose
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
    n_landmarks_ : int or None
        None if the result is exact.
    landmark_indices_ : ndarray or None

    Examples
    --------
    >>> from sklearn.datasets import make_s_curve
    >>> X, along = make_s_curve(1000, random_state=0)
    >>> unrolled = LocallyLinearEmbedding(method="ltsa").fit_transform(X)
    >>> bool(abs(np.corrcoef(unrolled[:, 0], along)[0, 1]) > 0.99)
    True
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        n_neighbors: int | None = None,
        reg: float = 1e-3,
        method: str = "standard",
        neighbor_search: str = "auto",
        n_landmarks: int | str | None = "auto",
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.n_neighbors = n_neighbors
        self.reg = reg
        self.method = method
        self.neighbor_search = neighbor_search
        self.n_landmarks = n_landmarks

    def _fit(self, rows: Rows) -> np.ndarray:
        fewest, backend = self._check_parameters(rows), rows.backend
        self._thin_vertices(rows)
        metric = Metric("euclidean", None, rows)
        graph = self._link_vertices(rows, metric, fewest, directed=self.method == "standard")

        with self._stage("local problems"):
            vertices = rows.take(self._kept)
            patches = Patches(graph, vertices, vertices)
            cost = self._cost(patches, self.method)
        with self._stage("eigenpairs"):
            found, self.ltsa_share_ = self._cheapest(cost), 0.0
        if self.method == "hessian":
            with self._stage("check for collapse"):
                found = self._uncollapsed(found, cost, patches)
        self.reconstruction_error_ = float(np.maximum(found.values, 0).sum())
        return self._keep_standardized(backend.to_host(found.vectors), rows)

    def _cost(self, patches: Patches, method: str) -> SparseOperator:
        if method == "standard":
            identity = sparse.eye_array(patches.graph.shape[0], format="csr")
            misfit = identity - patches.reconstruction_weights(self._reg)
            return SquaredOperator(patches.backend, misfit)
        alignment = patches.alignment_matrix(method, self.n_components_, self._reg)
        return SparseOperator(patches.backend, alignment, semidefinite=True)

    def _cheapest(self, cost: SparseOperator) -> Eigenpairs:
        constant = cost.backend.full(cost.size, 1.0)
        return solve(cost, self.n_components_, top=False, excluded=constant)

    def _uncollapsed(
        self, found: Eigenpairs, hessian: SparseOperator, patches: Patches
    ) -> Eigenpairs:
        """Solve again with a little of LTSA's penalty, if an axis is rough yet has no Hessian.

        Rows that share their neighbours share their few constraints, which lets spikes through.
        """
        backend, d = hessian.backend, self.n_components_
        roughness = patches.roughness(found.vectors, d)
        seen_by_chance = d * (d + 1) / 2 / (self.n_neighbors_ - d) * roughness
        if np.all(found.values >= UNSEEN * seen_by_chance - 1e-13 * found.norm):
            return found
        self.ltsa_share_ = LTSA_SHARE
        both = hessian.matrix + LTSA_SHARE * self._cost(patches, "ltsa").matrix
        return self._cheapest(SparseOperator(backend, both, semidefinite=True))

    def _check_parameters(self, rows: Rows) -> int:
        check_option("method", self.method, FEWEST_NEIGHBORS)
        self._reg, fewest = check_number("reg", self.reg, 0), FEWEST_NEIGHBORS[self.method]
        size = self._find_vertices(rows)
        most = sum(fewest(d) < size for d in range(1, min(rows.shape[1], size - 1) + 1))
        if not most:
            raise ValueError(
                f"method={self.method!r} needs at least {fewest(1) + 1} distinct rows, not {size}."
            )
        why = f" and {rows.shape[1]} columns, and method={self.method!r}"
        return fewest(self._settle_components(most, why))

    def _transform(self, rows: Rows) -> Array:
        links = self._links_of(rows)
        patches = Patches(links, rows, rows_on(rows.backend, self._reference.table))
        placed = self._interpolate(rows, patches.reconstruction_weights(self._reg), self._vertices)
        return self._with_training_rows_fixed(rows, links, placed)
