"""How much memory this process can still take on the host."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import psutil

PROCESS = Path("/proc/self")


class MemoryController(NamedTuple):
    """The names that one version of Linux's cgroups gives to a group's memory figures."""

    limit: str
    usage: str
    page_cache: tuple[str, str]  # keys of memory.stat; counted as usage, but reclaimable


# Keyed by the type of the mounted file system: "cgroup" is version 1.
CONTROLLERS = {
    "cgroup": MemoryController(
        limit="memory.limit_in_bytes",
        usage="memory.usage_in_bytes",
        page_cache=("total_active_file", "total_inactive_file"),
    ),
    "cgroup2": MemoryController(
        limit="memory.max", usage="memory.current", page_cache=("active_file", "inactive_file")
    ),
}


def available_bytes() -> int:
    """Return the least of the bytes free in the machine, under the rlimits, and in the cgroups."""
    rooms = [psutil.virtual_memory().available, *_room_under_rlimits(), *_room_in_cgroups()]
    return max(0, min(rooms))


def _room_under_rlimits() -> Iterator[int]:
    """Yield the bytes left under ``ulimit -v`` and ``ulimit -d``, for each that is set."""
    if not psutil.LINUX:
        return
    process = psutil.Process()
    for resource, usage_field in [(psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")]:
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - getattr(process.memory_info(), usage_field)


def _room_in_cgroups() -> Iterator[int]:
    """Yield the bytes left in each of this process's cgroups that has a memory limit."""
    for folder, controller in _cgroups():
        # A group without a limit lacks the file, or has "max" in it.
        with suppress(OSError, ValueError):
            limit = int((folder / controller.limit).read_text())
            usage = int((folder / controller.usage).read_text())
            yield limit - usage + _page_cache(folder, controller)


def _page_cache(folder: Path, controller: MemoryController) -> int:
    """Return the bytes of page cache that are charged to the cgroup in ``folder``."""
    statistics = dict(line.split() for line in _lines(folder / "memory.stat"))
    return sum(int(statistics.get(name, 0)) for name in controller.page_cache)


def _cgroups() -> Iterator[tuple[Path, MemoryController]]:
    """Yield the folders of this process's cgroup and its ancestors, whose limits all apply."""
    groups = _own_groups()
    for line in _lines(PROCESS / "mountinfo"):  # proc(5) describes the fields
        mount, _, file_system = line.partition(" - ")
        kind = file_system.partition(" ")[0]
        options = file_system.rpartition(" ")[2].split(",")
        if kind not in groups:
            continue
        if kind == "cgroup" and "memory" not in options:  # the mount of another controller
            continue

        root, mount_point = mount.split()[3:5]  # a container mounts only its part of the tree
        if groups[kind].is_relative_to(root):
            own = groups[kind].relative_to(root)
            for group in (own, *own.parents):
                yield Path(mount_point, group), CONTROLLERS[kind]


def _own_groups() -> dict[str, PurePosixPath]:
    """Return the path of this process's memory cgroup in each version, keyed as ``CONTROLLERS``."""
    groups = {}
    for line in _lines(PROCESS / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = PurePosixPath(path)
        elif "memory" in controllers.split(","):
            groups["cgroup"] = PurePosixPath(path)
    return groups


def _lines(path: Path) -> list[str]:
    """Return the lines of a Linux pseudo-file, or none where the system or a sandbox lacks it."""
    try:
        return path.read_text(errors="surrogateescape").splitlines()
    except OSError:
        return []
