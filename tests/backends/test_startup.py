"""A new process starts a GPU only for work that repays the start, and compiles little for it."""

import os
import subprocess
import sys
import threading

import pytest

from tests.promises.catalogue import gauss
from ufea_gpu import PCA, Plan, Problem
from ufea_gpu.backends import load_backend, select_backend, startup
from ufea_gpu.backends.cpu import jit
from ufea_gpu.backends.cuda.launch import INSTANCES, USUAL_INSTANCES
from ufea_gpu.plan import costs, estimates

WORTH_A_RUNNING_GPU = Plan().gpu_from_flops
WORTH_A_START = costs.GPU_START_COST * WORTH_A_RUNNING_GPU


@pytest.fixture(autouse=True)
def _new_process(stand_in, torch, monkeypatch):
    monkeypatch.setattr(startup, "_started", False)
    monkeypatch.setattr(startup, "_forgone_flops", 0.0)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(jit, "has_cached_kernels", lambda: True)


def goes_to_gpu(flops, task="linear"):
    """Say if "auto" takes the GPU for a table just wide enough to cost ``flops``."""
    problem = Problem(task, n_rows=1000, n_columns=1000)
    while estimates.flops(problem) < flops:
        problem = problem._replace(n_columns=problem.n_columns * 101 // 100)
    return select_backend("auto", None, problem=problem).on_gpu


def test_a_job_that_is_quicker_than_the_start_stays_on_the_cpu():
    assert not goes_to_gpu(0.9 * WORTH_A_START)


def test_after_a_large_job_smaller_ones_follow_it():
    assert goes_to_gpu(WORTH_A_START)
    assert goes_to_gpu(WORTH_A_RUNNING_GPU)
    assert not goes_to_gpu(0.9 * WORTH_A_RUNNING_GPU)


def test_many_jobs_start_the_gpu_once_they_have_cost_as_much():
    assert [goes_to_gpu(0.3 * WORTH_A_START) for _ in range(6)] == [False] * 4 + [True] * 2


def test_jobs_that_no_gpu_would_speed_up_never_start_one():
    assert not any(goes_to_gpu(0.9 * WORTH_A_RUNNING_GPU) for _ in range(100))


def test_a_gpu_that_the_user_has_named_is_running():
    load_backend("cupy")
    assert goes_to_gpu(WORTH_A_RUNNING_GPU)


def test_a_gpu_that_torch_has_initialized_is_running(torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    assert goes_to_gpu(WORTH_A_RUNNING_GPU)


def test_a_cpu_that_would_have_to_compile_first_is_no_quicker(monkeypatch):
    monkeypatch.setattr(jit, "has_cached_kernels", lambda: False)
    assert not goes_to_gpu(WORTH_A_RUNNING_GPU)
    assert goes_to_gpu(WORTH_A_RUNNING_GPU, task="kernel")


def test_a_reducer_counts_the_start():
    X = gauss(100)
    flops = estimates.flops(Problem("linear", *X.shape))
    assert PCA(2, plan=Plan(gpu_from_flops=flops / 2)).fit(X).device_ == "cpu"
    assert PCA(2, plan=Plan(gpu_from_flops=flops / 20)).fit(X).device_ == "cuda:0"


@pytest.mark.parametrize("n_columns", [1, 3, 1000])
def test_direct_differences_never_count_as_less_work_than_products(n_columns):
    euclidean = Problem("kernel", 30_000, n_columns)
    assert estimates.flops(euclidean._replace(metric="manhattan")) > estimates.flops(euclidean)


def test_numbas_cache_is_found_even_if_compiling_is_switched_off(tmp_path):
    script = "from ufea_gpu.backends.cpu.jit import *; print(has_cached_kernels())"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment |= {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": str(tmp_path)}

    def answer():
        return subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)

    assert answer().strip() == "False"
    (folder,) = tmp_path.iterdir()
    (folder / "kernel.nbi").touch()
    assert answer().strip() == "True"


def test_kernels_compile_ahead_on_a_thread_that_ends_with_the_block(monkeypatch):
    backend_module = sys.modules["ufea_gpu.backends.cupy_backend"]
    compiled = []
    has_two = threading.Event()

    def compile_or_fail(instance, device_index):
        compiled.append((instance, device_index))
        if len(compiled) == 2:
            has_two.set()
        raise RuntimeError("A failure is left for the kernel's first use to report.")

    monkeypatch.setattr(backend_module, "_compile", compile_or_fail)
    with backend_module.compiling_ahead("cuda:1"):
        assert has_two.wait(30)
    assert compiled[:2] == [(instance, 1) for instance in USUAL_INSTANCES[:2]]
    assert "ufea-compile" not in {thread.name for thread in threading.enumerate()}
    assert set(USUAL_INSTANCES) <= set(INSTANCES)
