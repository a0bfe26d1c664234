"""How every kernel is compiled and cached."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache

# numba watches only a kernel's own file, though it inlines code from the others.
_SOURCES = hashlib.sha256(
    b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.glob("*.py"))))
)


class _KernelCache(FunctionCache):
    """Compiles again if any kernel's source has changed, or if a cached file is damaged."""

    def _index_key(self, *args: Any) -> tuple:
        return *super()._index_key(*args), _SOURCES.hexdigest()

    def load_overload(self, *args: Any) -> Any:
        try:
            return super().load_overload(*args)
        except Exception:  # unpickling damaged bytes can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, *args: Any) -> None:
        with suppress(OSError):  # a full disk is no reason to fail
            super().save_overload(*args)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile on first use, without the GIL, and cache the result if any folder is writable."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = njit(nogil=True, **options)(function)
        with suppress(RuntimeError):  # which is how numba says that it has nowhere to write
            compiled._cache = _KernelCache(function)
        return compiled

    return decorate


def has_cached_kernels() -> bool:
    """Say if any kernel has been compiled for this installation, in this process or before."""
    try:
        folder = FunctionCache(has_cached_kernels).cache_path  # which all of this package share
    except RuntimeError:  # there is nowhere to write
        return False
    return any(Path(folder).glob("*.nbi"))
