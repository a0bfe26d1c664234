"""A reducer's fitted record, where it is kept, and the NumPy attributes that are read from it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import field
from operator import attrgetter
from typing import Any, Self

import numpy as np
from array_api_compat import is_array_api_obj
from sklearn.utils.validation import check_is_fitted

from ..backends import HOST, Array, Backend, to_host
from ..data import Record, Rows


class Fit(Record):
    """All that a fit leaves behind. A reducer's ``transform`` reads nothing else."""

    # The Procrustes disparity from the exact result, by estimate; None if there is none.
    error: float | None = field(default=None, kw_only=True)
    is_linear = False  # if so, any value that is not finite shows in its row's result

    @property
    def n_components(self) -> int:
        raise NotImplementedError

    @property
    def working_entries(self) -> int:
        """About how many values placing a row takes, by which the rows are cut into chunks."""
        return self.n_components

    def transform(self, rows: Rows) -> Array:
        """Give new rows' coordinates, in float64 or the rows' type, on this record's backend."""
        raise NotImplementedError

    def transform_all(self, rows: Rows) -> Array:
        """Place rows of any number, a chunk at a time."""
        parts = [self.transform(rows.take(span)) for span in rows.chunks(self.working_entries)]
        return rows.backend.xp.concat(parts)

    def for_file(self) -> Self:
        """Leave out what a model file should not hold."""
        return self


class State:
    """A record on the backend that computed it, and its copies on others that have used it."""

    def __init__(self, fit: Any, dtype: str, backend: Backend = HOST) -> None:
        self.fit, self.backend = fit, backend
        self.dtype = dtype  # of the training rows
        self.attributes: dict[str, Any] = {}
        self._copies = {(backend.name, backend.label): fit}

    def on(self, backend: Backend) -> Any:
        if (key := (backend.name, backend.label)) not in self._copies:
            self._copies[key] = self.fit.to(backend)
        return self._copies[key]

    def __reduce__(self) -> tuple:
        return State, (self.fit.to(HOST), self.dtype)


class Fitted:
    """A public attribute: a part of the record as read-only NumPy, made when it is first read.

    It is given by its dotted name in the record, or by a function of the reducer. With
    ``like_input`` it has the type of the training rows.
    """

    def __init__(self, source: str | Callable[[Any], Any], like_input: bool = False) -> None:
        self._read = attrgetter(f"_state.fit.{source}") if isinstance(source, str) else source
        self._like_input = like_input

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if self._name in vars(model):  # a file from when these could be assigned may hold one
            return vars(model)[self._name]
        check_is_fitted(model)
        state = model._state
        if self._name not in state.attributes:
            try:
                with state.backend.activate():
                    value = _as_numpy(self._read(model), state.dtype if self._like_input else None)
            except AttributeError as error:
                raise AttributeError(f"This model was fitted without {self._name}.") from error
            state.attributes[self._name] = value
        return state.attributes[self._name]

    def __set__(self, model: Any, value: Any) -> None:
        raise AttributeError(
            f"{self._name} is read-only: transform would not follow a new value. Change a copy "
            "of it, or the coordinates that transform returns."
        )


def _as_numpy(value: Any, dtype: str | None) -> Any:
    value = value.host() if isinstance(value, Rows) else value
    if not (is_array_api_obj(value) and value.ndim):
        return value
    array = np.asarray(to_host(value), dtype).view()
    array.flags.writeable = False  # an edit would reach neither transform nor a file
    return array
