import os
import subprocess
import sys

import numpy as np
import pytest

from tests.requirements import gpu_problem, require_module
from ufea_gpu import MDS, Plan, Problem
from ufea_gpu.backends import (
    HOST,
    BackendUnavailableError,
    backend_of,
    load_backend,
    select_backend,
    selection,
)

DATA = np.eye(2)
SMALL = Problem("linear", n_rows=2, n_columns=2)
LARGE = Problem("linear", n_rows=10**7, n_columns=10**4)


def chosen(name, device, data, problem=SMALL):
    backend = select_backend(name, device, backend_of(data), problem=problem)
    return backend.name, backend.label


@pytest.fixture
def no_gpu():
    if not (gpu_problem("cupy") and gpu_problem("torch")):
        pytest.skip("needs a machine with no GPU")


def uninstall(monkeypatch, library):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"ufea_gpu.backends.{library}_backend", raising=False)


def test_auto_computes_where_the_data_lives(backend):
    assert chosen("auto", None, backend.asarray(DATA)) == (backend.name, backend.label)


def test_a_named_backend_is_used(backend):
    assert chosen(backend.name, backend.label, DATA) == (backend.name, backend.label)


def test_numpy_can_be_named_for_data_from_anywhere(backend):
    assert select_backend("numpy", None, backend) is HOST


def test_auto_moves_only_big_jobs_to_a_gpu(stand_in):
    assert chosen("auto", None, DATA) == ("numpy", "cpu")
    assert chosen("auto", None, DATA, LARGE) == ("torch", "cuda:0")
    assert chosen("auto", "cpu", DATA, LARGE) == ("numpy", "cpu")


def test_auto_takes_cupy_where_torch_has_no_gpu(stand_in, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    assert chosen("auto", None, DATA, LARGE) == ("cupy", "cuda:0")


@pytest.mark.parametrize(
    ("device", "expected"),
    [
        ("cuda", ("torch", "cuda:0")),
        (0, ("torch", "cuda:0")),
        ("cuda:1", ("cupy", "cuda:1")),  # the stand-in's torch sees only the first
        (1, ("cupy", "cuda:1")),
    ],
)
def test_a_named_gpu_is_used_for_any_job(stand_in, device, expected):
    assert chosen("auto", device, DATA) == expected


@pytest.mark.parametrize("name", ["auto", "cupy"])
def test_data_stays_on_its_gpu_unless_another_is_named(stand_in, name):
    array = load_backend("cupy", "cuda:1").asarray(DATA)
    assert chosen(name, None, array) == chosen(name, "cuda", array) == ("cupy", "cuda:1")
    assert chosen(name, "cuda:0", array) == ("cupy", "cuda:0")


def test_cupy_can_be_named_for_a_cpu_tensor(stand_in, torch):
    assert chosen("cupy", None, torch.eye(2)) == ("cupy", "cuda:0")


def test_a_tensor_on_another_kind_of_device_is_computed_on_the_cpu(torch):
    assert chosen("auto", None, torch.eye(2, device="meta")) == ("torch", "cpu")
    assert chosen("torch", torch.device("cpu"), DATA) == ("torch", "cpu")


@pytest.mark.parametrize(
    ("name", "device", "message"),
    [
        ("jax", None, "backend must be .* not 'jax'"),
        (None, None, "backend must be .* not None"),
        ("auto", "gpu", "device must be .* not 'gpu'"),
        ("auto", -1, "device must be .* not -1"),
        ("torch", "cuda:x", "device must be"),
        ("numpy", "cuda", "backend='numpy' cannot run on device='cuda'"),
        ("cupy", "cpu", "backend='cupy' cannot run on device='cpu'"),
    ],
)
def test_bad_choices_are_explained(name, device, message):
    with pytest.raises(ValueError, match=message):
        select_backend(name, device)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_missing_library_gives_the_install_command(monkeypatch, library):
    uninstall(monkeypatch, library)
    with pytest.raises(
        BackendUnavailableError, match=f"cannot be imported.*pip install.*{library}"
    ):
        load_backend(library)


def test_cupy_without_a_driver_is_an_error_and_not_a_fallback(no_gpu):
    require_module("cupy")
    with pytest.raises(BackendUnavailableError, match=r"CuPy cannot use a GPU.*backend='numpy'"):
        select_backend("cupy", None)


def test_a_gpu_that_does_not_exist_is_refused_with_each_reason(stand_in, torch):
    with pytest.raises(BackendUnavailableError, match=r"torch .* finds.*CuPy cannot use cuda:99"):
        select_backend("auto", "cuda:99")


def test_auto_falls_back_when_there_is_a_driver_but_nothing_works(no_gpu, monkeypatch):
    monkeypatch.setattr(selection, "_has_cuda_driver", lambda: True)
    assert select_backend("auto", None, problem=LARGE) is HOST


def test_a_visible_gpu_whose_solver_does_not_load_is_refused(stand_in, monkeypatch):
    def eigh(matrix):
        raise ImportError("libcusolver.so: cannot open shared object file")

    monkeypatch.setattr("cupy.linalg.eigh", eigh)
    with pytest.raises(BackendUnavailableError, match=r"libcusolver.*\[ctk\]"):
        select_backend("cupy", "cuda:1")


def test_a_small_job_imports_no_heavy_library():
    script = (
        "import sys; from ufea_gpu.backends import ops_for, select_backend;"
        "ops_for(select_backend('auto', None), 'paths', 200, 1e12);"
        "print(sorted({'cupy', 'numba', 'torch'} & set(sys.modules)))"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.strip() == "[]"


def test_a_gpu_that_torch_counts_but_cannot_use(no_gpu, torch, monkeypatch):
    def ones(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old")

    monkeypatch.setattr(selection, "_has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    assert chosen("auto", None, DATA, LARGE) == ("numpy", "cpu")
    with pytest.raises(BackendUnavailableError, match="too old"):
        load_backend("torch", "cuda")


def test_a_numbered_cpu_is_the_cpu(torch):
    assert chosen("torch", torch.device("cpu", 0), DATA) == ("torch", "cpu")


def test_a_forked_child_probes_the_gpu_for_itself(stand_in, monkeypatch):
    import cupy

    def fail():
        raise RuntimeError("cudaErrorInitializationError")

    monkeypatch.setattr(cupy.cuda.runtime, "memGetInfo", fail)
    monkeypatch.setattr(os, "getpid", lambda: -1)
    with pytest.raises(BackendUnavailableError, match="InitializationError"):
        load_backend("cupy")


@pytest.mark.parametrize("least_free", [0, 2**62], ids=["fills up", "is full"])
def test_auto_leaves_a_gpu_without_room_for_the_cpu(stand_in, monkeypatch, set_costs, least_free):
    X, plan = np.random.default_rng(0).normal(size=(300, 3)), Plan(gpu_from_flops=0)
    monkeypatch.setattr(selection, "_has_cuda_driver", lambda: True)
    assert MDS(plan=plan, max_iter=500).fit(X[:9]).backend_ == "torch"
    monkeypatch.setattr(type(load_backend("torch")), "has_room", lambda *_: False)
    set_costs(GPU_LEAST_FREE=least_free)
    model = MDS(plan=plan).fit(X)
    assert (model.backend_, model.route_.device) == ("numpy", "cpu")
    given_up = [fallback.value for fallback in model.route_.fallbacks]
    assert given_up == ([] if least_free else ["cuda:0"])
    with pytest.raises(MemoryError):
        MDS(device="cuda").fit(X)
