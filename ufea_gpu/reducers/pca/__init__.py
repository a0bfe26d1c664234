"""Principal component analysis."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ...backends import HOST, Array, backend_of, to_host
from ...data import Rows
from ...data.blocks import Blocks
from ...data.centered import LinearMap
from ...data.parameters import check_count_or_share, check_flag
from ...plan import Task
from ...primitives.rank import RankError, axes_to_whiten
from ...primitives.svd import PrincipalAxes, centered_svd
from ...primitives.tsqr import TsqrFactor
from ...progress import recording, reporting, stage
from ..base import InvertibleReducer
from ..dask_arrays import summary, where_workers_compute
from ..parameters import with_init
from ..state import Fit, Fitted, Outcome, State
from .likelihood import PrincipalGaussian


@with_init
class PCA(InvertibleReducer):
    """Project on the directions of greatest variance, exactly.

    With X the centred rows, the components are the top eigenvectors of ``X^T X`` (Pearson, 1901).

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the variance between 0 and 1. None keeps every component, or
        with ``whiten`` as many as the rank of X.
    whiten : bool
        Give each axis unit variance.
    standardize : bool
        Divide each column by its standard deviation first, as ``StandardScaler`` does.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
    explained_variance_, explained_variance_ratio_, singular_values_ : ndarray
    mean_ : ndarray
    scale_ : ndarray or None
        What each column was divided by, if ``standardize``.
    noise_variance_ : float
        The mean variance of the components left out.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> PCA(0.95).fit(load_iris().data).explained_variance_ratio_.round(3)
    array([0.925, 0.053])
    """

    n_components: int | float | None = None
    whiten: bool = False
    standardize: bool = False

    components_ = Fitted[np.ndarray]("components", like_input=True)
    mean_ = Fitted[np.ndarray]("axes.centering.mean", like_input=True)
    scale_ = Fitted[np.ndarray | None]("scale")
    singular_values_ = Fitted[np.ndarray]("singular_values")
    explained_variance_ = Fitted[np.ndarray]("variances")
    explained_variance_ratio_ = Fitted[np.ndarray]("variance_ratios")
    noise_variance_ = Fitted[float]("noise_variance")

    @property
    def _task(self) -> Task:
        return Task.LINEAR

    def _fit(self, rows: Rows | TsqrFactor) -> tuple[PcaFit, Array | None]:
        n_components = self._checked_components(*rows.shape)
        if self.whiten:
            axes = axes_to_whiten(rows, n_components, self.standardize)
            scores = None
            k = axes.rank
        else:
            axes, scores = centered_svd(rows, n_components, self.standardize)
            k = len(axes.components)
        gaussian = PrincipalGaussian.fit(axes, k, rows)  # the variances, and the noise
        fit = PcaFit(axes, gaussian, len(rows), bool(self.whiten), bool(self.standardize))
        return fit, None if scores is None else scores * fit.unit

    def _checked_components(self, n_rows: int | None, n_columns: int) -> int | float | None:
        check_flag("whiten", self.whiten)
        check_flag("standardize", self.standardize)
        why = f"the table has {n_rows} rows and " if n_rows else "the table has "
        most = min(n_rows or n_columns, n_columns)
        why += f"{n_columns} columns"
        return check_count_or_share("n_components", self.n_components, most, why)

    def _fit_linear(self, blocks: Blocks) -> PcaFit:
        self._checked_components(*blocks.shape)
        return self._fit(summary(blocks))[0]

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to those seen so far. The model is then the same as one fit on all of them.

        Until the rows are enough for ``n_components``, and with ``whiten`` vary in that many
        directions, they are kept but the model is not fitted.
        """
        table = self._table_of(X)
        earlier = self._seen_so_far()
        if earlier:
            self._check_columns(X, table, reset=False)
        draft = self._draft(X, table)
        if earlier and hasattr(self, "feature_names_in_"):
            draft.feature_names_in_ = self.feature_names_in_

        with reporting(type(self).__name__ if self.verbose else ""), recording() as events:
            batch, backend_name, device = self._summarized(table)
            seen = earlier + batch if earlier else batch
            record: PcaFit | TsqrFactor = seen
            fewest_rows = self._checked_components(None, seen.shape[1]) or 0
            if len(seen) >= fewest_rows and seen.factor.any():
                with suppress(RankError):  # later batches may vary in more directions
                    record = replace(self._fit(seen)[0], seen=seen)
        outcome = Outcome(State(record, seen.dtype), backend_name, device)
        self._commit(draft, outcome, events, n_samples=len(seen))
        return self

    @stage("summary")
    def _summarized(self, table: Any) -> tuple[TsqrFactor, str, str]:
        """Reduce a batch to its R factor, and name the backend and the device that did so."""
        if isinstance(table, Blocks):
            backend_name, device = where_workers_compute(table)
            return table.sum(TsqrFactor.of), backend_name, device
        with self._request.open(table, Task.LINEAR) as rows:
            return TsqrFactor.of(rows), rows.backend.name, rows.backend.label

    def _seen_so_far(self) -> TsqrFactor | None:
        if not self.__sklearn_is_fitted__():
            return self._state.fit if "_state" in vars(self) else None
        fit = self._state.on(HOST)
        if fit.seen:
            return fit.seen
        axes = fit.axes
        centering = fit.axes.centering
        if len(axes.components) < min(fit.n_rows - 1, self.n_features_in_):
            raise ValueError(
                "partial_fit cannot go on from fit, which dropped the other components. Start a "
                "new PCA, and pass every batch to partial_fit."
            )
        factor = axes.singular_values[:, None] * axes.components * centering.scale
        magnitude = float(np.max(abs(centering.mean) + centering.deviation))
        return TsqrFactor(fit.n_rows, centering.mean, factor, magnitude, self._state.dtype)

    def __sklearn_is_fitted__(self) -> bool:
        return super().__sklearn_is_fitted__() and isinstance(self._state.fit, PcaFit)

    def get_covariance(self) -> np.ndarray:
        """Return the columns' covariance under probabilistic PCA, in their original units."""
        fit = self._on_host()
        return fit.gaussian.covariance(fit.axes)

    def get_precision(self) -> np.ndarray:
        """Return the inverse of ``get_covariance()``."""
        fit = self._on_host()
        return fit.gaussian.precision(fit.axes)

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood under probabilistic PCA, whatever ``whiten`` is."""
        check_is_fitted(self)
        return self._apply("log_density", X, ())

    def score(self, X: Any, y: Any = None) -> float:
        """Return the rows' mean log-likelihood, by which a grid search can choose a model."""
        return float(self.score_samples(X).mean())


