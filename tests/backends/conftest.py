"""One fixture that runs a test on every version of the hot ops."""

from types import SimpleNamespace

import pytest

from tests.requirements import gpu_problem, require_module
from ufea_gpu.backends import HOST, Ops, load_backend, ops_for

VERSIONS = [
    "portable-numpy",
    "portable-torch",
    "portable-cupy",
    "scipy-numpy",
    "numba-numpy",
    "numba-torch",
    "cuda-cupy",
    "cuda-tensors",
    "cuda-address",
    "cuda-thread",
]
GPU_VERSIONS = ["portable-torch:cuda", "cuda-torch:cuda"]


@pytest.fixture
def torch():
    return require_module("torch")


@pytest.fixture
def tensor_backend(stand_in, torch, monkeypatch):
    """A torch backend that takes its CPU tensors to be on the stand-in's GPU, on stream 77."""
    backend = load_backend("torch", "cpu")
    backend.label = "cuda:0"
    stream = SimpleNamespace(cuda_stream=77)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(backend, "_free_bytes", lambda: stand_in.free_bytes)
    backend.plan = backend.plan.made_for(True, stand_in.free_bytes)
    monkeypatch.setattr(torch.Tensor, "data_ptr", lambda self: stand_in.expose(self, self.numpy()))
    return backend


@pytest.fixture(params=VERSIONS + ([] if gpu_problem("torch") else GPU_VERSIONS))
def ops(request, plan):
    """Each version in turn, activated. "address" and "thread" emulate under those sanitizers."""
    version, place = request.param.split("-")
    backend = _backend_at(place, request).planned(plan)
    with backend.activate():
        if version == "numba":
            from ufea_gpu.backends.cpu.compiled import CompiledOps

            yield CompiledOps(backend)
        else:
            yield Ops(backend) if version == "portable" else ops_for(backend)


def _backend_at(place, request):
    name, _, device = place.partition(":")
    if name == "numpy":
        return HOST
    if name == "tensors":
        return request.getfixturevalue("tensor_backend")
    if name == "torch":
        require_module("torch")
        return load_backend("torch", device or "cpu")
    if name in ("address", "thread"):
        request.getfixturevalue("stand_in").sanitizer = name
    elif gpu_problem("cupy"):
        request.getfixturevalue("stand_in")
    return load_backend("cupy", "cuda")
