"""Input and output: a user's table becomes validated `Rows` on a backend, and results go back."""

from .dense import DenseRows, StreamedRows
from .record import Record
from .rows import ALL, Index, Rows, evenly_spaced, magnitude, safe_unit
from .sparse import SparseRows
