"""What every reducer does at its boundary, so that each method's file holds only the method."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import field, make_dataclass, replace
from functools import partial
from typing import Any, Self, TypeVar, dataclass_transform

import numpy as np
from array_api_compat import is_dask_array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ..backends import HOST, Array, Backend, backend_of
from ..data import Rows
from ..data.blocks import Blocks
from ..data.distinct import all_rows_equal
from ..data.inputs import Request, as_table, rows_on, send_rows
from ..data.pairwise_input import as_square, with_columns
from ..data.parameters import check_random_state, random_generator
from ..data.results import by_chunks, handed_back
from ..plan import Plan
from ..primitives.pairwise.metric import is_manhattan
from ..primitives.tsqr import TsqrFactor
from ..progress import reporting, stage
from .approximation import disparity
from .row_names import KeepsRowNames
from .samples import Samples
from .state import Fit, Fitted, State

T = TypeVar("T")
Method = str | Callable[[Any, Rows], Array]  # of a record: its name, or itself


@dataclass_transform(eq_default=False)
def with_init(cls: type[T]) -> type[T]:
    """Write ``__init__`` from a class's annotated parameters, followed by the common ones.

    It makes no dataclass of the class, as Dask would copy and hash that without its fitted state.
    """
    fields = [
        (name, kind, field(default=getattr(cls, name), kw_only=name != "n_components"))
        for owner in dict.fromkeys([cls, cls.__mro__[-2]])  # the last before object is Common
        for name, kind in inspect.get_annotations(owner).items()
    ]
    cls.__init__ = vars(make_dataclass(cls.__name__, fields))["__init__"]  # type: ignore[method-assign]
    return cls


@with_init
class Common:
    """The parameters that every reducer has."""

    backend: str = "auto"
    device: Any = None
    plan: Plan | None = None
    random_state: Any = None
    verbose: bool = False


class Reducer(
    KeepsRowNames, ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator, ABC, Common
):
    """A scikit-learn transformer, whose ``fit`` replaces one frozen record."""

    sample_indices_: np.ndarray | None
    _state: State
    n_components_ = Fitted("n_components")
    approximation_error_ = Fitted("error")

    @abstractmethod
    def _fit(self, rows: Rows) -> tuple[Fit, Array | None]:
        """Give the fitted record, and the rows' coordinates if they come for free."""

    @property
    def _work(self) -> str:
        """The kind of work, by which the plan judges if it repays a GPU."""
        return "differences" if is_manhattan(getattr(self, "metric", None)) else "pairs"

    @property
    def _is_pairwise(self) -> bool:
        """Whether the input is a table of distances or similarities to the training rows."""
        return getattr(self, "metric", None) == "precomputed"

    @property
    def _allows_nan(self) -> bool:
        return False

    @property
    def _has_stable_axes(self) -> bool:
        """Whether nearly the same rows and neighbours can give nearly the same axes."""
        return True

    @property
    def _request(self) -> Request:
        return Request(self.backend, self.device, self.plan)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the rows of ``X``. ``y`` is not used. A fit that fails changes nothing."""
        self._fit_whole(X, wants_coordinates=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Fit, and return the coordinates of the rows of ``X`` in its own array type."""
        return self._fit_whole(X, wants_coordinates=True)

    def transform(self, X: Any) -> Array:
        """Place rows, each regardless of the others. A training row gets its fitted position."""
        return self._apply("transform", X, (self.n_components_,))

    def to_cpu(self) -> Self:
        """Move the fitted state off the GPU, and set ``backend="numpy"`` so that it stays off."""
        self._state = State(self._on_host().to(HOST), self._state.dtype)
        return self.set_params(backend="numpy", device=None)

    def _on_host(self) -> Any:
        check_is_fitted(self)
        return self._state.on(HOST)

    def _table_of(self, X: Any) -> Any:
        if not is_dask_array(X):
            return as_table(X)
        if self._is_pairwise:
            raise ValueError("A precomputed table cannot be a Dask array. Pass X.compute().")
        return Blocks.of(X, self._request, self._work)

    def _fit_whole(self, X: Any, wants_coordinates: bool, **options: Any) -> Array:
        if self._is_pairwise:
            X = as_square(X, of_distances=getattr(self, "metric", None) == "precomputed")
        table, name = self._table_of(X), type(self).__name__
        with self._draft(X, table) as draft:
            if table.shape[0] < 2:
                raise ValueError(f"{name} needs at least 2 rows, but the table has 1 sample.")
            if not isinstance(table, Blocks):
                return draft._fit_table(table, X if wants_coordinates else None, **options)
            with HOST.activate():
                draft._fit_blocks(table, **options)
            return Reducer.transform(draft, X) if wants_coordinates else None

    @contextmanager
    def _draft(self, X: Any, table: Any) -> Iterator[Self]:
        """Give an unfitted copy to work on, which takes this one's place if nothing fails."""
        check_random_state(self.random_state)
        draft = type(self).__new__(type(self))
        draft.__dict__ = {n: v for n, v in vars(self).items() if n[-1] != "_" and n != "_state"}
        draft.n_samples_, draft.sample_indices_ = table.shape[0], None
        draft._check_columns(X, table, reset=True)
        with reporting(type(self).__name__ if self.verbose else ""):
            yield draft
        self.__dict__ = draft.__dict__

    def _check_columns(self, X: Any, table: Any, reset: bool) -> None:
        """Record or compare the columns' names and count, which a Dask array may not know."""
        sized = table.array if isinstance(table, Blocks) else X
        validate_data(self, sized, reset=reset, skip_check_array=True)

    def _needs_no_column_check(self, X: Any, table: Any) -> bool:
        """Say if X is a nameless table of the fitted width, which scikit-learn is slow to see."""
        return (
            X is table
            and table.shape[1] == self.n_features_in_
            and "feature_names_in_" not in vars(self)
        )

    def _note_backend(self, backend: Backend) -> None:
        self.backend_, self.device_, self.plan_ = backend.name, backend.label, backend.plan

    def _fit_table(self, table: Any, like: Any, **options: Any) -> Array:
        """Fit, and return the coordinates in the array type of ``like`` unless that is None.

        If "auto" took a GPU that runs out of memory, the CPU takes over.
        """
        *earlier, last = self._request.attempts(backend_of(table), self._work, table.shape)
        for request in earlier:
            with suppress(MemoryError):
                return self._fit_as(request, table, like, **options)
        return self._fit_as(last, table, like, **options)

    def _fit_as(self, request: Request, table: Any, like: Any, **options: Any) -> Array:
        with request.open(table, self._work, allow_nan=self._allows_nan) as rows:
            if all_rows_equal(rows):
                raise no_variance(len(rows))
            self._note_backend(rows.backend)
            fit, coordinates = self._fit(rows, **options)
            self._state = State(fit, rows.dtype, rows.backend)
            if like is None:
                return None
            if coordinates is None:
                return by_chunks(
                    fit.transform, rows, like, (fit.n_components,), fit.working_entries
                )
            return handed_back(rows.backend.copy(coordinates, rows.dtype), like, rows.dtype)

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> None:
        """Fit on a Dask array. One that is little larger than a sample is brought here whole."""
        if (self.plan or HOST.plan).dask_samples(blocks.shape):
            fit = self._fit_large(blocks, **options)
            is_gathered = "_state" in vars(self)
            self._state = State(fit, blocks.dtype, self._state.backend if is_gathered else HOST)
        else:
            self._fit_rows_of(blocks, None, **options)

    def _fit_large(self, blocks: Blocks, **options: Any) -> Fit:
        """Fit on a sample that proves enough, or else on all the rows, here and not on a worker."""
        samples = Samples(blocks, self.plan or HOST.plan, random_generator(self.random_state))
        n_landmarks = getattr(self, "n_landmarks", "auto")

        def fit_on(index: np.ndarray | None) -> Fit:
            return self._fit_rows_of(blocks, index, **options)

        if not isinstance(n_landmarks, str | None):
            return fit_on(samples.drawn(samples.sizes[0]))
        may_sample = n_landmarks is not None and self._has_stable_axes
        return samples.proven(
            fit_on, partial(self._sample_error, **options) if may_sample else None
        )

    def _fit_rows_of(self, blocks: Blocks, index: np.ndarray | None, **options: Any) -> Fit:
        with stage("sample"):
            table = blocks.take(index)
        self._fit_table(table, None, **options)
        self.sample_indices_ = index
        return self._state.fit

    def _sample_error(self, table: Any, weights: np.ndarray, **options: Any) -> float:
        """Compare this fit with one on other rows, each of which stands for so many."""
        refitted = copy.copy(self)._fit_table(table, table, **options)
        return disparity(refitted, self._run_on(table, "transform", self.n_components_), weights)

    def _run_on(self, table: Any, method: str, width: int) -> np.ndarray:
        with (backend := self._state.backend).activate():
            return _run(self._state, method, (width,), table, send_rows(table, backend))

    def _tsqr_factor(self, table: Any) -> TsqrFactor:
        """Reduce a table, or each block on its worker, to what its principal axes follow from."""
        with stage("summary"):
            if isinstance(table, Blocks):
                TsqrFactor.require_memory(HOST.planned(self.plan), *table.shape)
                self.backend_, self.device_, self.plan_ = table.where()
                return table.sum(TsqrFactor.of)
            with self._request.open(table, self._work) as rows:
                self._note_backend(rows.backend)
                return TsqrFactor.of(rows)

    def _apply(
        self, method: Method, X: Any, shape: tuple, takes_coordinates: bool = False
    ) -> Array:
        """Run a method of the record that gives that shape for each row; return it as X came."""
        if self._is_pairwise and hasattr(X, "iloc") and hasattr(self, "feature_names_in_"):
            X = with_columns(X, self.feature_names_in_)
        table, state = self._table_of(X), self._state
        if takes_coordinates and table.shape[1] != self.n_components_:
            raise ValueError(
                f"X has {table.shape[1]} columns, but this model has {self.n_components_} "
                "components. Pass coordinates, such as transform returns."
            )
        if isinstance(table, Blocks):
            if not takes_coordinates:
                self._check_columns(X, table, reset=False)
            compute = partial(_run, state, method, shape, None)
            return replace(table, is_fitted=True).lazily(compute, shape, table.dtype)

        # Host rows go to where the record is, and the record to where other rows are.
        home = state.backend if backend_of(table) is HOST else backend_of(table)
        backend = self._request.select_or_cpu(home, self._work, table.shape, self.n_samples_)
        with backend.activate():
            is_plain = self._needs_no_column_check(X, table)
            if is_plain and method == "transform" and state.fit.is_linear:
                with suppress(ValueError):  # the search for a bad value can wait until one shows
                    return _run(state, method, shape, X, rows_on(backend, table))
            rows = send_rows(table, backend, allow_nan=self._allows_nan)
            # After the values, as scikit-learn's checks expect.
            if not (takes_coordinates or is_plain):
                self._check_columns(X, table, reset=False)
            return _run(state, method, shape, X, rows)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __dir__(self) -> list[str]:
        # A notebook reads all that is listed, so fitted properties, which cost n x n, are not.
        return [
            name
            for name in object.__dir__(self)
            if not name.endswith("_")
            or (not isinstance(getattr(type(self), name, None), property) and hasattr(self, name))
        ]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self._is_pairwise
        tags.input_tags.positive_only = self._is_pairwise and not hasattr(self, "kernel")
        tags.input_tags.allow_nan = self._allows_nan
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class InvertibleReducer(Reducer):
    """A reducer whose record can map coordinates back to rows."""

    def inverse_transform(self, X: Any) -> Array:
        """Map coordinates back to the space of the training rows."""
        check_is_fitted(self)
        return self._apply("inverse_transform", X, (self.n_features_in_,), takes_coordinates=True)


class LandmarkReducer(Reducer):
    """A reducer that may fit on landmarks, of which a sample of a Dask array is one kind."""

    _landmarks = Fitted("landmarks")

    @Fitted
    def landmark_indices_(self) -> np.ndarray | None:
        sample, within = self.sample_indices_, self._landmarks
        return within if sample is None else sample if within is None else sample[within]

    @Fitted
    def n_landmarks_(self) -> int | None:
        return None if self.landmark_indices_ is None else len(self.landmark_indices_)


def _run(state: State, method: Method, shape: tuple[int, ...], like: Any, rows: Rows) -> Array:
    fit = state.on(rows.backend)
    compute = getattr(fit, method) if isinstance(method, str) else partial(method, fit)
    like = rows.backend.empty(0) if like is None else like
    return by_chunks(compute, rows, like, shape, state.fit.working_entries)


def check_variance(factor: TsqrFactor) -> TsqrFactor:
    if not factor.factor.any():
        raise no_variance(len(factor))
    return factor


def no_variance(n_rows: int) -> ValueError:
    return ValueError(f"The table has no variance: all its {n_rows} rows are the same.")
