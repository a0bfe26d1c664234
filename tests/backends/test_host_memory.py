"""The limits of a process and of a container count as the free memory."""

import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from ufea_gpu import Isomap
from ufea_gpu.backends import HOST, host_memory

MB = 10**6
MACHINE = 64_000 * MB
NO_LIMIT_V1 = 2**63 - 4096

LIMITED_FIT = """
import resource, sys
import numpy as np, psutil, ufea_gpu

name, counted = sys.argv[1:]
used = getattr(psutil.Process().memory_info(), counted)
limit = getattr(resource, name)
resource.setrlimit(limit, (used + 1_000_000_000, resource.getrlimit(limit)[1]))
X = np.random.default_rng(0).normal(size=(25_000, 3))
print(ufea_gpu.PCA(2, backend="numpy").fit_transform(X).shape)
try:
    ufea_gpu.Isomap(n_landmarks=None, backend="numpy").fit(X)
except MemoryError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
@pytest.mark.parametrize("limit", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")], ids=["-v", "-d"])
def test_a_job_beyond_a_ulimit_is_refused_and_one_within_it_runs(limit):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", LIMITED_FIT, *limit]
    shape, refusal = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert shape == "(25000, 2)"
    assert refusal.startswith("Isomap on 25,000 rows needs")
    assert 0.5 <= float(refusal.partition("cpu has ")[2].split()[0]) <= 1.0


def v1(limit, usage, cache=0):
    """Return the contents of a version 1 cgroup's files, by their names after "memory."."""
    statistics = (
        f"inactive_file 1\ntotal_active_file {cache // 2}\ntotal_inactive_file {cache // 2}"
    )
    return {"limit_in_bytes": limit, "usage_in_bytes": usage, "stat": statistics}


def v2(limit, usage, cache=0):
    """Return the contents of a version 2 cgroup's files, by their names after "memory."."""
    statistics = f"anon {usage - cache}\nactive_file {cache // 2}\ninactive_file {cache // 2}"
    return {"max": limit, "current": usage, "stat": statistics}


@pytest.fixture
def join_cgroup(tmp_path, monkeypatch):
    """Return a function that writes Linux's files for a process in a made-up cgroup.

    It takes the process's line of /proc/self/cgroup, the part of the tree that is mounted, and the
    files of each group under the mount point.
    """
    monkeypatch.setattr(host_memory, "PROCESS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=MACHINE))

    def join(membership, root, groups):
        mount = tmp_path / "mount"
        kind = "cgroup cgroup rw,memory" if "memory" in membership else "cgroup2 cgroup2 rw"
        (tmp_path / "cgroup").write_text(f"3:cpu,cpuacct:/elsewhere\n{membership}\n")
        (tmp_path / "mountinfo").write_text(
            f"20 1 8:1 / / rw - ext4 /dev/sda1 rw\n30 20 0:26 {root} {mount} rw shared:4 - {kind}\n"
        )
        for group, files in groups.items():
            (mount / group).mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                (mount / group / f"memory.{name}").write_text(f"{content}\n")

    return join


@pytest.mark.parametrize(
    ("membership", "root", "groups", "free"),
    [
        ("0::/", "/", {"": v2(900 * MB, 200 * MB)}, 700 * MB),
        ("0::/", "/", {"": v2(900 * MB, 900 * MB, cache=600 * MB)}, 600 * MB),
        ("0::/", "/", {"": v2(900 * MB, 901 * MB)}, 0),
        ("0::/", "/", {"": v2("max", 200 * MB)}, MACHINE),
        ("0::/", "/", {"": v2(2 * MACHINE, 200 * MB)}, MACHINE),
        ("0::/job/step", "/", {"job": v2(500 * MB, MB), "job/step": v2("max", MB)}, 499 * MB),
        ("0::/mine", "/", {"other": v2(MB, 0), "mine": {}}, MACHINE),
        ("4:memory:/box/1", "/box/1", {"": v1(900 * MB, 500 * MB, cache=100 * MB)}, 500 * MB),
        ("4:memory:/a/b", "/", {"a": v1(9 * MB, MB), "a/b": v1(NO_LIMIT_V1, MB)}, 8 * MB),
        ("4:memory:/mine", "/other", {"": v1(MB, 0)}, MACHINE),
    ],
)
def test_the_tightest_cgroup_sets_the_free_memory(join_cgroup, membership, root, groups, free):
    join_cgroup(membership, root, groups)
    assert HOST.free_memory() == free


def test_a_system_without_cgroups_has_the_machines_memory(join_cgroup):
    assert HOST.free_memory() == MACHINE


def test_a_job_beyond_a_containers_limit_is_refused(join_cgroup):
    join_cgroup("0::/", "/", {"": v2(500 * MB, 200 * MB)})
    X = np.random.default_rng(0).normal(size=(15_000, 3))
    with pytest.raises(MemoryError, match=r"Isomap on 15,000 rows needs .* has 0.3 GB free"):
        Isomap(n_landmarks=None, backend="numpy").fit(X)
