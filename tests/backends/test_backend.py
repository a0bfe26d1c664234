"""The interface that every backend shares, and what is particular to CuPy and torch."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ufea_gpu import Plan
from ufea_gpu.backends import HOST, backend_of, load_backend, ops_for, to_host

TABLE = np.arange(12.0).reshape(3, 4)


@pytest.mark.parametrize(
    "host",
    [
        TABLE,
        TABLE.T,
        TABLE[::-1, ::-2],
        TABLE[:1][::-1],
        np.broadcast_to(TABLE[0], (2, 4)),
        TABLE.astype(">f8"),
        TABLE.astype("float32"),
        TABLE[:0],
        np.array(2.0),
        [[1, 2], [3, 4]],
    ],
    ids=lambda host: f"{np.asarray(host).dtype}{np.asarray(host).strides}",
)
def test_any_host_array_makes_the_round_trip(backend, host):
    array = backend.asarray(host)
    assert (backend_of(array).name, backend_of(array).label) == (backend.name, backend.label)
    assert to_host(array).dtype.name == np.asarray(host).dtype.name
    assert_array_equal(to_host(array), host)
    assert backend.asarray(host, "float32").dtype == backend.xp.float32


def test_an_array_that_is_already_here_is_not_copied(backend):
    array = backend.full(3, 0.0)
    backend.contiguous(backend.asarray(array, "float64"))[1] = 5.0
    assert to_host(array).tolist() == [0, 5, 0]


def test_a_tensor_that_tracks_gradients_is_accepted(backend, torch):
    tensor = torch.tensor(TABLE, requires_grad=True)
    assert_array_equal(to_host(backend.asarray(tensor)), TABLE)


def test_a_cupy_array_is_accepted(stand_in, backend):
    array = load_backend("cupy").asarray(TABLE).T
    assert_array_equal(to_host(backend.asarray(array)), TABLE.T)


def test_numerical_failures_give_no_warning_but_a_failed_factorisation_raises(backend):
    with backend.activate():
        assert float((1 / backend.full(1, 0.0))[0]) == np.inf
        with pytest.raises(Exception, match=r"positive.definite|cuSOLVER") as caught:
            backend.xp.linalg.cholesky(-backend.eye(2))
    assert "LinAlgError" in caught.typename


def test_a_job_that_cannot_fit_is_refused(backend):
    backend.require_memory(1e7, "A small table", "Use fewer rows.")
    with pytest.raises(MemoryError, match=r"A table needs 1,000,000\.0 GB.*free\. Use fewer rows"):
        backend.require_memory(1e15, "A table", "Use fewer rows.")


@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_an_impossible_host_allocation_is_a_memory_error(torch, name):
    backend = load_backend(name, "cpu")
    with pytest.raises(MemoryError), backend.activate():
        backend.empty(2**57)


def test_other_errors_of_torch_pass_through(torch):
    backend = load_backend("torch", "cpu")
    with pytest.raises(RuntimeError, match="must match"), backend.activate():
        backend.eye(2) + backend.eye(3)


def test_numba_is_only_for_long_jobs_on_a_cpu(backend):
    plain = type(ops_for(backend))
    assert (
        type(ops_for(backend, "paths", 200, 1e12))
        is type(ops_for(backend, "paths", 10**6, 1e3))
        is plain
    )
    expected = "CompiledOps" if not backend.on_gpu else plain.__name__
    assert type(ops_for(backend, "paths", 10**6, 1e12)).__name__ == expected


def test_gpu_tiles_shrink_with_free_memory(stand_in):
    roomy = load_backend("cupy").budget.tile_entries
    stand_in.free_bytes //= 16
    assert HOST.budget.tile_entries <= load_backend("cupy").budget.tile_entries < roomy


def test_a_limit_on_the_pool_of_cupy_is_respected(stand_in):
    stand_in.pool_limit = 10**9
    assert load_backend("cupy").free_memory() == 10**9


def test_a_full_gpu_is_reported_with_a_way_out(stand_in):
    backend, stand_in.free_bytes = load_backend("cupy"), 1000
    with pytest.raises(MemoryError, match=r"cuda:0 ran out.*backend='numpy'"), backend.activate():
        backend.empty(126)


def test_cupy_arrays_move_between_devices(stand_in):
    first, second = load_backend("cupy", "cuda:0"), load_backend("cupy", "cuda:1")
    moved = second.asarray(first.asarray(TABLE))
    assert backend_of(moved).label == "cuda:1"
    with second.activate():
        assert_array_equal(to_host(second.eye(3) @ moved), TABLE)
    assert backend_of(first.eye(3)).label == "cuda:0"


def test_tf32_in_cupy_rules_out_float32(stand_in, monkeypatch):
    monkeypatch.delenv("CUPY_TF32", raising=False)
    assert load_backend("cupy").narrowest_float == "float32"
    monkeypatch.setenv("CUPY_TF32", "1")
    assert load_backend("cupy").narrowest_float == "float64"


def test_each_way_to_coarsen_the_products_of_torch_rules_out_float32(torch):
    # These settings cannot all be undone, so they get a process of their own.
    script = """
