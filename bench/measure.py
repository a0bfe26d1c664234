"""Times one contender on one workload, in a process of its own that can be stopped and watched."""

from __future__ import annotations

import ctypes
import gc
import logging
import multiprocessing
import os
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from typing import Any

import psutil
from sklearn.metrics import pairwise_distances

from . import autoencoders, contenders
from .workloads import Workload

REPEAT_FOR_SECONDS = 3  # and at least three times
ONCE_FROM_SECONDS = 8  # the first run of something this slow is warm enough
# What the timed process sends, besides its memory in use and at last its measurement.
_ALIVE, _DONE = "alive", "done"


@dataclass
class Entry:
    """A peer by name, or ours on a backend; ``resident`` leaves the GPU's copies out."""

    name: str
    backend: str | None = None
    resident: bool = False
    loss_to_reach: float | None = None


@dataclass
class Measurement:
    seconds: float | None = None
    runs: int = 0
    peak_bytes: int = 0  # of host memory, above what the process held before
    stages: dict[str, float] = field(default_factory=dict)
    note: str = ""
    answer: Any = None


def measure(workload: Workload, entry: Entry, time_limit: float) -> Measurement:
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(workload, entry, theirs))
    process.start()
    theirs.close()
    watched, baseline, peak, deadline = psutil.Process(process.pid), None, 0, float("inf")
    try:
        while time.monotonic() < deadline:
            if ours.poll(0.004):
                message = ours.recv()
                if isinstance(message, Measurement):
                    message.peak_bytes = peak
                    return message
                deadline = time.monotonic() + time_limit
                if message != _ALIVE:
                    baseline, peak = (None, peak) if message == _DONE else (message, 0)
            elif baseline is not None:
                peak = max(peak, watched.memory_info().rss - baseline)
        return Measurement(note=f"over {time_limit:g} s")
    except (EOFError, psutil.NoSuchProcess):
        return Measurement(note="crashed")
    finally:
        with suppress(psutil.NoSuchProcess):  # and the workers that a peer has started
            for member in [*watched.children(recursive=True), watched]:
                member.kill()
        process.join()


class Stages(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.seconds: dict[str, list[float]] = {}

    def emit(self, record: Any) -> None:
        self.seconds.setdefault(record.stage, []).append(record.seconds)


def _serve(workload: Workload, entry: Entry, pipe: Connection) -> None:
    warnings.simplefilter("ignore")
    if not entry.backend:  # tapkee logs from C++ on every run
        with open(os.devnull, "w") as nowhere:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(nowhere.fileno(), stream.fileno())
    try:
        pipe.send(_run(workload, entry, pipe))
    except Exception as error:  # a peer's failure is a result
        pipe.send(Measurement(note=f"{type(error).__name__}: {error}"[:120]))


def _run(workload: Workload, entry: Entry, pipe: Connection) -> Measurement:
    data = workload.load()
    X = pairwise_distances(data.X) if workload.method == "classical-mds-table" else data.X
    fit, note = _build(workload, entry, X, data.extra)
    X, wait = _resident(X, entry.backend) if entry.resident else (X, lambda: None)
    stages = Stages()
    logging.getLogger("ufea_gpu").addHandler(stages)
    logging.getLogger("ufea_gpu").setLevel(logging.DEBUG)

    def timed() -> tuple[float, Any]:
        started = time.perf_counter()
        answer = fit(X)
        wait()
        return time.perf_counter() - started, answer

    def watch_memory() -> None:
        gc.collect()
        with suppress(OSError, AttributeError, TypeError):  # only glibc keeps freed memory so
            ctypes.CDLL(None).malloc_trim(0)
        pipe.send(psutil.Process().memory_info().rss)

    watch_memory()
    seconds, answer = timed()
    times = [seconds]
    if seconds < ONCE_FROM_SECONDS or entry.backend:
        times, stages.seconds = [], {}
        watch_memory()
        while len(times) < 3 or (sum(times) < REPEAT_FOR_SECONDS and len(times) < 51):
            pipe.send(_ALIVE)
            seconds, answer = timed()
            times.append(seconds)
    pipe.send(_DONE)

    if workload.method == "autoencoder" and data.extra is not None:
        answer = autoencoders.held_out_loss(answer, data.extra)
    elif entry.resident and workload.method != "neighbors":
        answer = answer.get() if entry.backend == "cupy" else answer.numpy(force=True)
    medians = {name: statistics.median(values) for name, values in stages.seconds.items()}
    return Measurement(statistics.median(times), len(times), 0, medians, note, answer)


def _build(workload: Workload, entry: Entry, X: Any, held_out: Any) -> tuple[Any, str]:
    where = {"backend": entry.backend}
    if workload.method != "autoencoder":
        peer = None if entry.backend else contenders.PEERS[entry.name][1](workload)
        return peer or contenders.ours(workload, **where), ""
    if not entry.backend:
        import torch

        return autoencoders.torch_loop(
            workload.k, "cuda" if torch.cuda.is_available() else "cpu"
        ), ""
    epochs = autoencoders.epochs_to_reach(entry.loss_to_reach, workload.k, X, held_out, **where)
    return autoencoders.ours(workload.k, epochs, **where), f"{epochs} epochs"


def _resident(X: Any, backend: str | None) -> tuple[Any, Callable[[], None]]:
    """Put the rows on the GPU, and give the call that waits for its work to end."""
    if backend == "cupy":
        import cupy

        return cupy.asarray(X), cupy.cuda.runtime.deviceSynchronize
    import torch

    return torch.as_tensor(X, device="cuda"), torch.cuda.synchronize
