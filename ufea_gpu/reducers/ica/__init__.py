"""Independent component analysis, by Hyvärinen's fixed-point iteration."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ...backends import HOST, Array, Backend, to_host
from ...data import DenseRows, Record, Rows, StreamedRows
from ...data.blocks import Blocks
from ...data.centered import CenteredRows, Centering
from ...data.distinct import sort_keys
from ...data.inputs import read_rows
from ...data.parameters import check_count, check_number, check_option, random_generator
from ...plan import Plan
from ...primitives.eigen.orientation import axis_signs, deciding_rows
from ...primitives.svd import full_rank_axes
from ...primitives.tsqr import TsqrFactor
from ...progress import stage
from ..base import InvertibleReducer, varied
from ..state import Fit, Fitted, State
from .unmixing import CONTRASTS, FixedPoint, summed_update

OverParts: TypeAlias = Callable[[Callable[[Rows], Array]], list[Array]]  # maps over the white rows


class FastICA(InvertibleReducer):
    """Unmix the columns into sources that are as independent as can be.

    The rows are whitened, and each direction w is iterated to a fixed point of
    ``w <- E[x g(w.x)] - E[g'(w.x)] w``, where g is the contrast's slope, while the directions are
    kept orthonormal (Hyvärinen, 1999). Whitened sources are ordered by the variance they explain.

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
    backend, device, plan, random_state, verbose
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

    components_ = Fitted("components", like_input=True)
    mixing_ = Fitted("mixing_columns", like_input=True)
    whitening_ = Fitted("if_whitened.whitening", like_input=True)
    mean_ = Fitted("if_whitened.centering.mean", like_input=True)
    n_iter_ = Fitted("n_iter")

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
        plan: Plan | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, plan, random_state, verbose)
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init

    @property
    def _work(self) -> str:
        return "linear"

    def _fit(self, rows: Rows) -> tuple[IcaFit, Array | None]:
        backend, whitening = rows.backend, self._whitening(rows.backend, rows)
        if (
            isinstance(rows, StreamedRows)
            and len(rows) * len(whitening.matrix) > backend.plan.kept_entries
        ):
            parts = partial(_over_chunks, rows, whitening)
            return self._unmixed(backend, parts, whitening)[0], None
        white = whitening.apply(rows)
        fit, rotation = self._unmixed(backend, lambda function: [function(white)], whitening)
        return fit, white @ rotation.T

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        whitening = self._whitening(HOST, varied(self._tsqr_factor(blocks)))
        is_kept = len(blocks) * len(whitening.matrix) <= self.plan_.kept_entries

        def whiten(rows: Rows) -> Rows:
            return whitening.to(rows.backend).apply(rows)

        parts = (
            blocks.persisted(lambda rows: whiten(rows).values, len(whitening.matrix))
            if is_kept
            else blocks
        )

        def over_white(function: Callable[[Rows], Array]) -> list[Array]:
            return parts.map(lambda rows: to_host(function(rows if is_kept else whiten(rows))))

        fit, _ = self._unmixed(HOST, over_white, whitening)
        self._state = State(fit, blocks.dtype)

    def _unmixed(
        self, backend: Backend, over_white: OverParts, whitening: Whitening
    ) -> tuple[IcaFit, Array]:
        """Give the record, and the map from white rows to sources."""
        xp, n_rows = backend.xp, self.n_samples_

        def mean_update(unmixing: Array) -> Array:
            return sum(over_white(partial(summed_update, self.fun, unmixing))) / n_rows

        iteration = FixedPoint(backend, mean_update, self.max_iter, self.tol)
        with stage("unmixing"):
            unmix = iteration.parallel if self.algorithm == "parallel" else iteration.deflation
            rotation, n_iter, converged = unmix(backend.asarray(self._start(len(whitening.matrix))))
        if not converged:
            warnings.warn(
                f"FastICA did not converge in {self.max_iter} iterations. Raise max_iter or tol, "
                "or ask for fewer components: nearly Gaussian sources cannot be told apart.",
                ConvergenceWarning,
                stacklevel=2,
            )
        if self.whiten:
            explained = xp.sum((rotation @ whitening.inverse) ** 2, axis=1)
            rotation = rotation[xp.argsort(-explained, stable=True)]

        extremes = DenseRows(backend, xp.concat(over_white(partial(_extreme_rows, rotation))))
        signs = axis_signs(backend, extremes @ rotation.T, partial(sort_keys, extremes))[:, None]
        length = math.sqrt(n_rows) if self.whiten == "arbitrary-variance" else 1.0
        rotation, matrix = signs * rotation, whitening.matrix
        unmixing, mixing = rotation @ matrix / length, rotation @ whitening.inverse * length
        reported = matrix / whitening.centering.scale / math.sqrt(n_rows) if self.whiten else None
        return IcaFit(whitening.centering, unmixing, mixing, reported, n_iter), rotation / length

    def _whitening(self, backend: Backend, rows: Rows | TsqrFactor) -> Whitening:
        check_option("algorithm", self.algorithm, ("parallel", "deflation"))
        check_option("whiten", self.whiten, ("unit-variance", "arbitrary-variance", False))
        check_option("fun", self.fun, CONTRASTS)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)
        wanted, (n_rows, n_columns) = self.n_components, rows.shape
        if self.whiten:
            axes, count = full_rank_axes(rows, wanted)
            components, deviations = (
                axes.components[:count],
                axes.singular_values[:count, None] / math.sqrt(n_rows),
            )
            return Whitening(axes.centering, components / deviations, components * deviations)
        if wanted is not None:
            check_count(
                "n_components", wanted, n_columns, n_columns, "whiten=False keeps every column"
            )
        zeros, ones, identity = (
            backend.full(n_columns, 0.0),
            backend.full(n_columns, 1.0),
            backend.eye(n_columns),
        )
        return Whitening(Centering(zeros, ones, ones), identity, identity)

    def _start(self, count: int) -> np.ndarray:
        if self.w_init is None:
            return random_generator(self.random_state).normal(size=(count, count))
        start = read_rows(self.w_init, HOST, "w_init").copied()
        if start.shape != (count, count) or np.linalg.matrix_rank(start) < count:
            raise ValueError(
                f"w_init has invalid shape or rank: it must be an invertible matrix of "
                f"shape {(count, count)}."
            )
        return start


