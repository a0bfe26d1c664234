"""The state of the imagined machine: two devices, their streams, and counters for tests."""

import threading
import weakref
from collections import namedtuple

import numpy as np
from cupy.cuda.memory import OutOfMemoryError
from cupy.cuda.runtime import CUDARuntimeError

N_DEVICES = 2
INVALID_DEVICE = 101

Launch = namedtuple("Launch", "instance grid block device stream")


class MemoryPool:
    """Counts the live arrays. As CuPy's does, it keeps what they free until told otherwise."""

    def __init__(self):
        self._used = self._total = 0
        self._held = set()

    def hold(self, host):
        owner = host.base if isinstance(host.base, np.ndarray) else host
        if id(owner) not in self._held:
            self._held.add(id(owner))
            self._used += owner.nbytes
            self._total = max(self._total, self._used)
            weakref.finalize(owner, self._drop, id(owner), owner.nbytes)

    def _drop(self, key, n_bytes):
        self._held.remove(key)
        self._used -= n_bytes

    def malloc(self, n_bytes):
        machine.allocate(n_bytes)

    def used_bytes(self):
        return self._used

    def total_bytes(self):
        return self._total

    def free_bytes(self):
        return self._total - self._used

    def get_limit(self):
        return machine.pool_limit

    def free_all_blocks(self):
        self._total = self._used


class Machine:
    def __init__(self):
        self.restart()

    def restart(self):
        self.free_bytes = 16 * 2**30  # reported as free; any one larger array is refused
        self.pool_limit = 0
        self.sanitizer = None  # "address" or "thread" runs each launch under that sanitizer
        self.compute_capability = "90"
        self.pool = MemoryPool()
        self.allocator = self.pool.malloc
        self.reserved_bytes = 0  # which another allocator holds, and the driver counts as taken
        self.pinned_bytes = 0
        self.allows_slow_programs = False
        self.programs = None  # or a set, to gather those that CuPy would compile
        self.torch_allocated = self.torch_reserved = 0  # what torch reports of its own pool
        self.torch_fraction = 1.0
        self._exposed = {}
        self.reset()

    def reset(self):
        """Zero the counters."""
        self.uploads = self.bytes_uploaded = 0
        self.downloads = self.bytes_downloaded = 0
        # Waits for one number: float(), bool(), and the size of a mask's or nonzero's result.
        self.scalar_reads = 0
        self.array_calls = self.graph_launches = self.graph_nodes = 0
        self.longest_float32_sum = 0  # of a matrix product
        self.log = []  # of events, and the waits for them
        self.launched, self.shapes_up, self.shapes_down = [], [], []

    @property
    def launches(self):
        return len(self.launched)

    @property
    def waits(self):
        return self.downloads + self.scalar_reads

    @property
    def bytes_moved(self):
        return self.bytes_uploaded + self.bytes_downloaded

    def count_reads(self, count=1):
        if count and current.graph:
            raise RuntimeError("The host cannot wait for a stream that is being captured.")
        self.scalar_reads += count

    def note_float32_sum(self, n_terms):
        self.longest_float32_sum = max(self.longest_float32_sum, n_terms)

    def count_upload(self, host):
        self.count_reads(bool(current.graph))
        self.uploads += 1
        self.shapes_up.append(tuple(host.shape))
        self.bytes_uploaded += host.nbytes

    def count_download(self, host):
        self.count_reads(bool(current.graph))
        self.downloads += 1
        self.shapes_down.append(tuple(host.shape))
        self.bytes_downloaded += host.nbytes

    def driver_free_bytes(self):
        """What the pool keeps idle is free to CuPy, but not to the driver."""
        return self.free_bytes - (self.reserved_bytes or self.pool.free_bytes())

    def allocate(self, n_bytes):
        if n_bytes > min(self.free_bytes, self.pool_limit or self.free_bytes):
            raise OutOfMemoryError(n_bytes, 0, self.pool_limit)

    def expose(self, owner, host, device_id=0):
        """Give kernels the memory of a NumPy array while ``owner`` lives; return its address."""
        if not host.size:
            return 0
        address = host.ctypes.data
        # Views can share an address, so every one that is still alive is remembered.
        alive = [entry for entry in self._exposed.get(address, []) if entry[0]() is not None]
        others = [entry for entry in alive if entry[0]() is not owner]
        layout = host.dtype, host.nbytes, host.flags.c_contiguous, device_id
        self._exposed[address] = [*others, (weakref.ref(owner), layout)]
        return address

    def owner_at(self, address):
        """Give the memory of the newest live array there, which a graph must not outlive."""
        owner = [owner() for owner, _ in self._exposed[address] if owner() is not None][-1]
        return getattr(owner, "_host", owner)

    def layouts_at(self, address):
        """List (dtype, bytes, is row-major, device) of the live arrays there, newest last."""
        return [layout for owner, layout in self._exposed.get(address, []) if owner() is not None]


class Current(threading.local):
    def __init__(self):
        self.devices, self.streams, self.graph = [0], [0], None

    @property
    def device(self):
        return self.devices[-1]

    @property
    def stream(self):
        return self.streams[-1]


machine, current = Machine(), Current()


class Device:
    def __init__(self, device=None):
        self.id = current.device if device is None else int(device)

    @property
    def compute_capability(self):
        return machine.compute_capability

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def __repr__(self):
        return f"<CUDA Device {self.id}>"

    def __enter__(self):
        if not 0 <= self.id < N_DEVICES:
            raise CUDARuntimeError(INVALID_DEVICE)
        current.devices.append(self.id)
        return self

    def __exit__(self, *error):
        current.devices.pop()

    def synchronize(self):
        machine.scalar_reads += 1
