"""Independent component analysis, with FastICA's contrasts and solutions."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...backends import HOST, Array, to_host
from ...data import Rows
from ...data.blocks import Blocks
from ...data.centered import Centering, LinearMap
from ...data.inputs import read_rows
from ...data.parameters import check_count, check_number, check_option, random_generator
from ...messages import named
from ...plan import Task
from ..base import InvertibleReducer
from ..dask_arrays import summary
from ..parameters import with_init
from ..state import Fit, Fitted
from .contrasts import CONTRASTS
from .unmixing import Unmixer
from .whitening import Whitening, WhiteRows


@with_init
class FastICA(InvertibleReducer):
    """Unmix the columns into sources that are as independent as can be.

    The rows are whitened and rotated until each source is as far from Gaussian as can be, by the
    mean of a contrast G (Hyvärinen, 1999). The solutions are FastICA's fixed points, but they are
    reached by L-BFGS, which converges on real signals (Ablin, Cardoso and Gramfort, 2018), and
    tested for saddles. Whitened sources are ordered by the variance they explain.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the variance between 0 and 1. None means the rank of X.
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
        The passes over the rows that unmixing took; with deflation, the most for one source.

    Examples
    --------
    >>> sources = np.random.default_rng(0).laplace(size=(5000, 2))
    >>> found = FastICA().fit_transform(sources @ [[3, 2, 0], [1, 0, 1]])
    >>> abs(np.corrcoef(found.T, sources.T)[:2, 2:]).round(1)
    array([[1., 0.],
           [0., 1.]])
    """

    n_components: int | float | None = None
    algorithm: str = "parallel"
    whiten: str | bool = "unit-variance"
    fun: str = "logcosh"
    max_iter: int = 200
    tol: float = 1e-4
    w_init: Any = None

    components_ = Fitted[np.ndarray]("components", like_input=True)
    mixing_ = Fitted[np.ndarray]("mixing_columns", like_input=True)
    whitening_ = Fitted[np.ndarray]("if_whitened.whitening", like_input=True)
    mean_ = Fitted[np.ndarray]("if_whitened.centering.mean", like_input=True)
    n_iter_ = Fitted[int]("n_iter")

    @property
    def _task(self) -> Task:
        return Task.LINEAR

    def remove_sources(self, X: Any, sources: Any) -> Array:
        """Subtract from the rows what some sources contribute to them.

        ``sources`` lists their numbers, from 0, or is a mask with a flag for each source. All else
        stays as it is: the mean, and whatever lies outside the fitted components.
        """
        count = self.n_components_
        listed = np.ravel(to_host(sources))
        if listed.dtype == bool:
            if len(listed) != count:
                raise ValueError(
                    f"A mask needs a flag for each of {count} sources, not {len(listed)}."
                )
            listed = np.flatnonzero(listed)
        chosen = sorted({check_count("Each source", n, 0, count - 1) for n in listed.tolist()})
        without = partial(IcaFit.without, sources=np.array(chosen, np.int64))
        return self._apply(without, X, (self.n_features_in_,))

    def _fit(self, rows: Rows | Blocks) -> tuple[IcaFit, Array | None]:
        self._check_parameters()
        whitening = self._whitening(rows)
        white = WhiteRows(rows, whitening)

        iteration = Unmixer(white, self.fun, self.max_iter, self.tol)
        rotation, n_iter = iteration.solve(self.algorithm, self._start(whitening))
        rotation = white.signed(whitening.by_variance(rotation) if self.whiten else rotation)
        rotation = white.backend.asarray(rotation)

        length = math.sqrt(len(rows)) if self.whiten == "arbitrary-variance" else 1.0
        unmixing = rotation @ whitening.matrix / length
        mixing = rotation @ whitening.inverse * length
        fit = IcaFit(whitening.centering, unmixing, mixing, whitening.sklearn_whitening, n_iter)
        return fit, None if white.cached is None else white.cached @ (rotation.T / length)

    def _fit_linear(self, blocks: Blocks) -> IcaFit:
        return self._fit(blocks)[0]

    def _check_parameters(self) -> None:
        check_option("algorithm", self.algorithm, ("parallel", "deflation"))
        check_option("whiten", self.whiten, ("unit-variance", "arbitrary-variance", False))
        check_option("fun", self.fun, CONTRASTS)
        check_count("max_iter", self.max_iter)
        check_number("tol", self.tol, 0)

    def _whitening(self, rows: Rows | Blocks) -> Whitening:
        table = summary(rows) if isinstance(rows, Blocks) else rows
        if self.whiten:
            whitening = Whitening.fit(table, self.n_components)
            if self.n_components is None:
                _check_enough_rows(rows.shape, len(whitening.matrix))
            return whitening
        width = rows.shape[1]
        why = "whiten=False keeps every column"
        if self.n_components is not None:
            check_count("n_components", self.n_components, width, width, why)
        return Whitening.none(rows.backend if isinstance(rows, Rows) else HOST, width)

    def _start(self, whitening: Whitening) -> np.ndarray:
        if self.w_init is None:
            return whitening.random_directions(random_generator(self.random_state))
        count = len(whitening.matrix)
        start = read_rows(self.w_init, HOST, "w_init").copied()
        if start.shape != (count, count) or np.linalg.matrix_rank(start) < count:
            raise ValueError(
                f"w_init has invalid shape or rank: it must be an invertible matrix of "
                f"shape {(count, count)}."
            )
        return start


def _check_enough_rows(shape: tuple[int, int], rank: int) -> None:
    """Whitened in n - 1 directions, any n rows are a regular simplex, which holds no sources."""
    n_rows, n_columns = shape
    if n_columns > n_rows and 2 * rank > n_rows > 2:
        raise ValueError(
            f"X has {n_rows:,} rows and {n_columns:,} columns, so each source would be one row. "
            "If the rows are channels, pass X.T: ICA needs a row for each time point. If they are "
            "samples, ask for far fewer sources with " + named("n_components") + "."
        )


class IcaFit(Fit, kind="ica-fit"):
    centering: Centering
    unmixing: Array  # of the centred and scaled rows, as the mixing is
    mixing: Array
    whitening: Array | None  # as scikit-learn reports it; None if the rows were white
    n_iter: int
    is_linear = True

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

    @cached_property
    def _unmix(self) -> LinearMap:
        columns = self.centering.on_host
        total = ((columns.deviation / columns.scale) ** 2).sum()
        mixed = float((self.mixing * self.mixing).sum())
        deviation = (total / mixed) ** 0.5  # about that of each source
        return LinearMap(self.centering, self.unmixing.T, deviation)

    def transform(self, rows: Rows) -> Array:
        return self._unmix(rows)

    def inverse_transform(self, coordinates: Rows) -> Array:
        return self.centering.restore(coordinates, self.mixing)

    def without(self, rows: Rows, sources: np.ndarray) -> Array:
        index = rows.backend.asarray(sources)
        values = rows.backend.asarray(self._unmix(rows), "float64")[:, index]
        return rows.copied() - values @ self.mixing_columns.T[index]
