"""What differs between NumPy, CuPy and torch, and the choice among them."""

from .base import Array, Backend, BackendUnavailableError, SparseArray, dtype_name, spans, to_host
from .cpu.threads import thread_count, threads_for
from .csr import Csr
from .ops import Candidates, ColumnMoments, Descent, Ops, Placed, Recurrence, Ties
from .selection import BACKEND_NAMES, HOST, backend_of, load_backend, ops_for, select_backend
