"""The stand-in for CuPy refuses planted misuses, and allows what is right."""

import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.linalg
from array_api_compat import array_namespace, is_cupy_array
from numpy.testing import assert_allclose
from scipy import sparse

from tests.requirements import require_stand_in
from ufea_gpu.backends import load_backend

HOST_ARRAY = np.array([[2.0, 1.0], [1.0, 3.0]])


@pytest.fixture
def gpu(stand_in):
    import cupy

    stand_in.allows_slow_programs = True
    backend = load_backend("cupy")
    return SimpleNamespace(cupy=cupy, xp=backend.xp, x=backend.asarray(HOST_ARRAY))


MIXTURES = {
    "device + host": lambda xp, x: x + HOST_ARRAY,
    "host + device": lambda xp, x: HOST_ARRAY + x,
    "host += device": lambda xp, x: HOST_ARRAY.copy().__iadd__(x),
    "device *= host": lambda xp, x: x.__imul__(HOST_ARRAY),
    "host @ device": lambda xp, x: HOST_ARRAY @ x,
    "device == host": lambda xp, x: x == HOST_ARRAY,
    "0-d host": lambda xp, x: x * np.array(2.0),
    "list operand": lambda xp, x: xp.add(x, [1.0, 2.0]),
    "list argument": lambda xp, x: xp.sum([1.0, 2.0]),
    "host argument": lambda xp, x: xp.linalg.eigh(HOST_ARRAY),
    "host in a list": lambda xp, x: xp.concat([x, HOST_ARRAY]),
    "host in einsum": lambda xp, x: xp.einsum("ij,ij", x, HOST_ARRAY),
    "host out": lambda xp, x: xp.exp(x, out=HOST_ARRAY.copy()),
    "host assigned": lambda xp, x: x.__setitem__(0, HOST_ARRAY[0]),
    "assigned to host": lambda xp, x: HOST_ARRAY.copy().__setitem__(0, x[0]),
    "index of host": lambda xp, x: HOST_ARRAY[xp.arange(2)],
    "0-d as an index": lambda xp, x: range(xp.argmax(x)),
    "np.asarray": lambda xp, x: np.asarray(x),
    "np.exp": lambda xp, x: np.exp(x),
    "np.stack": lambda xp, x: np.stack([x, x]),
    "scipy.linalg": lambda xp, x: scipy.linalg.eigh(x),
    "scipy.sparse": lambda xp, x: sparse.csr_array(HOST_ARRAY) @ x,
}


@pytest.mark.parametrize("misuse", MIXTURES)
def test_host_and_device_do_not_mix(gpu, misuse):
    message = "Unsupported type|Implicit conversion|does not support ufuncs|as an integer"
    with pytest.raises(TypeError, match=message):
        MIXTURES[misuse](gpu.xp, gpu.x)


LACKING = {
    "errstate": lambda xp, x: xp.errstate(all="ignore"),
    "vecdot": lambda xp, x: xp.vecdot(x, x),
    "svdvals": lambda xp, x: xp.linalg.svdvals(x),
    "setflags": lambda xp, x: x.setflags(write=True),
    "stable": lambda xp, x: xp.argsort(x, stable=True),
    "where": lambda xp, x: xp.sum(x, where=x > 0),
    "initial": lambda xp, x: x.max(initial=0),
    "order": lambda xp, x: xp.exp(x, order="C"),
    "out": lambda xp, x: xp.einsum("ij->ji", x, out=x.copy()),
    "kind": lambda xp, x: xp.sort(x, kind="heapsort"),
    "broadcast": lambda xp, x: xp.linalg.solve(xp.stack([x, x]), x),
    "dtype": lambda xp, x: x.astype(object),
}


@pytest.mark.parametrize("name", LACKING)
def test_what_numpy_has_and_cupy_lacks_is_refused(gpu, name):
    LACKING[name](np, HOST_ARRAY.copy())
    with pytest.raises((AttributeError, TypeError, ValueError), match=name):
        LACKING[name](gpu.cupy, gpu.x)


def assign(xp, x):
    x[x > 2] = 0.0
    x[xp.arange(2), [1, 0]] += xp.ones(2)
    x[0][...] *= np.float32(2)
    return xp.sqrt(x, out=x)


