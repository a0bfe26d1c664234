"""Operations along the columns of a tall, thin NumPy matrix.

NumPy starts its inner loop afresh on each row, which for a short row is most of the time. So these
view the matrix as *folded*: each long row of the view is many successive rows, end to end.
"""

from collections.abc import Callable

import numpy as np

FOLDED_WIDTH = 1024
MIN_ROWS = 4096
MAX_COLUMNS = 64


def is_thin(matrix: np.ndarray) -> bool:
    """Say if ``matrix`` can be folded, and is large enough to gain from that."""
    n_rows, n_columns = matrix.shape
    return n_rows >= MIN_ROWS and 1 < n_columns <= MAX_COLUMNS and matrix.flags.c_contiguous


def _folded(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return two views: the long rows, and one shorter row of the rows that are left over."""
    n_columns = matrix.shape[1]
    width = FOLDED_WIDTH // n_columns * n_columns
    values = matrix.reshape(-1)
    n_folded = len(values) // width * width
    return values[:n_folded].reshape(-1, width), values[None, n_folded:]


def sum_by_column(reduction: Callable[..., np.ndarray], *matrices: np.ndarray) -> np.ndarray:
    """Return ``reduction(*matrices)``, which must be a sum over the rows, with one per column."""
    if not all(is_thin(matrix) for matrix in matrices):
        return reduction(*matrices)
    long_rows, leftovers = zip(*map(_folded, matrices), strict=True)
    partial_sums = np.concatenate([reduction(*long_rows), reduction(*leftovers)])
    n_columns = matrices[0].shape[1]
    return partial_sums.reshape(-1, n_columns).sum(axis=0)


def subtract_row(matrix: np.ndarray, row: np.ndarray, result: np.ndarray) -> None:
    """Write ``matrix - row`` to the row-major ``result``, which may be the thin ``matrix``."""
    for part, result_part in zip(_folded(matrix), _folded(result), strict=True):
        repeated = np.tile(row, part.shape[1] // len(row))
        np.subtract(part, repeated, out=result_part)
