"""Whatever a user passes, as checked rows on a backend."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from ..backends import HOST, Backend, BackendUnavailableError, Csr
from ..backends.selection import backend_of, device_table, is_device_sparse, select_backend
from ..plan import Plan, Problem, Task, tuning
from .dense import DenseRows, StreamedRows
from .rows import Numbering, Rows
from .sparse import SparseRows

FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class Request(NamedTuple):
    """Where and how a user asked to compute."""

    backend: str = "auto"
    device: Any = None
    plan: Plan | None = None

    def select(self, home: Backend, problem: Problem) -> Backend:
        """Choose the backend for a problem whose rows live at ``home``."""
        if not isinstance(self.plan, Plan | None):
            raise ValueError(f"plan must be a ufea_gpu.Plan or None, not {self.plan!r}.")
        return select_backend(self.backend, self.device, home, self.plan, problem)

    def select_or_cpu(self, home: Backend, problem: Problem) -> Backend:
        """Let a fitted model run on a machine that lacks the backend which it names."""
        try:
            return self.select(home, problem)
        except BackendUnavailableError as error:
            warnings.warn(f"Using the fitted model on the CPU instead. {error}", stacklevel=3)
            return HOST.planned(self.plan)

    def may_leave(self, backend: Backend, home: Backend) -> bool:
        """Say if the CPU may take over: if this is a GPU that neither user nor rows chose."""
        is_forced = self.plan is not None and self.plan.route.device is not None
        is_chosen = self.backend != "auto" or self.device is not None or is_forced
        return backend.on_gpu and home is HOST and not is_chosen

    @contextmanager
    def open(self, data: Any, task: Task = Task.PAIRS, name: str = "X") -> Iterator[Rows]:
        """Check a table, and hold it on the backend that is chosen for that task."""
        table = as_table(data, name)
        backend = self.select(backend_of(table), Problem(task, *table.shape))
        with backend.activate():
            yield send_rows(table, backend, name)


def read_rows(data: Any, backend: Backend, name: str, allow_nan: bool = False) -> Rows:
    """Check a further table for a job whose backend is settled."""
    return send_rows(as_table(data, name), backend, name, allow_nan)


def is_sparse(data: Any) -> bool:
    """Say if this is a sparse matrix of SciPy, CuPy or torch."""
    return sparse.issparse(data) or is_device_sparse(data)


def as_table(data: Any, name: str = "X") -> Any:
    """Return a two-dimensional table, still where it was: float32 or float64 unless on disk."""
    if isinstance(data, np.memmap) and data.dtype.kind in "biuf" and data.ndim == 2 and data.size:
        return data
    is_plain = type(data) is np.ndarray and data.dtype in FLOATS and data.ndim == 2 and data.size
    if is_plain or isinstance(data, Csr):
        return data
    if backend_of(data) is not HOST:
        check_shape(data.shape, name)
        if "complex" in str(data.dtype):
            raise ValueError(f"Complex data not supported: {name} has the type {data.dtype}.")
        return device_table(data)
    is_csr = sparse.issparse(data) and data.format == "csr" and data.ndim == 2
    is_ready = is_csr and data.dtype in FLOATS and 0 not in data.shape
    table = data if is_ready else _host_table(data, name)
    if not sparse.issparse(table):
        return table
    table = table if isinstance(table, sparse.csr_array) else sparse.csr_array(table)
    if not table.has_canonical_format:
        table = table.copy()
        table.sum_duplicates()
    return table


def send_rows(
    table: Any, backend: Backend, name: str = "X", allow_nan: bool = False, first_row: int = 0
) -> Rows:
    """Put a table, or its part from ``first_row``, on a backend; refuse what is not finite."""
    rows = rows_on(backend, table)
    rows.numbering = Numbering(range(first_row, first_row + len(rows)))
    if math.isfinite(rows.magnitude):
        return rows
    xp = backend.xp
    tiles = backend.row_spans(*rows.shape)
    if cell := rows.first_cell(xp.isinf if allow_nan else lambda block: ~xp.isfinite(block)):
        raise ValueError(
            f"{name} contains {'NaN' if math.isnan(cell[2]) else 'infinity'} at row {cell[0]}, "
            f"column {cell[1]} (counted from 0). Drop such rows or fill them in, as "
            "sklearn.impute.SimpleImputer does."
        )
    peaks = [xp.max(xp.where(xp.isnan(tile), 0.0, abs(tile))) for tile in map(rows.dense, tiles)]
    rows.magnitude = float(xp.max(xp.stack(peaks)))
    return rows


def rows_on(backend: Backend, table: Any) -> Rows:
    """Put a table that is known to be sound on a backend."""
    is_too_large = isinstance(table, np.ndarray) and tuning.streams(table.nbytes, backend.budget)
    if is_too_large or isinstance(table, np.memmap):
        return StreamedRows(backend, table)
    if sparse.issparse(table) or isinstance(table, Csr):
        rows: Rows = SparseRows(backend, Csr.of(backend, table))
    else:
        rows = DenseRows(backend, backend.contiguous(backend.asarray(table)))
    rows.source = table if backend_of(table) is HOST else None
    return rows


def check_shape(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"{name} must be a 2D array with at least one row and one column, but its shape is "
            f"{tuple(shape)}. Reshape your data to one row per sample."
        )


def _host_table(data: Any, name: str) -> Any:
    if hasattr(data, "obsm"):
        raise TypeError(
            f"{name} is an AnnData. Pass its .X, or an embedding such as .obsm['X_pca']."
        )
    if hasattr(data, "ch_names") and hasattr(data, "get_data"):
        raise TypeError(
            f"{name} is MNE's {type(data).__name__}. Pass an array with a row for each time point: "
            "X.get_data().T, or for epochs numpy.hstack(X.get_data()).T."
        )
    if hasattr(data, "redundant_form"):  # scikit-bio's DistanceMatrix
        data = data.redundant_form()
    if hasattr(data, "schema"):  # a frame of polars or Arrow, whose float32 check_array would widen
        data = np.asarray(data)
    elif hasattr(data, "iloc") and data.ndim == 2 and all(map(_is_float32, data.dtypes)):
        data = data.to_numpy(np.float32, na_value=np.nan)
    if isinstance(data, np.ma.MaskedArray):
        data = np.where(data.mask, np.nan, data.data)
    if isinstance(data, np.ndarray):
        data = np.asarray(data)  # no subclasses
    try:
        floats = [np.float64, np.float32]
        return check_array(data, "csr", dtype=floats, ensure_all_finite=False, input_name=name)
    except (TypeError, ValueError) as error:
        if (cell := _first_non_number(data)) is None:
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(
            f"{name} must hold real numbers, but row {cell[0]}, column {cell[1]} (counted from 0) "
            f"is {cell[2]!r}. Encode or drop that column. ({str(error).splitlines()[0]})"
        ) from error


def _is_float32(dtype: Any) -> bool:
    return getattr(dtype, "numpy_dtype", dtype) == np.float32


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
