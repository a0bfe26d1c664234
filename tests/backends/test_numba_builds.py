"""The numba kernels where they cannot be cached, on a plain CPU, and with every index checked."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import TypingError

import ufea_gpu
from ufea_gpu.backends import HOST
from ufea_gpu.backends.compiled import CompiledLoops


def run(script, folder, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-c", script]
    return subprocess.check_output(command, cwd=folder, env=inherited | variables, text=True)


def test_kernels_run_where_no_folder_is_writable(tmp_path):
    package = tmp_path / "ufea_gpu"
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(ufea_gpu.__file__).parent, package, ignore=ignored)
    # Permissions do not stop root, but a file in the place of each folder does.
    blocked = package / "backends" / "compiled" / "__pycache__"
    blocked.touch()
    script = """
import numpy as np
from ufea_gpu.backends import HOST, compiled
print(compiled.__file__)
print(compiled.CompiledLoops(HOST).pair_lengths(np.array([[0.0, 0], [3, 4]]), np.array([1])))
"""
    output = run(script, tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert output.splitlines() == [str(blocked.with_name("__init__.py")), "[5.]"]


def test_no_index_strays_and_a_generic_cpu_gives_the_same_results(tmp_path):
    script = """
import numpy as np, pytest
from ufea_gpu.backends import HOST, compiled, self_check
with pytest.raises(IndexError):  # vector loads are checked too
    compiled.elementwise.exponentiate(np.zeros(15), 1.0, False, 0, 2)
for sample in self_check.SAMPLES.values():
    found, expected = (
        sample(loops, np.random.default_rng(0))
        for loops in (compiled.CompiledLoops(HOST), HOST.plain_loops())
    )
    np.testing.assert_allclose(found, expected, rtol=1e-10, atol=1e-12)
loops, rows = compiled.CompiledLoops(HOST), np.random.default_rng(0).normal(size=(101, 101))
np.testing.assert_allclose(loops.skipping_product(rows[:7], rows), rows[:7] @ rows.T, atol=1e-12)
rows = rows[:, :9]
np.testing.assert_allclose(loops.tanh_moments(rows[:9], rows)[0], np.tanh(rows[:9] @ rows.T) @ rows)
"""
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CPU_NAME": "generic"}
    run(script, Path(ufea_gpu.__file__).parents[1], NUMBA_CACHE_DIR=str(tmp_path), **settings)


def test_float32_is_refused_rather_than_read_as_float64():
    with pytest.raises(TypingError, match="load"):
        CompiledLoops(HOST).tanh(np.zeros((4, 8), "float32"))