class Whitening(Record):
    """The map from centred rows to white coordinates, and the map back; each as rows."""

    centering: Centering
    matrix: Array
    inverse: Array

    def apply(self, rows: Rows) -> Rows:
        return DenseRows(rows.backend, CenteredRows(rows, self.centering) @ self.matrix.T)


class IcaFit(Fit, kind="ica-fit"):
    centering: Centering
    unmixing: Array  # of the centred and scaled rows, as the mixing is
    mixing: Array
    whitening: Array | None  # as scikit-learn reports it; None if the rows were white
    n_iter: int

    @property
    def n_components(self) -> int:
        return len(self.unmixing)

    @property
    def components(self) -> Array:
        return self.unmixing / self.centering.scale

    @property
    def mixing_columns(self) -> Array:
        return (self.mixing * self.centering.scale).T

    @property
    def if_whitened(self) -> IcaFit | None:
        return None if self.whitening is None else self

    def transform(self, rows: Rows) -> Array:
        return CenteredRows(rows, self.centering) @ self.unmixing.T

    def inverse_transform(self, coordinates: Rows) -> Array:
        return self.centering.restore(coordinates, self.mixing)


def _over_chunks(
    rows: Rows, whitening: Whitening, function: Callable[[Rows], Array]
) -> list[Array]:
    return [function(whitening.apply(rows.take(span))) for span in rows.chunks()]


def _extreme_rows(rotation: Array, white: Rows) -> Array:
    """Pick the rows of a part that can decide the sources' signs."""
    sources = white @ white.backend.asarray(rotation).T
    return white.dense(deciding_rows(white.backend, sources, partial(sort_keys, white)))