ALLOWED = {
    "scalars": lambda xp, x: np.float64(2) * x - 1 + (np.int64(1) < x) + x[0, 0],
    "reduction": lambda xp, x: xp.sum(x),
    "count": lambda xp, x: xp.count_nonzero(x),
    "element": lambda xp, x: x[1, 1],
    "host index": lambda xp, x: x[np.array([1, 0])],
    "assignment": assign,
    "products": lambda xp, x: x.T @ xp.stack([x, 2 * x]).mT + xp.einsum("ij,kj->ik", x, x),
    "batched eigh": lambda xp, x: xp.linalg.eigh(xp.stack([x, 2 * x])).eigenvectors,
    "svd and qr": lambda xp, x: xp.linalg.svd(x, full_matrices=False).U + xp.linalg.qr(x).R,
    "solve": lambda xp, x: xp.linalg.solve(xp.linalg.cholesky(x), x),
    "compatibility layer": lambda xp, x: xp.clip(xp.vecdot(x, x), 0, 7) + xp.std(x, correction=1),
}


@pytest.mark.parametrize("name", ALLOWED)
def test_ordinary_array_code_gives_numpys_answer_on_the_device(gpu, name):
    result = ALLOWED[name](gpu.xp, gpu.x)
    assert is_cupy_array(result)
    assert array_namespace(result) is gpu.xp
    assert_allclose(result.get(), ALLOWED[name](np, HOST_ARRAY.copy()))


def test_transfers_are_copies_and_are_counted(gpu, stand_in):
    stand_in.reset()
    host = np.zeros(5, "float32")
    array = gpu.xp.asarray(host)
    host += 1
    array.get()[:] = 2
    assert (float(array[0]), bool(array.any()), int(array.sum())) == (0, False, 0)
    assert array[array > 0].shape == (0,)
    assert (stand_in.uploads, stand_in.downloads, stand_in.scalar_reads) == (1, 1, 4)
    assert stand_in.bytes_moved == 40
    stand_in.reset()
    assert (stand_in.uploads, stand_in.bytes_moved, stand_in.scalar_reads) == (0, 0, 0)


def test_programs_are_told_apart_as_cupy_compiles_them(gpu, stand_in):
    narrow = gpu.x.astype("float32")
    stand_in.programs = set()
    counts = []
    for operand in (gpu.x, gpu.x[:1], narrow, gpu.x[0], gpu.x[:, ::-1]):
        gpu.xp.sqrt(operand)
        counts.append(len(stand_in.programs))
    assert counts == [1, 1, 2, 2, 3]  # contiguous arrays count as one row


def test_a_reduction_that_takes_seconds_to_compile_is_refused(gpu, stand_in):
    stand_in.allows_slow_programs = False
    assert float(gpu.x.sum()) == 7
    with pytest.raises(AssertionError, match="CUB"):
        gpu.x.any()


def test_empty_memory_is_poisoned(gpu):
    assert np.isnan(gpu.xp.empty_like(gpu.x).get()).all()
    with pytest.raises(IndexError):
        gpu.x[gpu.xp.empty(1, dtype=gpu.xp.int32)]


def test_arrays_of_two_devices_do_not_mix(gpu):
    with gpu.cupy.cuda.Device(1), pytest.raises(ValueError, match="on device 0"):
        gpu.x + gpu.xp.ones(2)


def test_a_solver_failure_that_cupy_would_ignore_is_not_an_ordinary_error(gpu):
    with pytest.raises(AssertionError, match="nonsense"):
        gpu.xp.linalg.cholesky(-gpu.x)


def test_a_pickled_array_needs_cupy_to_load(gpu, monkeypatch):
    saved = pickle.dumps(gpu.x)
    assert_allclose(pickle.loads(saved).get(), HOST_ARRAY)
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(ImportError):
        pickle.loads(saved)


def test_the_real_cupy_is_back_afterwards_even_after_an_error():
    def in_use():
        import array_api_compat.cupy as xp
        import cupy

        from ufea_gpu.backends import cupy_backend

        return {xp.ndarray, cupy.ndarray, cupy_backend.cupy.ndarray, cupy_backend.xp.ndarray}

    def fail_inside():
        with installed():
            assert len(in_use()) == 1
            assert in_use() != real
            assert is_cupy_array(load_backend("cupy").eye(1))
            raise ZeroDivisionError

    installed, real = require_stand_in().installed, in_use()
    for _ in range(2):
        with pytest.raises(ZeroDivisionError):
            fail_inside()
        assert in_use() == real
