"""Steps that are recorded once as a CUDA graph, and then replayed at the cost of one launch."""

import warnings
from collections.abc import Callable

from ..base import Backend
from . import self_tests


def run_and_record(backend: Backend, step: Callable[[], None]) -> Callable[[], None]:
    """Run ``step`` once and return its replay, or itself if recording fails its self-test."""
    ops = backend.cuda_ops()
    if ops is not None and self_tests.problem_with(ops, self_tests.RECORDING):
        step()
        return step
    return backend.record_without_self_test(step)


def after_failed_recording(step: Callable[[], None], error: Exception) -> Callable[[], None]:
    """Return ``step`` itself in place of a graph, with a warning unless memory ran out.

    Recording changes no array, so nothing has been lost. A self-test gets the error instead.
    """
    if self_tests.is_under_way():
        raise error
    is_out_of_memory = "memory" in f"{type(error).__name__} {error}".lower()
    if not is_out_of_memory:
        message = f"A loop runs more slowly, since it cannot be a CUDA graph ({error})."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return step
