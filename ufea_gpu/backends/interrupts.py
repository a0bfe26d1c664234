"""Long calls into LAPACK and SuperLU, which Ctrl-C cannot break into.

Such a call runs on a thread of its own, while the main thread waits for it and for the signal. An
interrupted call is left to finish there, and its result is dropped.
"""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, Generic, TypeVar

LONG_FLOPS = 1e10  # less work ends within about a second anyway
POLL_SECONDS = 0.2  # since on Windows no signal ends a wait

T = TypeVar("T")


class Held(Generic[T]):
    """The result of a call, which its thread keeps for as long as this object lives.

    SuperLU frees its factors only on the thread that made them.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        done: Future[None] = Future()
        dropped = threading.Event()
        results: list[T] = []

        def run() -> None:
            try:
                results.append(function())
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)
            dropped.wait()
            results.clear()

        self._results = results
        weakref.finalize(self, dropped.set).atexit = False
        threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
        while not done.done():
            wait([done], POLL_SECONDS)
        done.result()

    @property
    def value(self) -> T:
        return self._results[0]


def interruptibly(flops: float, function: Callable[..., T], *args: Any) -> T:
    """Call a function that releases the GIL, so that Ctrl-C is answered meanwhile."""
    if flops < LONG_FLOPS or threading.current_thread() is not threading.main_thread():
        return function(*args)
    return Held(lambda: function(*args)).value
