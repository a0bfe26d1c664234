import numpy as np
import pytest
from numpy.polynomial.chebyshev import Chebyshev
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from ufea_gpu.backends import Csr, spans


def assert_as_polynomial(loops, rng, size, width, degree, is_squared):
    factor = rng.normal(size=(size, size)) * (rng.random((size, size)) < 0.4) / np.sqrt(size)
    factor[size // 2] = factor[:, size // 2] = 0
    factors = [factor, factor.T] if is_squared else [factor + factor.T]
    values, vectors = np.linalg.eigh(factor.T @ factor if is_squared else factors[0])
    block = rng.normal(size=(size, width))
    expected = vectors * Chebyshev.basis(degree)(0.4 * values - 0.3) @ vectors.T @ block

    sent = loops.backend.asarray(block.copy())
    stored = [Csr(sparse.csr_array(part), loops.backend) for part in factors]
    found = loops.backend.to_host(loops.chebyshev(stored, sent, 0.4, -0.3, degree))
    assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max(), strict=True)
    assert_array_equal(loops.backend.to_host(sent), block)


@pytest.mark.parametrize("is_squared", [False, True])
@pytest.mark.parametrize(
    ("size", "width", "degree"), [(1, 1, 0), (5, 8, 1), (9, 3, 2), (21, 17, 3)]
)
def test_chebyshev(loops, rng, size, width, degree, is_squared):
    assert_as_polynomial(loops, rng, size, width, degree, is_squared)


@pytest.mark.parametrize("n_threads", [1, 64], ids=["threads-share-columns", "threads-share-rows"])
@pytest.mark.parametrize("loops", ["numba-numpy", "numba-torch"], indirect=True)
def test_a_high_degree_on_both_numba_routes(loops, rng, monkeypatch, n_threads):
    monkeypatch.setattr("ufea_gpu.backends.compiled.thread_count", lambda: n_threads)
    assert_as_polynomial(loops, rng, 37, 19, 40, is_squared=True)


def assert_as_full_product(loops, rng, size, height, width):
    matrix, block = rng.normal(size=(size, size)), rng.normal(size=(width, size))
    matrix += matrix.T
    send = loops.backend.asarray
    panels = [send(matrix[span, : span.stop]) for span in spans(size, height)]
    found = loops.backend.to_host(loops.triangular_product(panels, send(block).T))
    assert_allclose(found, matrix @ block.T, atol=1e-14 * size, strict=True)


@pytest.mark.parametrize(
    ("size", "height", "width"),
    [(1, 1, 1), (3, 16, 2), (16, 4, 8), (23, 7, 9), (50, 16, 32), (19, 6, 33)],
)
def test_triangular_product(loops, rng, size, height, width):
    assert_as_full_product(loops, rng, size, height, width)


@pytest.mark.parametrize("loops", ["numba-numpy"], indirect=True)
def test_panels_wider_than_one_run_of_columns(loops, rng):
    from ufea_gpu.backends.compiled.triangular_product import RUN

    assert_as_full_product(loops, rng, RUN + 135, 107, 11)


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (8, 2), (37, 41)])
def test_exponentials_are_right_to_rounding(loops, rng, shape):
    values = rng.normal(size=shape) * 10.0 ** rng.integers(-30, 5, shape)
    values.flat[1:4] = [0.0, np.inf, -1e300][: values.size - 1]
    send, back = loops.backend.asarray, loops.backend.to_host
    assert_allclose(back(loops.tanh(send(values.copy()))), np.tanh(values), rtol=1e-15)
    found = back(loops.expm1(send(np.abs(values)), -0.3))
    assert_allclose(found, np.expm1(-0.3 * np.abs(values)), rtol=1e-15)


@pytest.mark.parametrize(
    ("height", "depth", "width"), [(1, 1, 1), (5, 96, 32), (9, 97, 33), (37, 301, 95)]
)
def test_skipping_product(loops, rng, height, depth, width):
    left = rng.normal(size=(height, depth)) * (rng.random((height, depth)) < 0.3)
    left[0], left[-1] = 0.0, rng.normal(size=depth)
    right, send = rng.normal(size=(width, depth)), loops.backend.asarray
    found = loops.backend.to_host(loops.skipping_product(send(left), send(right)))
    assert_allclose(found, left @ right.T, atol=1e-13, strict=True)


@pytest.mark.parametrize(
    ("n_rows", "count", "width"), [(1, 4, 4), (48, 8, 8), (101, 1, 9), (4901, 13, 13), (50, 97, 97)]
)
def test_tanh_moments(loops, rng, n_rows, count, width):
    rows, directions = rng.laplace(size=(n_rows, width)), rng.normal(size=(count, width))
    slopes, send = np.tanh(directions @ rows.T), loops.backend.asarray
    moments, squares = map(loops.backend.to_host, loops.tanh_moments(send(directions), send(rows)))
    assert_allclose(moments, slopes @ rows, atol=1e-13 * n_rows, strict=True)
    assert_allclose(squares, np.sum(slopes**2, axis=1), rtol=1e-12, strict=True)
