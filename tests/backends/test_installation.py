"""The advice for a library that is missing, too old, or built without CUDA."""

import sys

import numpy as np
import pytest
from sklearn.datasets import make_swiss_roll

from tests.backends.test_selection import LARGE, uninstall
from ufea_gpu import BackendUnavailableError, Isomap
from ufea_gpu.backends import HOST, installation, load_backend, select_backend


@pytest.fixture
def cupy_13(stand_in, monkeypatch):
    monkeypatch.setattr("cupy.__version__", "13.6.0")
    installation._warn_once.cache_clear()
    return stand_in


def test_an_old_cupy_is_refused_as_a_backend(cupy_13):
    with pytest.raises(BackendUnavailableError, match=r"not 13\.6\.0\. Upgrade CuPy.*>=14"):
        load_backend("cupy")


def test_torch_goes_on_without_an_old_cupy_and_says_so_once(cupy_13):
    X = make_swiss_roll(200, random_state=0)[0]
    with pytest.warns(RuntimeWarning, match="Upgrade CuPy") as caught:
        found = Isomap(n_neighbors=12, backend="torch", device="cuda").fit_transform(X)
    assert len(caught) == 1
    assert not cupy_13.launched
    expected = Isomap(n_neighbors=12, backend="numpy").fit_transform(X)
    np.testing.assert_allclose(found, expected, atol=1e-8)


def test_auto_says_why_it_stays_on_the_cpu(cupy_13, torch, monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.warns(RuntimeWarning, match="Upgrade CuPy"):
        assert select_backend("auto", None, problem=LARGE) is HOST


@pytest.mark.parametrize(
    ("platform", "library", "device", "advice"),
    [
        ("win32", "torch", "cuda", r"torch --index-url https://download\.pytorch\.org/whl/cu"),
        ("win32", "torch", "cpu", "pip install torch$"),
        ("linux", "torch", "cuda", "pip install torch$"),
        ("win32", "cupy", None, 'pip install "cupy'),
        ("darwin", "cupy", None, "macOS has no CUDA"),
    ],
)
def test_a_missing_library_on_each_platform(monkeypatch, platform, library, device, advice):
    uninstall(monkeypatch, library)
    monkeypatch.setattr(sys, "platform", platform)
    monkeypatch.setattr("ufea_gpu.backends.selection._has_cuda_driver", lambda: False)
    with pytest.raises(BackendUnavailableError, match=advice):
        load_backend(library, device)


@pytest.mark.parametrize(
    ("platform", "cuda", "advice"),
    [
        ("win32", None, r"--force-reinstall torch --index-url https://download\.pytorch\.org/whl"),
        ("linux", None, r"--force-reinstall torch\. "),
        ("win32", "13.0", "NVIDIA driver"),
        ("darwin", None, "macOS has no CUDA"),
    ],
)
def test_a_torch_that_finds_no_gpu(torch, monkeypatch, platform, cuda, advice):
    load_backend("torch", "cpu")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(sys, "platform", platform)
    with pytest.raises(BackendUnavailableError, match=advice):
        load_backend("torch", "cuda")
