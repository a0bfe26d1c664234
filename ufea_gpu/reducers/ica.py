"""Independent component analysis, by Hyvärinen's fixed-point iteration."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..backends import HOST, Array
from ..primitives.blocks import Blocks
from ..primitives.centered_rows import CenteredRows, Centering
from ..primitives.embeddings import row_priority
from ..primitives.inputs import read_rows
from ..primitives.orientation import axis_signs, deciding_rows
from ..primitives.parameters import check_count, check_number, check_option, random_generator
from ..primitives.principal_axes import full_rank_axes
from ..primitives.rows import ALL, MOST_KEPT_ENTRIES, DenseRows, Rows, StreamedRows
from ..primitives.summary import Summary
from ..primitives.unmixing import CONTRASTS, Unmixer, summed_update
from .base import InvertibleReducer, varied

OverParts: TypeAlias = Callable[[Callable[[Rows], Any]], list[Any]]  # maps over the white rows


class FastICA(InvertibleReducer):
    """Unmix the columns into sources that are as independent as can be.

    Whitened sources are ordered by the variance that they explain.

    Parameters
    ----------
    n_components : int or None
        None means the rank of X.
    algorithm : {"parallel", "deflation"}
    whiten : "unit-variance", "arbitrary-variance" or False
        The sources have unit variance, or unit length. False says that X is already white.
    fun : {"logcosh", "exp", "cube"}
        The contrast that measures how far a source is from Gaussian.
    max_iter : int
    tol : float
    w_init : array of shape (n_components, n_components), optional
        The first unmixing matrix. By default it is drawn from ``random_state``.
    backend, device, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    components_, whitening_ : ndarray of shape (n_components_, n_features_in_)
    mixing_ : ndarray of shape (n_features_in_, n_components_)
    mean_ : ndarray
    n_iter_ : int

    Examples
    --------
    >>> sources = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> found = FastICA().fit_transform(sources @ [[3, 2, 0], [1, 0, 1]])
    >>> abs(np.corrcoef(found.T, sources.T)[:2, 2:]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: str = "logcosh",
        max_iter: int = 200,
        tol: float = 1e-4,
        w_init: Any = None,
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init

    def _fit(self, rows: Rows) -> Array | None:
        whitening, coloring = self._whitening(rows)
        whiten = partial(_whitened, self._centering, whitening)
        if isinstance(rows, StreamedRows) and len(rows) * len(whitening) > MOST_KEPT_ENTRIES:

            def over_white(function: Callable[[Rows], Any]) -> list[Any]:
                return [function(whiten(chunk)) for _, chunk in rows.chunks()]

            self._fit_white(over_white, whitening, coloring, rows.dtype)
            return None
        white = whiten(rows)
        rotation = self._fit_white(lambda apply: [apply(white)], whitening, coloring, rows.dtype)
        return rows.backend.matmul(white.values, rows.backend.asarray(rotation.T))

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        whitening, coloring = self._whitening(varied(self._summarize(blocks)))
        whiten = partial(_whitened, self._centering, whitening)

        def over_white(function: Callable[[Rows], Any]) -> list[Any]:
            return blocks.map(lambda rows: function(whiten(rows)))

        if len(blocks) * len(whitening) > MOST_KEPT_ENTRIES:
            self._fit_white(over_white, whitening, coloring, blocks.dtype)
        else:
            white = blocks.persisted(lambda rows: whiten(rows).values, len(whitening))
            self._fit_white(white.map, whitening, coloring, blocks.dtype)

    def _fit_white(
        self, over_white: OverParts, whitening: np.ndarray, coloring: np.ndarray, dtype: str
    ) -> np.ndarray:
        """Set the fitted attributes, and return the map from white rows to sources."""
        rotation = self._unmix(over_white, coloring)
        extremes = DenseRows(HOST, np.concatenate(over_white(partial(_extreme_rows, rotation))))
        signs = axis_signs(extremes.values @ rotation.T, row_priority(extremes))
        root, scale = np.sqrt(self.n_samples_), self._centering.scale
        factors = (signs / root if self.whiten == "arbitrary-variance" else signs)[:, None]
        self._unmixing = factors * rotation @ whitening
        self._mixing = rotation @ coloring / factors
        self.n_components_ = len(rotation)
        self.components_ = (self._unmixing / scale).astype(dtype)
        self.mixing_ = (self._mixing * scale).T.astype(dtype)
        if self.whiten:
            self.whitening_ = (whitening / scale / root).astype(dtype)
            self.mean_ = self._centering.mean.astype(dtype)
        return factors * rotation

    def _unmix(self, over_white: OverParts, coloring: np.ndarray) -> np.ndarray:
        def mean_update(unmixing: np.ndarray) -> np.ndarray:
            return sum(over_white(partial(summed_update, self.fun, unmixing))) / self.n_samples_

        with self._stage("unmixing"):
            unmixer = Unmixer(mean_update, self.max_iter, self.tol)
            unmix = unmixer.all_at_once if self.algorithm == "parallel" else unmixer.one_by_one
            rotation, self.n_iter_, converged = unmix(self._start(len(coloring)))
        if not converged:
            warnings.warn(
                f"FastICA did not converge in {self.max_iter} iterations. Raise max_iter or tol, "
                "or ask for fewer components: nearly Gaussian sources cannot be told apart.",
                ConvergenceWarning,
                stacklevel=2,
            )
        explained = np.sum((rotation @ coloring) ** 2, axis=1)
        return rotation[np.argsort(-explained, kind="stable")] if self.whiten else rotation

    def _whitening(self, rows: Rows | Summary) -> tuple[np.ndarray, np.ndarray]:
        """Settle the centring; return the map to white coordinates and the map back, as rows."""
        check_option("algorithm", self.algorithm, ("parallel", "deflation"))
        check_option("whiten", self.whiten, ("unit-variance", "arbitrary-variance", False))
        check_option("fun", self.fun, CONTRASTS)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)
        wanted, (n_rows, n_columns) = self.n_components, rows.shape
        if not self.whiten:
            if wanted is not None:
                check_count(
                    "n_components", wanted, n_columns, n_columns, "whiten=False keeps every column"
                )
            self._centering = Centering(np.zeros(n_columns), np.ones(n_columns), np.ones(n_columns))
            return np.eye(n_columns), np.eye(n_columns)
        with self._stage("whitening"):
            axes, count = full_rank_axes(rows, wanted)
        self._centering = axes.centering
        deviations = axes.singular_values[:count, None] / np.sqrt(n_rows)
        return axes.components[:count] / deviations, axes.components[:count] * deviations

    def _start(self, count: int) -> np.ndarray:
        if self.w_init is None:
            return random_generator(self.random_state).normal(size=(count, count))
        start = read_rows(self.w_init, HOST, "w_init").copied_tile(ALL, ALL)
        if start.shape != (count, count) or np.linalg.matrix_rank(start) < count:
            raise ValueError(
                f"w_init has invalid shape or rank: it must be an invertible matrix of "
                f"shape {(count, count)}."
            )
        return start

    def _transform(self, rows: Rows) -> Array:
        return CenteredRows(rows, self._centering).times(rows.backend.asarray(self._unmixing.T))

    def _inverse_transform(self, coordinates: Rows) -> Array:
        return self._centering.restore(coordinates, self._mixing)


def _whitened(centering: Centering, whitening: np.ndarray, rows: Rows) -> Rows:
    white = CenteredRows(rows, centering).times(rows.backend.asarray(whitening.T))
    return DenseRows(rows.backend, white)


def _extreme_rows(rotation: np.ndarray, white: Rows) -> np.ndarray:
    """Pick the rows of a part that can decide the sources' signs."""
    sources = white.backend.to_host(white.inner(white.backend.asarray(rotation)))
    return white.host(deciding_rows(sources.T, row_priority(white)))
