"""The boundary: whatever a user passes becomes checked rows on a backend."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from array_api_compat import is_cupy_array, is_torch_array
from scipy import sparse
from sklearn.utils import check_array

from ..backends import HOST, Array, Backend, BackendUnavailableError, backend_of, select_backend
from .rows import DenseRows, Rows, SparseRows, StreamedRows


@contextmanager
def open_rows(
    data: Any,
    backend: str,
    device: Any,
    flops: Callable[[int, int], float],
    name: str = "X",
    allow_nan: bool = False,
) -> Iterator[Rows]:
    """Check a table, and hold it on the backend chosen for ``flops(*shape)`` operations."""
    table = as_table(data, name)
    chosen = select_backend(backend, device, data, flops(*table.shape))
    with chosen.activate():
        yield send_rows(table, chosen, name, allow_nan)


def usable_or_cpu(backend: str, device: Any, data: Any) -> tuple[str, Any]:
    """Let a fitted model run on a machine that lacks the backend which it names."""
    try:
        select_backend(backend, device, data)
    except BackendUnavailableError as error:
        warnings.warn(f"Using the fitted model on the CPU instead. {error}", stacklevel=3)
        return "numpy", None
    return backend, device


def read_rows(data: Any, backend: Backend, name: str, allow_nan: bool = False) -> Rows:
    """Check a further table for a job whose backend is settled."""
    return send_rows(as_table(data, name), backend, name, allow_nan)


def like_input(result: Array, data: Any, dtype: str) -> Array:
    """Hand a result back in the library, and on the device, that ``data`` came from."""
    # Narrow it first: the copy is smaller, and some devices have no float64.
    return backend_of(data).asarray(backend_of(result).asarray(result, dtype))


def allocate_like(data: Any, shape: tuple[int, ...], dtype: str, what: str) -> Array:
    """Make room for a large result where ``data`` lives, or refuse at once."""
    home = backend_of(data)
    home.require_memory(
        math.prod(shape) * np.dtype(dtype).itemsize,
        f"{what} of {' x '.join(f'{length:,}' for length in shape)}",
        "Compute it for fewer rows at a time.",
    )
    with home.activate():
        return home.empty(shape, dtype)


def as_table(data: Any, name: str = "X") -> Array | sparse.csr_array:
    """Return a two-dimensional table, still where it was: float32 or float64 unless on disk."""
    if isinstance(data, np.memmap) and data.dtype.kind in "biuf" and data.ndim == 2 and data.size:
        return data
    if is_torch_array(data) and str(data.layout) != "torch.strided":
        entries = data.detach().to_sparse().coalesce()
        coordinates = tuple(HOST.asarray(entries.indices()))
        data = sparse.coo_array((HOST.asarray(entries.values()), coordinates), tuple(data.shape))
    elif type(data).__module__.startswith("cupyx.scipy.sparse"):
        data = data.get()
    if is_torch_array(data) or is_cupy_array(data):
        return _device_table(data, name)
    table = _host_table(data, name)
    if not sparse.issparse(table):
        return table
    table = sparse.csr_array(table)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def send_rows(
    table: Any, backend: Backend, name: str = "X", allow_nan: bool = False, first_row: int = 0
) -> Rows:
    """Put a table, or its part from ``first_row``, on a backend; refuse what is not finite."""
    rows = rows_on(backend, table)
    if first_row:
        rows.numbers = first_row + np.arange(len(rows))
    if math.isfinite(rows.magnitude):
        return rows
    xp, largest = backend.xp, 0.0
    for span in backend.row_spans(*rows.shape):
        block = rows.dense(span)
        bad = xp.isinf(block) if allow_nan else ~xp.isfinite(block)
        if bool(xp.any(bad)):
            row, column = first_cell(backend, bad)
            found = "NaN" if math.isnan(float(block[row, column])) else "infinity"
            raise ValueError(
                f"{name} contains {found} at row {rows.numbers[span][row]}, column {column} "
                "(counted from 0). Drop such rows or fill them in, as "
                "sklearn.impute.SimpleImputer does."
            )
        largest = max(largest, float(xp.max(xp.where(xp.isnan(block), 0.0, xp.abs(block)))))
    rows.magnitude = largest
    return rows


def rows_on(backend: Backend, table: Any) -> Rows:
    """Put a table that is known to be sound on a backend."""
    if sparse.issparse(table):
        return SparseRows(backend, table)
    if StreamedRows.suits(backend, table):
        return StreamedRows(backend, table)
    return DenseRows(backend, backend.contiguous(backend.asarray(table)))


def first_cell(backend: Backend, mask: Array) -> tuple[int, int]:
    rows, columns = backend.xp.nonzero(mask)
    return int(rows[0]), int(columns[0])


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"{name} must be a 2D array with at least one row and one column, but its shape is "
            f"{tuple(shape)}. Reshape your data to one row per sample."
        )


def _device_table(array: Array, name: str) -> Array:
    check_shape(array.shape, name)
    home = backend_of(array)
    if home.xp.isdtype(array.dtype, "complex floating"):
        raise ValueError(f"Complex data not supported: {name} has the type {array.dtype}.")
    if array.dtype == home.xp.float32:
        return home.asarray(array)
    has_float64 = home.on_gpu or home.label == "cpu"
    return home.asarray(array if has_float64 else array.cpu(), "float64")


def _host_table(data: Any, name: str) -> Any:
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(data.mask, np.nan, data.data)
    if isinstance(data, np.ndarray):
        data = np.asarray(data)  # no subclasses
        if data.dtype in (np.float32, np.float64) and data.ndim == 2 and data.size:
            return data
    try:
        return check_array(
            data,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            input_name=name,
        )
    except (TypeError, ValueError) as error:
        if (cell := _first_non_number(data)) is None:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} must hold real numbers, but row {cell[0]}, column {cell[1]} (counted from 0) "
            f"is {cell[2]!r}. Encode or drop that column. ({str(error).splitlines()[0]})"
        ) from error


def _first_non_number(data: Any) -> tuple[int, int, Any] | None:
    cells = np.asarray(data, dtype=object)
    if cells.ndim == 2:
        for (row, column), cell in np.ndenumerate(cells):
            try:
                if isinstance(cell, complex) and not cell.imag:
                    continue
                float(cell)
            except (TypeError, ValueError):
                return row, column, cell
    return None
