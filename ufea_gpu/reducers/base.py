"""What every reducer does at its boundary, so that each method's file holds only the method."""

from __future__ import annotations

import copy
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from array_api_compat import is_dask_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backends import HOST, Array
from ..primitives.blocks import Blocks
from ..primitives.distinct import all_rows_equal
from ..primitives.inputs import as_table, open_rows, usable_or_cpu
from ..primitives.parameters import check_random_state, random_generator
from ..primitives.results import by_chunks, handed_back
from ..primitives.rows import Rows
from ..primitives.summary import Summary

logger = logging.getLogger("ufea_gpu")


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A scikit-learn transformer whose fitted state is on the host, whatever computed it."""

    n_components_: int
    sample_indices_: np.ndarray | None

    def __init__(
        self, n_components: Any, backend: str, device: Any, random_state: Any, verbose: bool
    ) -> None:
        self.n_components = n_components
        self.backend = backend
        self.device = device
        self.random_state = random_state
        self.verbose = verbose

    @abstractmethod
    def _fit(self, rows: Rows) -> Array | None:
        """Set the fitted attributes. Return the rows' coordinates if they come for free."""

    @abstractmethod
    def _transform(self, rows: Rows) -> Array:
        """Return new rows' coordinates, in float64 on their backend."""

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        """Estimate the work, for ``backend="auto"``. Most methods compare all pairs of rows."""
        return n_rows * n_training * (n_columns + 200)

    @property
    def _is_pairwise(self) -> bool:
        """Whether the input is a table of distances or similarities to the training rows."""
        return getattr(self, "metric", None) == "precomputed"

    @property
    def _allows_nan(self) -> bool:
        return False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the rows of ``X``. ``y`` is not used. A fit that fails changes nothing."""
        self._fit_whole(X, wants_coordinates=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_whole(X, wants_coordinates=True)

    def transform(self, X: Any) -> Array:
        """Place rows, each regardless of the others. A training row gets its fitted position."""
        check_is_fitted(self)
        return self._apply(type(self)._transform, self._table_of(X), X, (self.n_components_,))

    def _table_of(self, X: Any) -> Any:
        if not is_dask_array(X):
            return as_table(X)
        if self._is_pairwise:
            raise ValueError("A precomputed table cannot be a Dask array. Pass X.compute().")
        return Blocks.of(X, self.backend, self.device, partial(self._flops, n_training=1000))

    def _fit_whole(self, X: Any, wants_coordinates: bool, **options: Any) -> Array:
        table = self._table_of(X)
        with self._draft(X, table) as draft:
            draft.n_samples_, draft.sample_indices_ = table.shape[0], None
            if table.shape[0] < 2:
                name = type(self).__name__
                raise ValueError(f"{name} needs at least 2 rows, but X has 1 sample.")
            if not isinstance(table, Blocks):
                return draft._fit_table(table, X if wants_coordinates else None, **options)
            draft._fit_blocks(table, **options)
            if not wants_coordinates:
                return None
            return draft._apply(type(self)._transform, table, X, (draft.n_components_,))

    @contextmanager
    def _draft(self, X: Any, table: Any) -> Iterator[Self]:
        """Give an unfitted copy to work on, which takes this one's place if nothing fails."""
        check_random_state(self.random_state)
        draft = type(self).__new__(type(self))
        draft.__dict__ = {name: value for name, value in vars(self).items() if name[-1] != "_"}
        draft._check_columns(X, table, reset=True)
        yield draft
        self.__dict__ = draft.__dict__

    def _check_columns(self, X: Any, table: Any, reset: bool) -> None:
        """Record or compare the columns' names and count, which a Dask array may not know."""
        sized = table.array if isinstance(table, Blocks) else X
        validate_data(self, sized, reset=reset, skip_check_array=True)

    def _fit_table(self, table: Any, like: Any, **options: Any) -> Array:
        """Fit, and return the coordinates in the array type of ``like`` unless that is None."""
        with self._open(table, table.shape[0]) as rows:
            if all_rows_equal(rows):
                raise no_variance(len(rows))
            self.backend_, self.device_ = rows.backend.name, rows.backend.label
            coordinates = self._fit(rows, **options)
            if like is None:
                return None
            if coordinates is None:
                return by_chunks(self._transform, rows, like, (self.n_components_,))
            return handed_back(coordinates, like, rows.dtype)

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        """Fit on rows drawn from all blocks of a Dask array, here and not on a worker."""
        with self._stage("sample"):
            chosen, sample = blocks.sample(random_generator(self.random_state))
        self._fit_table(sample, None, **options)
        if len(chosen) < len(blocks):
            self.sample_indices_ = chosen
            if hasattr(self, "n_landmarks_"):
                within = self.landmark_indices_
                self._keep_landmarks(chosen if within is None else chosen[within])

    def _open(self, table: Any, n_training: int) -> AbstractContextManager[Rows]:
        flops = partial(self._flops, n_training=n_training)
        return open_rows(table, self.backend, self.device, flops, "X", self._allows_nan)

    def _apply(
        self,
        method: Callable[[Self, Rows], Array],
        table: Any,
        X: Any,
        shape: tuple[int, ...],
        has_training_columns: bool = True,
    ) -> Array:
        """Run a fitted method that gives that shape for each row; return it as ``X`` came."""
        model = copy.copy(self)  # so that a lazy result outlives the next fit
        compute = partial(method, model)
        if isinstance(table, Blocks):
            if has_training_columns:
                self._check_columns(X, table, reset=False)
            return replace(table, is_fitted=True).lazily(
                lambda rows: by_chunks(compute, rows, rows.values, shape), shape, table.dtype
            )
        model.backend, model.device = usable_or_cpu(self.backend, self.device, table)
        with model._open(table, self.n_samples_) as rows:
            if has_training_columns:  # after the values, as scikit-learn's checks expect
                self._check_columns(X, table, reset=False)
            return by_chunks(compute, rows, X, shape)

    def _place_all(self, rows: Rows) -> np.ndarray:
        chunks = rows.chunks(self.n_components_)
        return np.concatenate([rows.backend.to_host(self._transform(part)) for _, part in chunks])

    def _keep_landmarks(self, landmarks: np.ndarray | None) -> None:
        self.landmark_indices_ = landmarks
        self.n_landmarks_ = None if landmarks is None else len(landmarks)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """Time a stage of the fit, for ``verbose`` and for the "ufea_gpu" logger."""
        if self.verbose:
            print(f"[{type(self).__name__}] {name} ...", end=" ", flush=True)
        started = time.perf_counter()
        yield
        seconds = time.perf_counter() - started
        logger.debug("%s: %.3f s", name, seconds, extra={"stage": name, "seconds": seconds})
        if self.verbose:
            print(f"{seconds:.2f} s", flush=True)

    def _keep_embedding(self, coordinates: np.ndarray, rows: Rows) -> np.ndarray:
        self.embedding_ = coordinates.astype(rows.dtype)
        self.n_components_ = coordinates.shape[1]
        return coordinates + 0.0

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise
        tags.input_tags.positive_only = self._is_pairwise and not hasattr(self, "kernel")
        tags.input_tags.allow_nan = self._allows_nan
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class InvertibleReducer(Reducer):
    """A reducer that can map coordinates back to rows."""

    @abstractmethod
    def _inverse_transform(self, coordinates: Rows) -> Array: ...

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        return n_rows * n_columns * min(n_training, n_columns)

    def _summarize(self, table: Any) -> Summary:
        """Reduce a table, or each block on its worker, to what its principal axes follow from."""
        with self._stage("summary"):
            if isinstance(table, Blocks):
                Summary.require_memory(HOST, *table.shape)  # before any block is made dense
                self.backend_, self.device_ = table.where()
                return table.sum(Summary.of)
            with self._open(table, table.shape[1]) as rows:
                self.backend_, self.device_ = rows.backend.name, rows.backend.label
                return Summary.of(rows)

    def inverse_transform(self, X: Any) -> Array:
        """Map coordinates back to the space of the training rows."""
        check_is_fitted(self)
        table = self._table_of(X)
        if table.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {table.shape[1]} columns, but this model has {self.n_components_} "
                "components. Pass coordinates, such as transform returns."
            )
        restore, shape = type(self)._inverse_transform, (self.n_features_in_,)
        return self._apply(restore, table, X, shape, has_training_columns=False)


def varied(summary: Summary) -> Summary:
    if not summary.factor.any():
        raise no_variance(len(summary))
    return summary


def no_variance(n_rows: int) -> ValueError:
    return ValueError(
        f"X has no variance: all its {n_rows} rows are the same, so there is nothing to reduce."
    )
