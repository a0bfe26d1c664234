"""Principal component analysis."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ..backends import Array
from ..primitives.blocks import Blocks
from ..primitives.likelihood import PrincipalGaussian
from ..primitives.parameters import check_count_or_share, check_flag
from ..primitives.principal_axes import RankError, axes_and_scores, full_rank_axes
from ..primitives.rows import Rows
from ..primitives.summary import Summary
from .base import InvertibleReducer, varied


class PCA(InvertibleReducer):
    """Project on the directions of greatest variance, exactly.

    Parameters
    ----------
    n_components : int, float or None
        A count, or a share of the variance between 0 and 1. None keeps every component, or
        with ``whiten`` every one that has variance.
    whiten : bool
        Give each axis unit variance.
    standardize : bool
        Divide each column by its standard deviation first, as ``StandardScaler`` does.
    backend, device, random_state, verbose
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

    def __init__(
        self,
        n_components: int | float | None = None,
        *,
        whiten: bool = False,
        standardize: bool = False,
        backend: str = "auto",
        device: Any = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
        self.whiten = whiten
        self.standardize = standardize

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add rows to those seen so far. The model is then the same as one fit on all of them.

        Until the rows are enough for ``n_components``, and with ``whiten`` vary in that many
        directions, they are kept but the model is not fitted.
        """
        table, earlier = self._table_of(X), self._seen_so_far()
        if earlier:
            self._check_columns(X, table, reset=False)
        with self._draft(X, table) as draft:
            summary = draft._summarize(table)
            if earlier and hasattr(self, "feature_names_in_"):
                draft.feature_names_in_ = self.feature_names_in_
            summary = earlier + summary if earlier else summary
            draft.n_samples_, draft.sample_indices_ = len(summary), None
            draft._fit_if_enough(summary)
            draft._summary = summary
        return self

    def _fit_if_enough(self, summary: Summary) -> None:
        wanted = self._wanted(None, summary.shape[1])
        if summary.factor.any() and len(summary) >= (wanted or 0):
            with suppress(RankError):  # later batches may vary in more directions
                self._fit(summary)

    def _seen_so_far(self) -> Summary | None:
        if getattr(self, "_summary", None) or not self.__sklearn_is_fitted__():
            return getattr(self, "_summary", None)
        axes, n_rows = self._axes, self.n_samples_
        if len(axes.components) < min(n_rows - 1, self.n_features_in_):
            raise ValueError(
                "partial_fit cannot go on from fit, which dropped the other components. Start a "
                "new PCA, and pass every batch to partial_fit."
            )
        factor = axes.singular_values[:, None] * axes.components * axes.centering.scale
        magnitude = float(np.max(abs(axes.centering.mean) + axes.centering.deviation))
        return Summary(n_rows, axes.centering.mean, factor, magnitude, self.mean_.dtype.name)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")

    def _wanted(self, n_rows: int | None, n_columns: int) -> int | float | None:
        check_flag("whiten", self.whiten)
        check_flag("standardize", self.standardize)
        why = f"X has {n_rows} rows and " if n_rows else "X has "
        most = min(n_rows or n_columns, n_columns)
        return check_count_or_share(
            "n_components", self.n_components, most, f"{why}{n_columns} columns"
        )

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        self._wanted(*blocks.shape)
        self._fit(varied(self._summarize(blocks)))

    def _fit(self, rows: Rows | Summary) -> Array | None:
        wanted = self._wanted(*rows.shape)
        self._summary: Summary | None = None
        with self._stage("principal axes"):
            if self.whiten and not isinstance(wanted, float):
                (axes, count), scores = full_rank_axes(rows, wanted, self.standardize), None
            else:
                axes, scores = axes_and_scores(rows, wanted, self.standardize)
                count = axes.rank if self.whiten else len(axes.components)
        self._axes = axes

        unit = 1.0 if self.standardize else axes.centering.scale[0]
        sizes, degrees = axes.singular_values[:count], len(rows) - 1
        self._factors = np.sqrt(degrees) / sizes if self.whiten else np.full(count, unit)
        self.n_components_ = count
        self.components_ = axes.components[:count].astype(rows.dtype, copy=False)
        self.mean_ = axes.centering.mean.astype(rows.dtype, copy=False)
        self.scale_ = axes.centering.scale if self.standardize else None
        self.singular_values_ = sizes * unit
        self.explained_variance_ = self.singular_values_**2 / degrees
        self.explained_variance_ratio_ = sizes**2 / axes.total_squares
        self._gaussian = PrincipalGaussian.fit(axes, count, rows)
        self.noise_variance_ = float(self._gaussian.noise * unit * unit)
        return None if scores is None or self.whiten else scores * float(unit)

    def _transform(self, rows: Rows) -> Array:
        scores = self._axes.project(rows, self.n_components_)
        scores *= rows.backend.asarray(self._factors)
        return scores

    def _inverse_transform(self, coordinates: Rows) -> Array:
        components = self._axes.components[: self.n_components_]
        return self._axes.centering.restore(coordinates, components / self._factors[:, None])

    def get_covariance(self) -> np.ndarray:
        """Return the columns' covariance under probabilistic PCA, in their original units."""
        check_is_fitted(self)
        return self._gaussian.covariance()

    def get_precision(self) -> np.ndarray:
        """Return the inverse of ``get_covariance()``."""
        check_is_fitted(self)
        return self._gaussian.precision()

    def score_samples(self, X: Any) -> Array:
        """Return each row's log-likelihood under probabilistic PCA, whatever ``whiten`` is."""
        check_is_fitted(self)
        return self._apply(PCA._log_density, self._table_of(X), X, ())

    def _log_density(self, rows: Rows) -> Array:
        return self._gaussian.log_density(rows)

    def score(self, X: Any, y: Any = None) -> float:
        """Return the rows' mean log-likelihood, by which a grid search can choose a model."""
        return float(self.score_samples(X).mean())
