from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import isotonic_regression

from ufea_gpu.backends import ops_for, to_host
from ufea_gpu.backends.cpu.scipy_ops import RUN

SEQUENCES = {
    "noise": lambda rng, n: rng.random(n),
    "noisy-rise": lambda rng, n: np.linspace(0, 9, n) + rng.random(n),
    "rising": lambda rng, n: np.arange(n) + 1.0,
    "falling": lambda rng, n: n - np.arange(n) + 0.0,
    "late-drop": lambda rng, n: np.r_[np.arange(n - 1) + 1.0, 1e-3],
    "ties-and-zeros": lambda rng, n: np.r_[np.zeros(n // 2), rng.integers(1, 4, n - n // 2)],
    "huge": lambda rng, n: 1e30 * rng.random(n).cumsum() * rng.uniform(1, 2, n),
    "tiny": lambda rng, n: 1e-200 * rng.random(n).cumsum() * rng.uniform(1, 2, n),
}


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("name", "length"), [("noise", 1), ("rising", 2), ("falling", 2), *product(SEQUENCES, [301])]
)
def test_matches_scipy(ops, rng, name, length, is_weighted):
    values = SEQUENCES[name](rng, length)
    weights = 10 ** rng.uniform(-2, 2, length) if is_weighted else None
    sent = [
        part if part is None else ops.backend.asarray(part.copy()) for part in (values, weights)
    ]
    fit = to_host(ops.isotonic(*sent))
    assert_array_equal(to_host(sent[0]), values)
    expected = isotonic_regression(values, weights=weights).x
    assert_allclose(fit, expected, rtol=0, atol=1e-10 * values.max(), strict=True)


@pytest.mark.parametrize("ops", ["scipy-numpy", "portable-torch", "cuda-cupy"], indirect=True)
@pytest.mark.parametrize("name", SEQUENCES)
def test_a_sequence_of_several_runs(ops, rng, name):
    values = SEQUENCES[name](rng, 2 * RUN + 5)
    fit = to_host(ops.isotonic(ops.backend.asarray(values), None))
    assert_allclose(fit, isotonic_regression(values).x, rtol=0, atol=1e-10 * values.max())


@pytest.mark.parametrize(("run", "is_launched"), [(100, True), (2000, False)])
def test_long_sorted_runs_are_not_left_to_one_thread(gpu, launched, rng, run, is_launched):
    values = np.sort(rng.random((3, run))).ravel()
    with gpu.activate():
        fit = to_host(ops_for(gpu).isotonic(gpu.asarray(values), None, run))
    assert_allclose(fit, isotonic_regression(values).x, rtol=0, atol=1e-10)
    assert ("pool_tiles" in launched) == is_launched


@pytest.mark.parametrize("name", ["noisy-rise", "rising", "late-drop", "falling"])
def test_blocks_pool_across_the_tiles_of_a_gpu(gpu, rng, name):
    values = SEQUENCES[name](rng, 9001)
    weights = 10 ** rng.uniform(-2, 2, len(values))
    with gpu.activate():
        fit = to_host(ops_for(gpu).isotonic(gpu.asarray(values), gpu.asarray(weights)))
    assert_allclose(fit, isotonic_regression(values, weights=weights).x, rtol=1e-10)
