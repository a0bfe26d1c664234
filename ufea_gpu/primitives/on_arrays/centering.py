"""``double_center``."""

from typing import Any

from array_api_compat import is_array_api_obj

from ...backends import Array
from ...data import Rows
from ...data.inputs import Request, read_rows
from ...data.results import allocate_like, write_like
from ...plan import Plan, Task
from ..pairwise import check_square

CACHED_TILE_DIVISOR = 16  # a temporary this many times smaller than a tile fits a CPU's cache
MAX_TILE_WIDTH = 2**14  # longer rows count as this long when a table is cut into tiles


def double_center(
    matrix: Array,
    new_rows: Array | None = None,
    *,
    out: Array | None = None,
    backend: str = "auto",
    device: Any = None,
    plan: Plan | None = None,
) -> Array:
    """Subtract a square matrix's row and column means, and add back its overall mean.

    That is ``H A H`` with ``H = I - 1 1^T / n``. It works a tile at a time, so a row-major
    ``out=matrix`` needs no second n x n matrix. For eigenpairs alone,
    ``eigenpairs(matrix, k, orthogonal_to=ones)`` centres without writing.

    Parameters
    ----------
    matrix : array of shape (n, n)
        A kernel among the training rows, or minus half their squared distances.
    new_rows : array of shape (m, n), optional
        The same quantity between new rows and the training rows. If given, these are centred
        as the training rows were, and returned instead.
    out : array, optional
        Where to write the result; of its shape, type and library. It may be the input.
    backend, device, plan
        Where and how to compute, as for the reducers.

    Examples
    --------
    >>> double_center([[0.0, -2.0], [-2.0, 0.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    with Request(backend, device, plan).open(matrix, Task.ONE_PASS, "matrix") as training:
        check_square(training, "inner products")
        size = len(training)
        rows = training if new_rows is None else read_rows(new_rows, training.backend, "new_rows")
        if rows.shape[1] != size:
            raise ValueError(f"new_rows has {rows.shape[1]} columns, but matrix has {size} rows.")

        if out is None:
            like = matrix if new_rows is None else new_rows
            out = allocate_like(like, rows.shape, rows.dtype, "A centred matrix of {}", plan)
        _check_out(out, rows)

        column_means = _column_means(training)
        for span in rows.backend.row_spans(len(rows), CACHED_TILE_DIVISOR * size):
            tile = rows.dense(span) - column_means
            tile -= rows.backend.xp.mean(tile, axis=1, keepdims=True)
            write_like(out, span, tile, rows.dtype)
        return out


def _check_out(out: Array, rows: Rows) -> None:
    """Require ``out`` to be an array with the shape and the type of ``rows``."""
    if not (is_array_api_obj(out) and out.shape == rows.shape and rows.dtype in str(out.dtype)):
        raise ValueError(f"out must be a {rows.dtype} array of shape {rows.shape}.")


def _column_means(table: Rows) -> Array:
    """Average each column in float64, a tile at a time."""
    backend = table.backend

    def column_sums(span: slice) -> Array:
        return backend.column_sums(table.dense(span))

    # Each tile leaves a row of sums, which would add up to much if the tiles had few rows.
    parts = backend.map_rows(column_sums, len(table), min(table.shape[1], MAX_TILE_WIDTH))
    return sum(parts) / len(table)
