"""A table of rows on a backend. Dense, sparse and streamed tables differ here."""

from .base import ALL, MOST_KEPT_ENTRIES, Index, Rows, evenly_spaced, safe_unit
from .dense import DenseRows
from .sparse import SparseRows
from .streamed import StreamedRows

__all__ = [
    "ALL",
    "MOST_KEPT_ENTRIES",
    "DenseRows",
    "Index",
    "Rows",
    "SparseRows",
    "StreamedRows",
    "evenly_spaced",
    "safe_unit",
]
