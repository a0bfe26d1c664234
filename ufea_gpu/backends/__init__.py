"""What differs between NumPy, CuPy and torch, and the choice among them."""

from .base import Array, Backend, BackendUnavailableError, spans
from .loops import Csr, Loops, Recurrence
from .selection import BACKEND_NAMES, HOST, backend_of, load_backend, select_backend
from .threads import thread_count

__all__ = [
    "BACKEND_NAMES",
    "HOST",
    "Array",
    "Backend",
    "BackendUnavailableError",
    "Csr",
    "Loops",
    "Recurrence",
    "backend_of",
    "load_backend",
    "select_backend",
    "spans",
    "thread_count",
]
