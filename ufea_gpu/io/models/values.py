"""Values that are rebuilt from a file, which may come from anywhere, with checks."""

from typing import Any

import numpy as np
from scipy import sparse

from ...backends import HOST
from ...data import Rows
from ...data.inputs import rows_on
from ...primitives.graph import Graph
from .consistency import are_indices

_BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")


def rows_of(table: Any) -> Rows | None:
    if table is not None and (table.ndim != 2 or table.dtype not in (np.float32, np.float64)):
        raise ValueError("a table of rows is no matrix of floats")
    return None if table is None else rows_on(HOST, table)


def graph_of(matrix: sparse.csr_array) -> Graph:
    return Graph.of(HOST, matrix).astype("float64")


def number_type(name: str) -> type:
    if np.dtype(name).kind not in "biuf":
        raise ValueError(f"{name!r} is no type of number")
    return np.dtype(name).type


def csr(n_rows: int, n_columns: int, data: Any, indices: Any, indptr: Any) -> sparse.csr_array:
    # SciPy's own full check lets any row pointers through if the last is zero.
    is_inside = are_indices(indices, n_columns) and are_indices(indptr, len(indices) + 1)
    if not (is_inside and np.all(np.diff(indptr) >= 0)):
        raise ValueError("a sparse matrix points outside itself")
    return sparse.csr_array((data, indices, indptr), (n_rows, n_columns))


def bit_generator(state: Any) -> np.random.BitGenerator:
    # NumPy reads its buffers at these positions without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and state.get("buffer_pos", 0) >= 0):
        raise ValueError("a random generator points outside itself")
    bits = {name: getattr(np.random, name) for name in _BIT_GENERATORS}[state["bit_generator"]]()
    bits.state = state
    return bits


def random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(bit_generator(state))
    generator.set_state(state)  # which adds the normal deviate that it may have in hand
    return generator
