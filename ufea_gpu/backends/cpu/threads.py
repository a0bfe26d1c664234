"""A pool of threads for kernels and array code that release the GIL.

numba's own ``parallel=True`` is not used, because it can abort the process when two Python threads
enter it. Throughout, ``work`` is a rough count of the elementary operations in a job.
"""

import math
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, NamedTuple, TypeVar

import joblib
from threadpoolctl import LibController, ThreadpoolController

from ...plan import costs
from ...progress import tracked
from ..base import spans

Item = TypeVar("Item")
Result = TypeVar("Result")

# The product of the thread counts of all enclosing calls of `parallel_map`.
_outer_threads = ContextVar("outer_threads", default=1)


class _Pool(NamedTuple):
    executor: ThreadPoolExecutor
    n_cores: int


@cache
def _pool(process_id: int) -> _Pool:
    """Return this process's pool. ``process_id`` keys the cache: threads do not survive a fork."""
    n_cores = joblib.cpu_count()
    return _Pool(executor=ThreadPoolExecutor(n_cores, thread_name_prefix="ufea"), n_cores=n_cores)


@cache
def _blas_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _openmp_libraries() -> list[LibController]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


def thread_count() -> int:
    """Return as many threads as BLAS may use, so that joblib's and threadpoolctl's limits hold."""
    limits = [library.num_threads for library in _blas_libraries()]
    if not limits:
        limits = _limits_without_blas()
    return min([_pool(os.getpid()).n_cores, *limits])


def _limits_without_blas() -> list[int]:
    """List the limits on threads where threadpoolctl sees no BLAS, as with Apple's Accelerate.

    threadpoolctl still reaches OpenMP, and joblib sets environment variables in its workers.
    """
    limits = [library.num_threads for library in _openmp_libraries()]
    for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        # OpenMP allows a list, with one limit for each level of nesting.
        outermost = os.environ.get(name, "").partition(",")[0].strip()
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append(int(outermost))
    return limits


def threads_for(work: int, n_items: int) -> int:
    """Return how many threads should share ``work`` that divides into ``n_items`` parts."""
    n_useful = min(work // costs.WORK_PER_THREAD, n_items)
    if n_useful <= 1:
        return 1
    n_available = thread_count() // _outer_threads.get()
    return max(1, min(n_useful, n_available))


def in_parallel(kernel: Callable[..., None], args: tuple, n_items: int, work: int) -> None:
    """Call ``kernel(*args, start, stop)`` on chunks of ``range(n_items)``, on several threads."""
    n_threads = threads_for(work, n_items)
    chunks_per_thread = 1 + work // (costs.WORK_PER_TASK * n_threads)
    chunk_size = max(1, math.ceil(n_items / (n_threads * chunks_per_thread)))

    def run(chunk: slice) -> None:
        kernel(*args, chunk.start, chunk.stop)

    parallel_map(run, spans(n_items, chunk_size), work)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], work: int
) -> list[Result]:
    """Return ``[function(item) for item in items]``, computed on several threads.

    The items are started from last to first. The calling thread takes part, so a nested call never
    waits for a free thread. If it fails or is interrupted, items not yet started are dropped.
    """
    waiting = list(enumerate(items))
    n_items = len(waiting)
    results: list[Any] = [None] * n_items

    def run_waiting(turns: Iterable[int]) -> None:
        """Take one waiting item for each of ``turns``, until none is left."""
        for _ in turns:
            try:
                position, item = waiting.pop()
            except IndexError:
                return
            results[position] = function(item)

    n_threads = threads_for(work, n_items)
    helpers = []
    token = _outer_threads.set(_outer_threads.get() * n_threads)
    try:
        for _ in range(n_threads - 1):
            executor = _pool(os.getpid()).executor
            context = copy_context()  # which carries NumPy's error state too
            helpers.append(executor.submit(context.run, run_waiting, range(n_items)))
        own_share = math.ceil(n_items / n_threads)  # the length of the progress bar
        run_waiting(tracked(range(n_items), own_share))
    finally:
        _outer_threads.reset(token)
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():  # it has started, so wait for it, and raise its error if any
                helper.result()
    return results
