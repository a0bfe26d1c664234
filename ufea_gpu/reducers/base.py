"""What every reducer does at its boundary, so that each method's file holds only the method."""

from __future__ import annotations

import copy
import logging
import time
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backends import Array, BackendUnavailableError, select_backend
from ..primitives.distinct import all_rows_equal
from ..primitives.inputs import as_table, like_input, open_rows
from ..primitives.parameters import check_random_state
from ..primitives.rows import Rows

logger = logging.getLogger("ufea_gpu")


class Reducer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC):
    """A scikit-learn transformer whose fitted state is on the host, whatever computed it."""

    n_components_: int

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

        def place(rows: Rows) -> Array:
            validate_data(self, X, reset=False, skip_check_array=True)
            return self._transform(rows)

        return self._apply(place, as_table(X), X, self._allows_nan)

    def _fit_whole(self, X: Any, wants_coordinates: bool, **options: Any) -> Array:
        draft = copy.copy(self)
        for name in [name for name in vars(draft) if name.endswith("_")]:
            delattr(draft, name)
        table = as_table(X)
        validate_data(draft, X, skip_check_array=True)
        check_random_state(self.random_state)
        if table.shape[0] < 2:
            raise ValueError(f"{type(self).__name__} needs at least 2 rows, but X has 1 sample.")

        flops = self._flops(table.shape[0], table.shape[1], table.shape[0])
        with open_rows(
            table, self.backend, self.device, lambda *_: flops, "X", self._allows_nan
        ) as rows:
            if all_rows_equal(rows):
                raise ValueError(
                    f"X has no variance: all its {len(rows)} rows are the same, so there is "
                    "nothing to reduce."
                )
            draft.backend_, draft.device_ = rows.backend.name, rows.backend.label
            draft.n_samples_ = len(rows)
            coordinates = draft._fit(rows, **options)
            if wants_coordinates:
                coordinates = draft._transform(rows) if coordinates is None else coordinates
                coordinates = _finite(coordinates, X, rows.dtype)
        self.__dict__ = draft.__dict__
        return coordinates

    def _apply(
        self, compute: Callable[[Rows], Array], table: Any, X: Any, allow_nan: bool = False
    ) -> Array:
        """Run a fitted computation on a table, and return the result as ``X`` came."""
        backend, device = self.backend, self.device
        try:
            select_backend(backend, device, table)
        except BackendUnavailableError as error:
            warnings.warn(f"Using the fitted model on the CPU instead. {error}", stacklevel=2)
            backend, device = "numpy", None
        flops = self._flops(table.shape[0], table.shape[1], self.n_samples_)
        with open_rows(table, backend, device, lambda *_: flops, "X", allow_nan) as rows:
            return _finite(compute(rows), X, rows.dtype)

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

    def inverse_transform(self, X: Any) -> Array:
        """Map coordinates back to the space of the training rows."""
        check_is_fitted(self)
        table = as_table(X)
        if table.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {table.shape[1]} columns, but this model has {self.n_components_} "
                "components. Pass coordinates, such as transform returns."
            )
        return self._apply(self._inverse_transform, table, X)


def _finite(result: Array, X: Any, dtype: str) -> Array:
    returned = like_input(result, X, dtype)
    if not float(abs(returned).max()) < np.inf:
        raise ValueError(
            f"The result overflows {dtype}: some rows are too large, or too far from the training "
            "rows. Rescale X, or pass float64."
        )
    return returned
