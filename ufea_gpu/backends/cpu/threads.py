"""Runs kernels that release the GIL on a pool of threads.

numba's own ``parallel=True`` can abort the process when two Python threads enter it.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import joblib
from threadpoolctl import ThreadpoolController

from ...plan import costs
from ...progress import tracked
from ..base import spans

_n_sharing = ContextVar("n_sharing", default=1)  # threads at work on the maps around this one


@cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


@cache
def _openmp_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


@cache
def _pool(process_id: int) -> tuple[ThreadPoolExecutor, int]:
    """Make one pool per process: threads do not survive a fork."""
    n_cores = joblib.cpu_count()
    return ThreadPoolExecutor(n_cores, thread_name_prefix="ufea"), n_cores


def thread_count() -> int:
    """Use as many threads as BLAS may, so that joblib's and threadpoolctl's limits hold."""
    n_cores = _pool(os.getpid())[1]
    limits = [library.num_threads for library in _blas_libraries()]
    return min([n_cores, *(limits or _limits_without_blas())])


def _limits_without_blas() -> list[int]:
    """List the limits where threadpoolctl sees no BLAS, as with Apple's Accelerate.

    joblib sets these variables in its workers, and threadpoolctl still reaches OpenMP.
    """
    limits = [library.num_threads for library in _openmp_libraries()]
    for name in ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        outermost = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP lists each level
        if outermost.isdecimal() and int(outermost) > 0:
            limits.append(int(outermost))
    return limits


def in_parallel(kernel: Callable[..., None], args: tuple, n_items: int, work: int) -> None:
    """Call ``kernel(*args, start, stop)`` over ``range(n_items)``, about ``work`` operations."""
    n_threads = threads_for(work, n_items)
    n_chunks = n_threads * (1 + work // (costs.WORK_PER_TASK * n_threads))
    chunks = spans(n_items, max(1, -(-n_items // n_chunks)))
    parallel_map(lambda chunk: kernel(*args, chunk.start, chunk.stop), chunks, work)


def parallel_map(function: Callable[[Any], Any], items: Iterable[Any], work: int) -> list[Any]:
    """Apply a function to items, the last first, and return the results in the items' order."""
    waiting = list(enumerate(items))
    results = [None] * len(waiting)

    def drain(turns: Iterable[int] = range(len(waiting))) -> None:
        for _ in turns:
            try:
                place, item = waiting.pop()
            except IndexError:
                return
            results[place] = function(item)

    n_threads = threads_for(work, len(results))
    helpers = []
    token = _n_sharing.set(_n_sharing.get() * n_threads)
    try:
        for _ in range(n_threads - 1):  # a copy of the context carries NumPy's error state too
            helpers.append(_pool(os.getpid())[0].submit(copy_context().run, drain))
        drain(tracked(range(len(results)), -(-len(results) // n_threads)))
    finally:
        _n_sharing.reset(token)
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results


def threads_for(work: int, n_items: int) -> int:
    wanted = min(work // costs.WORK_PER_THREAD, n_items)
    return max(1, min(wanted, thread_count() // _n_sharing.get())) if wanted > 1 else 1
