"""Fixtures that send small inputs down the routes that large ones take."""

import numpy as np
import pytest

from tests.requirements import require_module
from ufea_gpu.backends import base


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def on(backend):
    """The keywords that run a public primitive on each backend in turn."""
    return {"backend": backend.name, "device": backend.label}


@pytest.fixture
def small_tiles(monkeypatch):
    """Make panels 16 rows high and tiles 64 columns wide."""
    monkeypatch.setattr(base, "HOST_TILE_ENTRIES", 2**10)
    monkeypatch.setattr(base, "GPU_TILE_ENTRIES", 2**10)


@pytest.fixture(params=["one-tile", "many-tiles"])
def tiling(request):
    if request.param == "many-tiles":
        request.getfixturevalue("small_tiles")


@pytest.fixture(params=["numpy", "torch"])
def with_numba(request, monkeypatch):
    """The keywords of each CPU backend, made to use numba. The test fails if it never does."""
    from ufea_gpu.backends.compiled import CompiledLoops

    require_module(request.param)
    monkeypatch.setattr(base, "COMPILE_FROM_ROWS", 0)
    monkeypatch.setattr(base, "COMPILE_FROM_SECONDS", 0)
    chosen, start = [], CompiledLoops.__init__
    monkeypatch.setattr(CompiledLoops, "__init__", lambda *args: chosen.append(start(*args)))
    yield {"backend": request.param, "device": "cpu"}
    assert chosen


@pytest.fixture
def little_memory(monkeypatch, small_tiles):
    """Leave 10 kB free on the host."""
    monkeypatch.setattr(base.Backend, "free_memory", lambda self: 10_000)
