"""A user's metric, and what a fitted model keeps to measure new rows by it."""

import copy
from collections.abc import Callable
from typing import Any, Self, TypeAlias, cast

from ...backends import Array, to_host
from ...data import ALL, DenseRows, Record, Rows, evenly_spaced
from .base import Pairwise
from .distances import Cosine, Euclidean, Manhattan
from .precomputed import Table, distance_table
from .scipy_metrics import ScipyMetric, check_amounts, fitted_parameters

MetricName: TypeAlias = str | Callable[..., float]  # a name, or a function of two rows

_NATIVE = {"euclidean": Euclidean, "cosine": Cosine, "cityblock": Manhattan}
_SCIPY_NAMES = {
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
    "bray": "braycurtis",
}
_SQUARED = ("cosine", "correlation", "sqeuclidean")
SAMPLE_ROWS = 24
SHORTCUT = 1.6  # the square of a whole is up to twice those of its halves


def planned_metric(metric: MetricName) -> str:
    """Name a user's ``metric`` as a ``Problem`` does."""
    if not isinstance(metric, str):
        return "function"
    name = _SCIPY_NAMES.get(metric, metric)
    return "manhattan" if name == "cityblock" else name


class Metric(Record, kind="metric"):
    """``metric`` and ``metric_params``, settled on the training rows."""

    name: Any  # as SciPy spells it, "precomputed", or a function of two rows
    parameters: dict
    sparse_is_graph: bool = False  # if so, pairs that a sparse table does not store are unknown
    is_table_squared: bool = False

    @classmethod
    def fit(
        cls, name: Any, parameters: dict | None, rows: Rows, sparse_is_graph: bool = False
    ) -> Self:
        name, parameters = cls.standard_form(name, parameters)
        if parameters or name not in ("precomputed", *_NATIVE):
            parameters = fitted_parameters(name, parameters, rows)
        is_whole_table = name == "precomputed" and isinstance(rows, DenseRows)
        return cls(name, parameters, sparse_is_graph, is_whole_table and _looks_squared(rows))

    @staticmethod
    def standard_form(name: Any, parameters: dict | None) -> tuple[Any, dict]:
        """Give each metric one spelling."""
        if not isinstance(parameters, dict | None):
            raise ValueError(f"metric_params must be a dict or None, not {parameters!r}.")
        parameters = copy.deepcopy(parameters or {})
        if name == "minkowski" and parameters in ({}, {"p": 1}, {"p": 2}):
            name = "manhattan" if parameters.pop("p", 2) == 1 else "euclidean"
        if isinstance(name, str):
            name = _SCIPY_NAMES.get(name, name)
        if name == "precomputed" and parameters:
            raise ValueError("metric='precomputed' takes no metric_params.")
        return name, parameters

    @property
    def is_precomputed(self) -> bool:
        return self.name == "precomputed"

    @property
    def is_euclidean(self) -> bool:
        return self.name == "euclidean" and not self.parameters

    @property
    def is_squared(self) -> bool:
        """Whether the distance grows as the square of a short step."""
        return self.is_table_squared or self.name in _SQUARED

    def among(self, rows: Rows) -> Pairwise:
        """Measure rows against themselves, or check a square table of distances."""
        return self.between(rows, rows)

    def between(self, queries: Rows, rows: Rows | None) -> Pairwise:
        """Measure queries against rows. Precomputed queries are the distances already."""
        if rows is None or self.is_precomputed:
            return distance_table(queries, queries is rows, self.sparse_is_graph)
        if self.name in tuple(_NATIVE) and not self.parameters:
            return _NATIVE[self.name](queries, rows)
        check_amounts(self.name, queries)
        return ScipyMetric(queries, rows, self.name, self.parameters)


def _looks_squared(table: Rows) -> bool:
    """Look among a few rows for a detour far shorter than the direct way, as only squares allow."""
    some = evenly_spaced(table.backend, min(table.shape), SAMPLE_ROWS)
    direct = to_host(table.dense(some)[:, some])
    return bool((direct[:, None] > SHORTCUT * (direct[:, :, None] + direct)).any())


class ReferenceRows(Record, kind="reference"):
    """The training rows that new rows are compared with."""

    rows: Rows | None  # a copy of them; None if the input is precomputed
    columns: Array | None  # if it is, their columns in it; None for all

    @classmethod
    def of(cls, rows: Rows, index: Array | None, is_precomputed: bool) -> Self:
        """Keep the listed rows, or with None all, safe from later changes to the input."""
        if is_precomputed:
            return cls(None, index)
        return cls(rows.take(rows.backend.arange(0, len(rows)) if index is None else index), None)

    def take(self, index: Array) -> Self:
        """Select some of the listed rows."""
        if self.rows is None:
            return type(self)(None, cast(Array, self.columns)[index])
        return type(self)(self.rows.take(index), None)

    def distances(self, metric: Metric, queries: Rows) -> Pairwise:
        return self._own_columns(metric.between(queries, self.rows))

    def table(self, queries: Rows) -> Pairwise:
        return self._own_columns(Table(queries))

    def _own_columns(self, matrix: Pairwise) -> Pairwise:
        return matrix if self.columns is None else matrix.take(ALL, self.columns)