class PcaFit(Fit, kind="pca-fit"):
    axes: PrincipalAxes
    gaussian: PrincipalGaussian
    n_rows: int
    whiten: bool
    standardize: bool
    seen: TsqrFactor | None = None  # all rows so far, if partial_fit may go on
    is_linear = True

    @property
    def n_components(self) -> int:
        return len(self.gaussian.variances)

    @cached_property
    def unit(self) -> float:
        """What turns the scaled rows' units into those of the results."""
        return 1.0 if self.standardize else float(self.axes.centering.on_host.scale[0])

    @property
    def components(self) -> Array:
        return self.axes.components[: self.n_components]

    @property
    def scale(self) -> Array | None:
        return self.axes.centering.scale if self.standardize else None

    @property
    def singular_values(self) -> Array:
        return self.axes.singular_values[: self.n_components] * self.unit

    @property
    def variances(self) -> Array:
        return self.singular_values**2 / (self.n_rows - 1)

    @property
    def variance_ratios(self) -> Array:
        return self.axes.singular_values[: self.n_components] ** 2 / self.axes.total_squares

    @property
    def noise_variance(self) -> float:
        return self.gaussian.noise * self.unit * self.unit

    @cached_property
    def _factors(self) -> Array:
        deviations = np.sqrt(to_host(self.gaussian.variances))
        factors = 1 / deviations if self.whiten else np.full(len(deviations), self.unit)
        return backend_of(self.components).asarray(factors)

    @cached_property
    def _projection(self) -> LinearMap:
        deviations = np.sqrt(to_host(self.gaussian.variances)) * to_host(self._factors)
        return LinearMap(self.axes.centering, self.components.T * self._factors, deviations)

    def transform(self, rows: Rows) -> Array:
        return self._projection(rows)

    def inverse_transform(self, coordinates: Rows) -> Array:
        return self.axes.centering.restore(coordinates, self.components / self._factors[:, None])

    def log_density(self, rows: Rows) -> Array:
        return self.gaussian.log_density(self.axes, rows)
