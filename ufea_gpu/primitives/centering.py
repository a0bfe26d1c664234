"""Double-centring of a kernel or Gram matrix, and its extension to new rows."""

from __future__ import annotations

from typing import Any

from array_api_compat import is_array_api_obj

from ..backends import Array, backend_of
from .distances.precomputed import check_square
from .inputs import allocate_like, like_input, open_rows, read_rows


def center_rows(xp: Any, tile: Array, column_means: Array) -> Array:
    """Centre whole rows of a kernel matrix, old or new, by the training matrix's column means."""
    centered = tile - column_means
    centered -= xp.mean(centered, axis=1, keepdims=True)
    return centered


def double_center(
    matrix: Any,
    new_rows: Any = None,
    *,
    out: Array | None = None,
    backend: str = "auto",
    device: Any = None,
) -> Array:
    """Subtract a square matrix's row and column means, and add back its overall mean.

    It works a tile at a time, so a row-major ``out=matrix`` needs no second n x n matrix. For
    eigenpairs alone, ``eigenpairs(matrix, k, orthogonal_to=ones)`` centres without writing.

    Parameters
    ----------
    matrix : array of shape (n, n)
        A kernel among the training rows, or minus half their squared distances.
    new_rows : array of shape (m, n), optional
        The same quantity between new rows and the training rows. If given, these are centred
        as the training rows were, and returned instead.
    out : array, optional
        Where to write the result; of its shape, type and library. It may be the input.
    backend, device
        Where to compute, as for the reducers.

    Examples
    --------
    >>> double_center([[0.0, -2.0], [-2.0, 0.0]])
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    with open_rows(matrix, backend, device, lambda n, d: 0, "matrix") as training:
        check_square(training, "inner products")
        chosen, xp, size = training.backend, training.backend.xp, len(training)
        data = matrix if new_rows is None else new_rows
        rows = training if new_rows is None else read_rows(new_rows, chosen, "new_rows")
        if rows.shape[1] != size:
            raise ValueError(f"new_rows has {rows.shape[1]} columns, but matrix has {size} rows.")
        if out is None:
            out = allocate_like(data, rows.shape, rows.dtype, "A centred matrix")
        elif not (
            is_array_api_obj(out) and out.shape == rows.shape and rows.dtype in str(out.dtype)
        ):
            raise ValueError(f"out must be a {rows.dtype} array of shape {rows.shape}.")

        def column_sums(span: slice) -> Array:
            return xp.sum(training.dense(span), axis=0, dtype=xp.float64)

        means = sum(chosen.map_rows(column_sums, size, min(size, 2**14))) / size
        for span in chosen.row_spans(len(rows), 16 * size):
            tile = center_rows(xp, rows.dense(span), means)
            with backend_of(out).activate():
                out[span] = like_input(tile, out, rows.dtype)
        return out
