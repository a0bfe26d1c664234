"""What differs between NumPy, CuPy and torch, and the choice among them."""

from .base import Array, Backend, BackendUnavailableError, spans, to_host
from .cpu.threads import thread_count
from .csr import Csr
from .ops import Ops, Recurrence
from .selection import (
    BACKEND_NAMES,
    HOST,
    backend_of,
    device_table,
    is_device_sparse,
    load_backend,
    ops_for,
    select_backend,
    sparse_like,
)

__all__ = [
    "BACKEND_NAMES",
    "HOST",
    "Array",
    "Backend",
    "BackendUnavailableError",
    "Csr",
    "Ops",
    "Recurrence",
    "backend_of",
    "device_table",
    "is_device_sparse",
    "load_backend",
    "ops_for",
    "select_backend",
    "spans",
    "sparse_like",
    "thread_count",
    "to_host",
]
