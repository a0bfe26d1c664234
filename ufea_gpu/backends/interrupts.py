"""Long calls into LAPACK and SuperLU, which Ctrl-C cannot interrupt.

Such a call runs on a thread of its own, while the main thread waits for it and for the signal. An
interrupted call is left to finish there, and its result is dropped.
"""

import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from typing import Any, Generic, TypeVar

LONG_FLOPS = 1e10  # a call with fewer operations ends within about a second anyway
POLL_SECONDS = 0.2  # on Windows no signal ends a wait, so the main thread polls

T = TypeVar("T")


class Held(Generic[T]):
    """Call ``function`` on a new thread, wait for it interruptibly, and hold its result.

    The thread lives until this object is collected, and then drops the result. That is because
    SuperLU frees its factors only on the thread that made them.
    """

    def __init__(self, function: Callable[[], T]) -> None:
        done: Future[None] = Future()
        is_collected = threading.Event()
        results: list[T] = []  # not in the future, so that the thread holds the last reference

        def run() -> None:
            try:
                results.append(function())
                done.set_result(None)
            except BaseException as error:
                done.set_exception(error)
            is_collected.wait()
            results.clear()

        self._results = results
        finalizer = weakref.finalize(self, is_collected.set)
        finalizer.atexit = False

        threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
        while not done.done():
            wait([done], POLL_SECONDS)
        done.result()  # raises the call's error, if it had one

    @property
    def value(self) -> T:
        return self._results[0]


def interruptibly(flops: float, function: Callable[..., T], *args: Any) -> T:
    """Return ``function(*args)``, and answer Ctrl-C meanwhile if ``flops`` makes it a long call.

    The function must release the GIL.
    """
    receives_signals = threading.current_thread() is threading.main_thread()
    if flops < LONG_FLOPS or not receives_signals:
        return function(*args)
    return Held(lambda: function(*args)).value
