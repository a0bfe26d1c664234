import sys

import pytest

from ufea_gpu.backends import load_backend
from ufea_gpu.backends.cuda import INSTANCES, kernel_source
from ufea_gpu.backends.self_check import check_ops

KERNELS = {instance.partition("<")[0] for instance in INSTANCES}
MISTAKES = {
    "csr_matmul": ("stored = indptr[row];", "stored = indptr[row] + 1;"),
    "difference_sums": ("column += 32", "column += 64"),
    "isotonic": ("means[top - 1] >= mean", "means[top - 1] >= 1.1 * mean"),
    "orthonormalizer": (" / sqrt(square)", " / square"),
    "polar": ("LAST_ERROR = 1e-9", "LAST_ERROR = 1e-1"),
    "refine_distances": ("lane == next", "lane == 0"),
    "keep_smallest": ("first_column + start + next", "first_column + next"),
    "shortest_paths": ("size > 0;", "size > 0 && round < 3;"),
    "stress_step": ("blockIdx.y * AXES", "0"),
}


def problems_with(monkeypatch, source):
    monkeypatch.setattr(sys.modules["ufea_gpu.backends.cupy_backend"], "kernel_source", source)
    problems = check_ops(load_backend("cupy", "cuda"))
    return {name: problem for name, problem in problems.items() if problem}


def test_a_sound_backend_passes(backend):
    assert check_ops(backend) == dict.fromkeys(KERNELS)


@pytest.mark.parametrize("kernel", sorted(KERNELS))
def test_a_wrong_kernel_is_named(stand_in, monkeypatch, kernel):
    def source(instance):
        code = kernel_source(instance)
        return code.replace(*MISTAKES[kernel]) if instance.startswith(kernel) else code

    assert problems_with(monkeypatch, source) == {kernel: "its result differs from the CPU's"}


def test_a_kernel_that_cannot_be_loaded_is_reported_and_the_rest_still_run(stand_in, monkeypatch):
    def source(instance):
        if instance.startswith("keep_smallest"):
            raise FileNotFoundError("keep_smallest.cu")
        return kernel_source(instance)

    expected = {"keep_smallest": "FileNotFoundError: keep_smallest.cu"}
    assert problems_with(monkeypatch, source) == expected
