"""The boundary: whatever a user passes becomes checked rows on a backend, and results go back."""

from .dense import DenseRows, StreamedRows
from .record import Record
from .rows import ALL, Index, Rows, evenly_spaced, magnitude, safe_unit
from .sparse import SparseRows
