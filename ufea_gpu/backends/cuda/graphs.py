"""Steps that are recorded once as a CUDA graph, and then replayed at the cost of one launch."""

import warnings
from collections.abc import Callable
from typing import Any

from . import self_tests


def run_and_record(backend: Any, step: Callable[[], None]) -> Callable[[], None]:
    """Record a step if this GPU has proven that it can. Otherwise the step itself will do."""
    ops = backend.cuda_ops()
    if ops is not None and self_tests.problem_with(ops, self_tests.RECORDING):
        step()
        return step
    return backend.record_untested(step)


def unrecorded(step: Callable[[], None], error: Exception) -> Callable[[], None]:
    """Go on without a graph. A recording changes no array, so its failure has lost nothing."""
    if self_tests.is_under_way():
        raise error
    if "memory" not in f"{type(error).__name__} {error}".lower():
        message = f"A loop runs more slowly, since it cannot be a CUDA graph ({error})."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return step
