"""Large copies between the host and a GPU, through a few small pinned buffers.

The libraries would pin a whole array and keep that, or copy it at the speed of one core. Here each
of several threads fills a buffer and sends it on a stream of its own.
"""

import os
from collections.abc import Callable
from functools import cache, partial
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from ...plan import costs, tuning
from ..base import Array, dtype_name, spans
from ..cpu.threads import parallel_map

N_LANES = 8


class Lane(NamedTuple):
    """A pinned buffer, and ``move(pinned, on_device, is_upload, after)``.

    That copies once an event has passed, and returns when it is done.
    """

    buffer: np.ndarray
    move: Callable[[np.ndarray, Array, bool, Any], None]


class Room(NamedTuple):
    """A flat array on the GPU, and the event after which earlier work no longer uses its memory."""

    array: Array
    event: Any

    @classmethod
    def reserve(cls, backend: Any, size: int, dtype: str) -> "Room":
        return cls(backend.empty(size, dtype), backend.event())


def upload(backend: Any, host: np.ndarray, dtype: str | None, room: Room | None = None) -> Array:
    if host.flags.f_contiguous and not host.flags.c_contiguous:
        return upload(backend, host.T, dtype, room).T
    array, event = room or Room.reserve(backend, host.size, dtype or host.dtype.name)
    _copy(backend, host.reshape(-1), array[: host.size], True, event)
    return array[: host.size].reshape(host.shape)


def download(backend: Any, array: Array) -> np.ndarray:
    host = np.empty(tuple(array.shape), dtype_name(array))
    flat = backend.contiguous(array)
    _copy(backend, host.reshape(-1), flat.reshape(-1), False, backend.event())
    return host


class Uploader:
    """Uploads tile after tile, each while the GPU works on the last.

    For that, the room for a tile is reserved before the work on the last is queued.
    """

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._next: Room | None = None

    def __call__(self, host: np.ndarray) -> Array:
        backend = self._backend
        room = self._next
        if not tuning.is_large_copy(host.nbytes):
            return backend.asarray(host)
        fits = room is not None and host.size <= len(room.array) <= 2 * host.size
        tile = upload(backend, host, None, room if fits else None)
        self._next = Room.reserve(backend, host.size, host.dtype.name)
        return tile


def _copy(backend: Any, host: np.ndarray, array: Array, is_upload: bool, event: Any) -> None:
    piece_bytes = costs.GPU_COPY_BYTES
    dtype = np.dtype(dtype_name(array))
    lanes = _lanes(backend.copy_lane, backend.label, piece_bytes, os.getpid())
    move = partial(_move_piece, lanes, dtype, is_upload, event)
    pieces = spans(len(host), max(1, piece_bytes // dtype.itemsize))
    parallel_map(lambda span: move(host[span], array[span]), pieces, host.nbytes)


def _move_piece(
    lanes: SimpleQueue, dtype: np.dtype, is_upload: bool, event: Any, host: np.ndarray, array: Array
) -> None:
    lane = lanes.get()
    try:
        pinned = lane.buffer[: len(host) * dtype.itemsize].view(dtype)
        if is_upload:
            pinned[...] = host
        lane.move(pinned, array, is_upload, event)
        if not is_upload:
            host[...] = pinned
    finally:
        lanes.put(lane)


@cache
def _lanes(new_lane: Callable, device: str, n_bytes: int, process_id: int) -> SimpleQueue:
    lanes: SimpleQueue = SimpleQueue()
    for _ in range(N_LANES):
        lanes.put(new_lane(device, max(n_bytes, 8)))
    return lanes
