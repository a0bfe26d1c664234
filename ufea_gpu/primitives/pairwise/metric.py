"""A user's metric, and the training rows that a fitted model keeps to compare new rows with."""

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

# The metrics that are computed on the backend. SciPy computes the others.
_NATIVE = {"euclidean": Euclidean, "cosine": Cosine, "cityblock": Manhattan}
_SCIPY_NAMES = {
    "l1": "cityblock",
    "l2": "euclidean",
    "manhattan": "cityblock",
    "bray": "braycurtis",
}
_SQUARED = ("cosine", "correlation", "sqeuclidean")

TRIANGLE_SAMPLE_ROWS = 24  # of a precomputed table, whose triangles are inspected
# d(i, k) / (d(i, j) + d(j, k)) is at most 1 for a metric, and reaches 2 for a squared one.
SQUARED_FROM_RATIO = 1.6


def planned_metric(metric: MetricName) -> str:
    """Translate a user's ``metric`` into the name that ``Problem.metric`` takes."""
    if not isinstance(metric, str):
        return "function"
    name = _SCIPY_NAMES.get(metric, metric)
    return "manhattan" if name == "cityblock" else name


class Metric(Record, kind="metric"):
    """``metric`` and ``metric_params``, with any estimated parameter fixed on the training rows."""

    name: Any  # as SciPy spells it, "precomputed", or a function of two rows
    parameters: dict
    sparse_is_graph: bool = False  # if so, pairs that a sparse table does not store are unknown
    is_table_squared: bool = False  # whether a precomputed table seems to hold squared distances

    @classmethod
    def fit(
        cls, name: MetricName, parameters: dict | None, rows: Rows, sparse_is_graph: bool = False
    ) -> Self:
        """Check a user's metric against the training ``rows``, and estimate its parameters."""
        name, parameters = cls.standard_form(name, parameters)
        is_precomputed = name == "precomputed"
        if not is_precomputed and not _is_native(name, parameters):
            parameters = fitted_parameters(name, parameters, rows)

        is_dense_table = is_precomputed and isinstance(rows, DenseRows)
        return cls(
            name=name,
            parameters=parameters,
            sparse_is_graph=sparse_is_graph,
            is_table_squared=is_dense_table and _looks_squared(rows),
        )

    @staticmethod
    def standard_form(name: MetricName, parameters: dict | None) -> tuple[MetricName, dict]:
        """Resolve synonyms to SciPy's name, and return it with a copy of the parameters."""
        if not isinstance(parameters, dict | None):
            raise ValueError(f"metric_params must be a dict or None, not {parameters!r}.")
        parameters = copy.deepcopy(parameters or {})

        if name == "minkowski" and parameters in ({}, {"p": 1}, {"p": 2}):
            p = parameters.pop("p", 2)
            name = "manhattan" if p == 1 else "euclidean"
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
        """Whether the distance between x and x + h grows as ``|h|^2`` for a small h."""
        return self.is_table_squared or self.name in _SQUARED

    def among(self, rows: Rows) -> Pairwise:
        """Return the lazy distances among ``rows``; if precomputed, ``rows`` is their table."""
        return self.between(rows, rows)

    def between(self, queries: Rows, rows: Rows | None) -> Pairwise:
        """Return the lazy distances from ``queries`` to ``rows``.

        If the metric is precomputed, ``queries`` is the table of them, and ``rows`` may be None.
        """
        if rows is None or self.is_precomputed:
            is_training = queries is rows
            return distance_table(queries, is_training, self.sparse_is_graph)
        if _is_native(self.name, self.parameters):
            return _NATIVE[self.name](queries, rows)
        check_amounts(self.name, queries)
        return ScipyMetric(queries, rows, self.name, self.parameters)


def _is_native(name: MetricName, parameters: dict) -> bool:
    """Say whether a metric in standard form is computed on the backend, and not by SciPy."""
    return isinstance(name, str) and name in _NATIVE and not parameters


def _looks_squared(table: Rows) -> bool:
    """Say whether a sample of ``table`` breaks the triangle inequality as squared distances do."""
    sample = evenly_spaced(table.backend, min(table.shape), TRIANGLE_SAMPLE_ROWS)
    distances = to_host(table.dense(sample)[:, sample])
    direct = distances[:, None]  # at [i, j, k], d(i, k)
    detours = distances[:, :, None] + distances  # at [i, j, k], d(i, j) + d(j, k)
    return bool((direct > SQUARED_FROM_RATIO * detours).any())


class ReferenceRows(Record, kind="reference"):
    """The training rows that new rows are compared with: all of them, or the landmarks."""

    rows: Rows | None  # a copy of them; None if the input is precomputed
    columns: Array | None  # their columns in precomputed input; None for all

    @classmethod
    def of(cls, rows: Rows, index: Array | None, is_precomputed: bool) -> Self:
        """Keep the training rows in ``index``, or all if that is None."""
        if is_precomputed:
            return cls(rows=None, columns=index)
        if index is None:  # selecting by numbers makes a copy, safe from changes to the input
            index = rows.backend.arange(0, len(rows))
        return cls(rows=rows.take(index), columns=None)

    def take(self, index: Array) -> Self:
        """Select a subset. ``index`` counts within the kept rows, which must have been listed."""
        if self.rows is None:
            return type(self)(rows=None, columns=cast(Array, self.columns)[index])
        return type(self)(rows=self.rows.take(index), columns=None)

    def distances(self, metric: Metric, queries: Rows) -> Pairwise:
        """Return the lazy distances from ``queries`` to the kept rows."""
        return self._kept_columns(metric.between(queries, self.rows))

    def table(self, queries: Rows) -> Pairwise:
        """Return the kept rows' columns of ``queries``, a precomputed table such as a kernel."""
        return self._kept_columns(Table(queries))

    def _kept_columns(self, matrix: Pairwise) -> Pairwise:
        return matrix if self.columns is None else matrix.take(ALL, self.columns)
