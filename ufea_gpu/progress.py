"""What a fit reports: its stages, its warnings, and the choices that make its route."""

import logging
import sys
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock
from typing import NamedTuple, TypeAlias, TypeVar

from sklearn.exceptions import ConvergenceWarning

from .plan import Choice, Fallback

logger = logging.getLogger("ufea_gpu")
BAR_AFTER = 1.0  # seconds of one loop

T = TypeVar("T")
Events: TypeAlias = list[Choice | Fallback]
Warnings: TypeAlias = list[tuple[str, type[Warning]]]


class _PrintedStage(NamedTuple):
    title: str
    bar: Lock  # held by the one loop that shows a progress bar


# What to print before each stage. Empty means log only. None means neither, as outside a fit.
_prefix: ContextVar[str | None] = ContextVar("prefix", default=None)
_printed_stage: ContextVar[_PrintedStage | None] = ContextVar("printed_stage", default=None)
_held_warnings: ContextVar[Warnings | None] = ContextVar("held_warnings", default=None)
_events: ContextVar[Events | None] = ContextVar("events", default=None)


@contextmanager
def _setting(variable: ContextVar[T], value: T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


@contextmanager
def reporting(prefix: str | None) -> Iterator[None]:
    """Log the stages within this block to the "ufea_gpu" logger. With a prefix, print them too."""
    with _setting(_prefix, prefix):
        yield


@contextmanager
def stage(name: str) -> Iterator[None]:
    """Time a block or a function. Stages within it count as part of it."""
    prefix = _prefix.get()
    if prefix is None:
        yield
        return
    printed = None
    if prefix:
        printed = _PrintedStage(title=f"[{prefix}] {name} ...", bar=Lock())
        print(printed.title, end=" ", flush=True)
    started = time.perf_counter()
    with _setting(_prefix, None), _setting(_printed_stage, printed):
        yield
    seconds = time.perf_counter() - started
    logger.debug("%s: %.3f s", name, seconds, extra={"stage": name, "seconds": seconds})
    if prefix:
        print(f"{seconds:.2f} s", flush=True)


def tracked(items: Iterable[T], total: int | None = None) -> Iterable[T]:
    """Under ``verbose``, give a loop a bar once it has run long, unless another loop has one."""
    printed = _printed_stage.get()
    return items if printed is None else _with_bar(iter(items), total, printed)


def _with_bar(items: Iterator[T], total: int | None, printed: _PrintedStage) -> Iterator[T]:
    from tqdm import tqdm

    started = time.perf_counter()
    for n_done, item in enumerate(items, 1):
        yield item
        is_long = n_done != total and time.perf_counter() - started >= BAR_AFTER
        if is_long and printed.bar.acquire(blocking=False):
            try:
                yield from tqdm(
                    items, printed.title, total, leave=False, initial=n_done, unit=" steps"
                )
            finally:
                printed.bar.release()
                if sys.stdout.isatty():  # the bar has wiped the stage's line
                    print(printed.title, end=" ", flush=True)


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warn at once, or within a `trial` when that is accepted."""
    held = _held_warnings.get()
    if held is None:
        warnings.warn(message, category, stacklevel=2)
    else:
        held.append((message, category))


def note(event: Choice | Fallback) -> None:
    """Add a choice, or the giving up of one, to the route of the fit that is running."""
    events = _events.get()
    if events is not None:
        events.append(event)


@contextmanager
def recording() -> Iterator[Events]:
    """List what is noted within a block. An outer recording does not see it."""
    events: Events = []
    with _setting(_events, events):
        yield events


class Trial(NamedTuple):
    """The warnings and choices of a computation whose result may be thrown away."""

    warnings: Warnings
    events: Events

    def accept(self) -> None:
        """Pass them on, now that the result is kept."""
        for event in self.events:
            note(event)
        for message, category in self.warnings:
            warn(message, category)


@contextmanager
def trial() -> Iterator[Trial]:
    """Hold back the warnings and choices of a block."""
    held = Trial(warnings=[], events=[])
    with _setting(_held_warnings, held.warnings), _setting(_events, held.events):
        yield held
