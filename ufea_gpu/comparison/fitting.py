"""Fitting many methods and settings on one training set, sharing what they have in common."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from ..backends import to_host
from ..data.inputs import Request, read_rows
from ..messages import message_of
from ..plan import costs
from ..primitives.pairwise import Euclidean
from ..reducers import Isomap, LaplacianEigenmaps
from .methods import Method, Setting, is_nested


@dataclass
class Log:
    """What a method cost, and what went wrong, over any number of fits."""

    seconds: float = 0.0
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @contextmanager
    def watch(self) -> Iterator[None]:
        """Time a block, and record its warnings and its error instead of raising them."""
        started = time.perf_counter()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                yield
            except Exception as error:  # any transformer may fail in any way
                self.errors.append(f"{type(error).__name__}: " + message_of(error))
        self.warnings += [message_of(warning.message) for warning in caught]
        self.seconds += time.perf_counter() - started

    def add(self, other: Log) -> None:
        self.seconds += other.seconds
        self.errors += other.errors
        self.warnings += other.warnings


@dataclass
class Fold:
    """Prepared training rows with their labels, and any held-out rows."""

    train: Any
    labels: np.ndarray | None
    held_out: Any
    backend: str
    device: Any

    def embed(
        self, method: Method, settings: list[Setting], log: Log
    ) -> Iterator[tuple[Setting, Any, Any]]:
        """Yield the training and held-out coordinates for each setting that can be fitted."""
        widest: dict[int | None, tuple[Any, Any]] = {}
        for setting in sorted(settings, key=lambda setting: -(setting.n_components or 0)):
            fitted = widest.get(setting.n_neighbors)
            if fitted is None:
                with log.watch():
                    fitted = self._fit(method, setting)
            if fitted is None:
                continue
            if is_nested(method.estimator):
                widest[setting.n_neighbors] = fitted
                first = slice(setting.n_components)
                fitted = fitted[0][:, first], None if fitted[1] is None else fitted[1][:, first]
            yield setting, *fitted

    def _fit(self, method: Method, setting: Setting) -> tuple[Any, Any]:
        train = self.train
        held_out = self.held_out
        if method.estimator is None:
            return train, held_out
        reducer = method.build(setting, train)
        if self._can_share_distances(reducer):
            reducer.set_params(metric="precomputed")
            train, held_out = self._distances
        elif type(reducer).__module__.partition(".")[0] != "ufea_gpu":  # it may work in place
            train = train.copy()
            held_out = None if held_out is None else held_out.copy()
        fitted = as_array(reducer.fit_transform(train, self.labels))
        return fitted, None if held_out is None else as_array(reducer.transform(held_out))

    def _can_share_distances(self, reducer: Any) -> bool:
        return (
            type(reducer) in (Isomap, LaplacianEigenmaps)
            and reducer.metric == "euclidean"
            and not reducer.metric_params
            and reducer.n_landmarks in ("auto", None)
            and reducer.neighbor_search != "approximate"
            and self.train.shape[0] <= costs.SHARED_DISTANCES_ROWS
        )

    @cached_property
    def _distances(self) -> tuple[np.ndarray, np.ndarray | None]:
        """Measure all rows against the training rows once, for every count of neighbours."""
        with Request(self.backend, self.device).open(self.train) as rows:
            among = to_host(Euclidean(rows, rows).dense())
            if self.held_out is None:
                return among, None
            queries = read_rows(self.held_out, rows.backend, "X")
            return among, to_host(Euclidean(queries, rows).dense())


def as_array(coordinates: Any) -> np.ndarray:
    """Make a NumPy array of whatever a transformer returned."""
    return coordinates.toarray() if sparse.issparse(coordinates) else np.asarray(coordinates)
