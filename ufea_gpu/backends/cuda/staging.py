"""Large copies between the host and a GPU, staged through a few small pinned buffers.

CuPy and torch would either pin the whole array and keep that memory, or copy it at the speed of one
core. Here the array is cut into pieces. Several threads each take a lane, which is a pinned buffer
with a stream of its own, and pass one piece at a time through it.
"""

import os
from abc import abstractmethod
from collections.abc import Callable
from functools import cache
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ...plan import costs, tuning
from ..base import Array, Backend, dtype_name, spans
from ..cpu.threads import parallel_map

Event: TypeAlias = Any  # a CUDA event of CuPy or of torch

N_LANES = 8
LARGEST_ITEM_BYTES = 8


class Lane(NamedTuple):
    """A pinned buffer of bytes, and a function that copies to or from it on the lane's stream.

    ``move(pinned, on_device, is_upload, after)`` starts its copy once the event ``after`` has
    passed, and returns when the copy is complete.
    """

    buffer: np.ndarray
    move: Callable[[np.ndarray, Array, bool, Event], None]


class StagingBackend(Backend):
    """A backend with the streams and pinned memory that staged copies need."""

    @abstractmethod
    def event(self) -> Event:
        """Record an event on the current stream, after all the work queued so far."""

    @staticmethod
    @abstractmethod
    def new_lane(label: str, n_bytes: int) -> Lane:
        """Make a lane with a buffer of ``n_bytes``, for a device such as ``"cuda:0"``."""


class Reservation(NamedTuple):
    """A flat array on the GPU, and the event after which earlier work no longer uses its memory."""

    array: Array
    event: Event


def _reserve(backend: StagingBackend, size: int, dtype: str) -> Reservation:
    return Reservation(array=backend.empty(size, dtype), event=backend.event())


def upload(
    backend: StagingBackend,
    host: np.ndarray,
    dtype: str | None,
    reserved: Reservation | None = None,
) -> Array:
    """Copy ``host`` to the GPU as ``dtype``, into ``reserved`` if given. Column order is kept."""
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return upload(backend, host.T, dtype, reserved).T
    if reserved is None:
        reserved = _reserve(backend, host.size, dtype or host.dtype.name)
    flat = reserved.array[: host.size]
    _copy(backend, host.reshape(-1), flat, is_upload=True, after=reserved.event)
    return flat.reshape(host.shape)


def download(backend: StagingBackend, array: Array) -> np.ndarray:
    """Copy ``array`` to a new row-major array on the host."""
    host = np.empty(tuple(array.shape), dtype_name(array))
    flat = backend.contiguous(array).reshape(-1)
    _copy(backend, host.reshape(-1), flat, is_upload=False, after=backend.event())
    return host


class Uploader:
    """Uploads a series of tiles, each while the GPU still works on the one before.

    Memory for the next tile is reserved before the work on this one is queued, so that the next
    upload need not wait for that work.
    """

    def __init__(self, backend: StagingBackend) -> None:
        self._backend = backend
        self._next: Reservation | None = None

    def __call__(self, host: np.ndarray) -> Array:
        if not tuning.is_large_copy(host.nbytes):
            return self._backend.asarray(host)

        # A much smaller tile would keep the whole reservation alive.
        reserved = self._next
        fits = reserved is not None and host.size <= len(reserved.array) <= 2 * host.size
        tile = upload(self._backend, host, None, reserved if fits else None)
        self._next = _reserve(self._backend, host.size, host.dtype.name)
        return tile


def _copy(
    backend: StagingBackend, host: np.ndarray, array: Array, is_upload: bool, after: Event
) -> None:
    """Copy between two flat arrays, in parallel pieces, once the event ``after`` has passed."""
    piece_bytes = costs.GPU_COPY_BYTES
    dtype = np.dtype(dtype_name(array))
    idle_lanes = _lanes(backend.new_lane, backend.label, piece_bytes, os.getpid())

    def copy_piece(piece: slice) -> None:
        n_bytes = (piece.stop - piece.start) * dtype.itemsize
        lane = idle_lanes.get()
        try:
            pinned = lane.buffer[:n_bytes].view(dtype)
            if is_upload:
                pinned[...] = host[piece]
            lane.move(pinned, array[piece], is_upload, after)
            if not is_upload:
                host[piece] = pinned
        finally:
            idle_lanes.put(lane)

    pieces = spans(len(host), max(1, piece_bytes // dtype.itemsize))
    parallel_map(copy_piece, pieces, host.nbytes)


@cache
def _lanes(
    new_lane: Callable[[str, int], Lane], device: str, n_bytes: int, process_id: int
) -> SimpleQueue[Lane]:
    """Return the queue of idle lanes for one library, device and process."""
    lanes: SimpleQueue[Lane] = SimpleQueue()
    for _ in range(N_LANES):
        lanes.put(new_lane(device, max(n_bytes, LARGEST_ITEM_BYTES)))
    return lanes
