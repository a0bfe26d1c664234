"""SciPy's other metrics, and functions of two rows, computed on the host by ``cdist``."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from ...backends import HOST, Array, to_host
from ...data import ALL, Index, Rows
from ...messages import named
from .base import Pairwise, RowPairs

_BOOLEAN_METRICS = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
METRICS_OF_AMOUNTS = ("braycurtis", "jensenshannon", *_BOOLEAN_METRICS)

NEGATIVE_RTOL = 1e-12  # a negative distance within this share of the largest is rounding
PSEUDOINVERSE_RTOL = 1e-12  # eigenvalues below this share of the largest count as zero


def check_amounts(name: str | Callable, rows: Rows) -> None:
    """Refuse a negative value under a metric of abundances, shares or presence."""
    if name not in METRICS_OF_AMOUNTS:
        return
    cell = rows.first_cell(lambda block: block < 0)
    if cell is not None:
        row, column, value = cell
        raise ValueError(
            named("metric", name) + f" compares amounts, but row {row}, column {column} "
            f"(counted from 0) is {value:g}. Pass the counts, or a transformation of them that "
            "keeps zeros, such as log1p. For values of either sign, use 'manhattan'."
        )


def fitted_parameters(name: str | Callable, parameters: dict, rows: Rows) -> dict:
    """Complete ``parameters`` from the training ``rows``, and check that ``cdist`` takes them.

    SciPy would otherwise estimate ``V`` and ``VI`` anew from each batch of rows.
    """
    if name == "seuclidean" and "V" not in parameters:
        variances = _variances(rows)
        parameters["V"] = np.where(variances > 0, variances, np.inf)  # ignore constant columns
    elif name == "mahalanobis" and "VI" not in parameters:
        parameters["VI"] = _inverse_covariance(rows)

    try:
        sample = _dense_on_host(rows, slice(0, 2))
        cdist(sample, sample, name, **parameters)
    except (TypeError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(
            named("metric", name) + f" cannot be used ({cause}). Use 'euclidean', 'cosine', "
            "'manhattan', 'precomputed', a metric of scipy.spatial.distance.cdist, or a function "
            "of two rows."
        ) from error
    return parameters


class ScipyMetric(RowPairs):
    """The matrix ``cdist(queries, rows, name, **parameters)``."""

    has_symmetric_formula = False  # a user's function may be asymmetric

    def __init__(self, queries: Rows, rows: Rows, name: str | Callable, parameters: dict) -> None:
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
            own_columns = to_host(self.backend.arange(0, self.shape[0])[index])
            tile[own_columns[:, None] == np.arange(columns.start, columns.stop)] = 0.0
        self._check_distances(tile, index, rows)
        return self.backend.asarray(np.maximum(tile, 0.0), dtype)

    def _operand(self, rows: Rows, index: Index) -> np.ndarray:
        """Return ``rows[index]`` as ``cdist`` needs it: as booleans for a boolean metric."""
        block = _dense_on_host(rows, index)
        return block != 0 if self._name in _BOOLEAN_METRICS else block

    def _check_distances(self, tile: np.ndarray, index: Index, rows: Rows) -> None:
        """Refuse a negative or non-finite value in the tile from ``queries[index]`` to ``rows``."""
        is_invalid = ~np.isfinite(tile) | (tile < -NEGATIVE_RTOL * np.abs(tile).max())
        if not is_invalid.any():
            return
        row, column = np.argwhere(is_invalid)[0].tolist()
        raise ValueError(
            named("metric", self._name) + f" gives {tile[row, column]} between row "
            f"{int(self.queries.numbers[index][row])} and training row "
            f"{int(rows.numbers[column])}, which is no distance. Drop such rows (often empty "
            "or constant ones), or choose another metric."
        )


def _variances(rows: Rows) -> np.ndarray:
    """Compute each column's sample variance, without making sparse rows dense."""
    sums, squares = rows.minus(rows.origin).column_sums()
    centered_squares = to_host(squares) - to_host(sums) ** 2 / len(rows)
    return centered_squares / max(len(rows) - 1, 1)


def _inverse_covariance(rows: Rows) -> np.ndarray:
    """Compute a generalised inverse of the covariance matrix, which ignores constant columns.

    It inverts the correlations, so that the rank does not depend on the columns' units.
    """
    table = _dense_on_host(rows)
    deviations = np.where(np.ptp(table, axis=0) > 0, table.std(axis=0), np.inf)
    correlations = np.atleast_2d(np.cov((table / deviations).T))
    inverse = np.linalg.pinv(correlations, rcond=PSEUDOINVERSE_RTOL, hermitian=True)
    return inverse / np.outer(deviations, deviations)


def _dense_on_host(rows: Rows, index: Index = ALL) -> np.ndarray:
    """Return ``rows[index]`` as a float64 NumPy array."""
    block = rows.host(index)
    if sparse.issparse(block):
        block = block.toarray()
    return np.asarray(block, dtype=np.float64)
