"""SciPy's other metrics, and functions of two rows, computed on the host."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ...backends import HOST, Array, to_host
from ...data import ALL, Index, Rows
from ...messages import named
from .base import Pairwise, RowPairs

_OF_BOOLEANS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
METRICS_OF_AMOUNTS = ("braycurtis", "jensenshannon", *_OF_BOOLEANS)


def check_amounts(name: Any, rows: Rows) -> None:
    """Refuse a negative value under a metric of abundances, shares or presence."""
    if name in METRICS_OF_AMOUNTS and (cell := rows.first_cell(lambda block: block < 0)):
        raise ValueError(
            named("metric", name) + f" compares amounts, but row {cell[0]}, column {cell[1]} "
            f"(counted from 0) is {cell[2]:g}. Pass the counts, or a transformation of them that "
            "keeps zeros, such as log1p. For values of either sign, use 'manhattan'."
        )


def fitted_parameters(name: Any, parameters: dict, rows: Rows) -> dict:
    """Check a metric, and fix what SciPy would otherwise estimate from each batch."""
    if name == "seuclidean" and "V" not in parameters:
        variances = _variances(rows)
        parameters["V"] = np.where(variances > 0, variances, np.inf)
    elif name == "mahalanobis" and "VI" not in parameters:
        table = _dense(rows)
        spread = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)
        correlations = np.atleast_2d(np.cov((table / spread).T))
        inverse = np.linalg.pinv(correlations, rcond=1e-12, hermitian=True)
        parameters["VI"] = inverse / np.outer(spread, spread)
    try:
        sample = _dense(rows, slice(0, 2))
        cdist(sample, sample, name, **parameters)
    except (TypeError, ValueError) as error:
        raise ValueError(
            named("metric", name)
            + f" cannot be used ({str(error).splitlines()[0]}). Use 'euclidean', "
            "'cosine', 'manhattan', 'precomputed', a metric of scipy.spatial.distance.cdist, or "
            "a function of two rows."
        ) from error
    return parameters


class ScipyMetric(RowPairs):
    is_computed = False  # since a user's function may be asymmetric

    def __init__(self, queries: Rows, rows: Rows, name: Any, parameters: dict) -> None:
        super().__init__(queries, rows)
        self._name = name
        self._parameters = parameters

    def between(self, queries: Rows, rows: Rows) -> Pairwise:
        return ScipyMetric(queries, rows, self._name, self._parameters)

    def tile(self, index: Index, columns: slice, dtype: str = "float64") -> Array:
        queries = self._operand(self.queries, index)
        rows = self.rows.take(columns)
        tile = np.empty((len(queries), len(rows)))
        for span in HOST.row_spans(*rows.shape):
            others = self._operand(rows, span)
            tile[:, span] = cdist(queries, others, self._name, **self._parameters)
        if self.symmetric:
            own = to_host(self.backend.arange(0, self.shape[0])[index])
            tile[own[:, None] == np.arange(columns.start, columns.stop)] = 0.0
        invalid = ~np.isfinite(tile) | (tile < -1e-12 * np.abs(tile).max())
        if invalid.any():
            row, column = np.argwhere(invalid)[0].tolist()
            raise ValueError(
                named("metric", self._name) + f" gives {tile[row, column]} between row "
                f"{int(self.queries.numbers[index][row])} and training row "
                f"{int(rows.numbers[column])}, which is no distance. Drop such rows (often empty "
                "or constant ones), or choose another metric."
            )
        return self.backend.asarray(np.maximum(tile, 0.0), dtype)

    def _operand(self, rows: Rows, index: Index) -> np.ndarray:
        block = _dense(rows, index)
        return block != 0 if self._name in _OF_BOOLEANS else block


def _variances(rows: Rows) -> np.ndarray:
    """Measure each column's sample variance, without making sparse rows dense."""
    sums, squares = map(to_host, rows.minus(rows.origin).column_sums())
    return (squares - sums**2 / len(rows)) / max(len(rows) - 1, 1)


def _dense(rows: Rows, index: Index = ALL) -> np.ndarray:
    block = rows.host(index)
    return np.asarray(block.toarray() if sparse.issparse(block) else block, dtype=np.float64)