import torch
from ufea_gpu.backends.torch_backend import TorchBackend
def show():
    print(TorchBackend("cpu").narrowest_float, TorchBackend("cuda:0").narrowest_float)
show()
torch.backends.fp32_precision = "tf32"; show()
torch.backends.fp32_precision = "none"
torch.backends.cuda.matmul.allow_tf32 = True; show()
torch.set_float32_matmul_precision("medium"); show()
torch.set_float32_matmul_precision("highest"); show()
"""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    environment.pop("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", None)
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    widths = [line.replace("float", "") for line in output.splitlines()]
    assert widths == ["32 32", "64 64", "32 64", "64 64", "32 32"]


def test_autocast_does_not_reach_an_active_backend(torch):
    backend, square = load_backend("torch", "cpu"), torch.eye(2)
    with torch.autocast("cpu"):
        with backend.activate():
            assert (square @ square).dtype == torch.float32
        assert (square @ square).dtype == torch.bfloat16


def test_sorting_by_several_keys(backend, rng):
    keys = rng.integers(3, size=(3, 4, 50))
    with backend.activate():
        assert_array_equal(to_host(backend.lexsort(*map(backend.asarray, keys))), np.lexsort(keys))


@pytest.mark.parametrize(
    ("n_rows", "row_entries", "stops"),
    [(0, 5, []), (7, 0, [7]), (7, 3 * 10**6, [3, 6, 7]), (3, 10**9, [1, 2, 3])],
)
def test_map_rows_gives_each_tile_in_order(backend, n_rows, row_entries, stops):
    backend = backend.planned(Plan(cpu_tile_entries=10**7, gpu_tile_entries=10**7))
    tiles = backend.map_rows(lambda span: span, n_rows, row_entries)
    assert tiles == [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]


@pytest.mark.parametrize("shape", [(5, 3), (4096, 2), (5003, 3), (4100, 64), (4100, 65), (5000, 1)])
@pytest.mark.parametrize("order", "CF")
def test_columns_are_summed_and_shifted_whatever_the_shape(backend, request, shape, order):
    if "stand_in" in request.fixturenames:  # no fit sums a contiguous float32 column
        request.getfixturevalue("stand_in").allows_slow_programs = True
    whole = np.random.default_rng(0).integers(-99, 99, shape)
    matrix = backend.asarray(whole.astype("float32", order))
    row = backend.asarray(whole[1] + 0.5)
    assert_array_equal(to_host(backend.column_sums(matrix)), whole.sum(axis=0))
    shifted = backend.subtract_row(matrix, row)
    assert_array_equal(to_host(shifted), whole - whole[1] - 0.5, strict=True)
    assert_array_equal(
        to_host(backend.dots(shifted, shifted + row, 0)),
        ((whole - whole[1] - 0.5) * whole).sum(axis=0),
    )
    assert backend.subtract_row(shifted, -row, in_place=True) is shifted
    assert_array_equal(to_host(shifted), whole)
    assert_array_equal(to_host(matrix), whole)
