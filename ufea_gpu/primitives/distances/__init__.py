"""Distances between rows under any metric, a tile at a time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..inputs import rows_on
from ..rows import Rows
from .base import Distances, Screen
from .geometric import Cosine, Euclidean, Manhattan
from .precomputed import Precomputed, check_not_negative, check_square, check_symmetric
from .scipy_metrics import ScipyMetric, fitted_parameters

__all__ = [
    "Distances",
    "Euclidean",
    "Manhattan",
    "Metric",
    "Precomputed",
    "Reference",
    "Screen",
    "check_not_negative",
    "check_square",
    "check_symmetric",
]

_NATIVE: dict[str, type[Euclidean | Manhattan]] = {
    "euclidean": Euclidean,
    "cosine": Cosine,
    "cityblock": Manhattan,
}
_SCIPY_NAMES = {"l1": "cityblock", "l2": "euclidean", "manhattan": "cityblock"}


class Metric:
    """A user's ``metric`` and ``metric_params``, settled on the training rows."""

    def __init__(self, name: Any, parameters: dict | None, rows: Rows) -> None:
        if not isinstance(parameters, dict | None):
            raise ValueError(f"metric_params must be a dict or None, not {parameters!r}.")
        parameters = dict(parameters or {})
        if name == "minkowski" and parameters in ({}, {"p": 1}, {"p": 2}):
            name = "manhattan" if parameters.pop("p", 2) == 1 else "euclidean"
        if isinstance(name, str):
            name = _SCIPY_NAMES.get(name, name)
        self.is_precomputed = name == "precomputed"
        if self.is_precomputed and parameters:
            raise ValueError("metric='precomputed' takes no metric_params.")
        self.native = _NATIVE.get(name) if isinstance(name, str) and not parameters else None
        if not (self.is_precomputed or self.native):
            parameters = fitted_parameters(name, parameters, rows)
        self.name, self.parameters = name, parameters

    @property
    def is_euclidean(self) -> bool:
        return self.native is Euclidean

    def among(self, rows: Rows, sparse_is_graph: bool = False) -> Distances:
        """Measure rows against themselves, or check and wrap a table of distances."""
        if self.is_precomputed:
            return Precomputed.checked(rows, sparse_is_graph)
        return self.between(rows, rows)

    def among_some(self, rows: Rows, listed: np.ndarray) -> Distances:
        """Measure the listed rows against themselves."""
        if self.is_precomputed:
            return self.among(rows).subset(listed)
        return self.among(rows.take(listed))

    def reference(self, rows: Rows, kept: np.ndarray, sparse_is_graph: bool = False) -> Reference:
        """Keep a copy of some training rows, so that later changes to the input do no harm."""
        if self.is_precomputed:
            is_whole = np.array_equal(kept, np.arange(len(rows)))
            return Reference(self, None, None if is_whole else kept, sparse_is_graph)
        return Reference(self, rows.host(kept), None)

    def between(self, queries: Rows, rows: Rows) -> Distances:
        if self.native:
            return self.native(queries, rows)
        return ScipyMetric(queries, rows, self.name, self.parameters)


@dataclass
class Reference:
    """What a fitted model keeps, on the host, to measure new rows against its training rows."""

    metric: Metric
    table: Any  # the rows; None for precomputed distances
    columns: np.ndarray | None  # which precomputed columns count; None for all
    sparse_is_graph: bool = False

    def distances_from(self, queries: Rows) -> Distances:
        if self.metric.is_precomputed:
            return Precomputed.of_new_rows(queries, self.columns, self.sparse_is_graph)
        return self.metric.between(queries, rows_on(queries.backend, self.table))
