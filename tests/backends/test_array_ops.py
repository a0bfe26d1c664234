"""Summaries of columns and functions of entries, in every version of the ops."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kstest

from ufea_gpu.backends import HOST, ops_for, to_host

SHAPES = [(1, 1), (700, 3), (9, 300)]


def test_noise_is_the_same_everywhere(ops):
    assert_array_equal(to_host(ops.noise(50, 3, 7)), ops_for(HOST).noise(50, 3, 7), strict=True)


def test_noise_looks_random():
    block = ops_for(HOST).noise(5000, 16)
    assert kstest(block.ravel(), "uniform", (-1, 2)).pvalue > 1e-3
    assert np.abs(np.corrcoef(np.c_[block[1:], block[:-1]].T) - np.eye(32)).max() < 0.06


@pytest.mark.parametrize("shape", SHAPES)
def test_the_ranges_and_lengths_of_columns(ops, rng, shape):
    matrix = rng.normal(size=shape)
    sent = ops.backend.asarray(matrix)
    assert_array_equal(ops.column_ranges(sent), [matrix.min(axis=0), matrix.max(axis=0)])
    assert_allclose(ops.column_norms(sent), np.linalg.norm(matrix, axis=0), rtol=1e-14)


def test_a_nan_shows_in_its_columns_range(ops):
    ranges = ops.column_ranges(ops.backend.asarray(np.array([[1.0, 2.0], [np.nan, 3.0]])))
    assert_array_equal(ranges, [[np.nan, 2], [np.nan, 3]])


@pytest.mark.parametrize("odd", [None, np.nan, -np.inf])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_one_pass_finds_the_moments_and_what_is_not_finite(gpu, rng, always_fused, dtype, odd):
    table = rng.normal(size=(90_001, 3)).astype(dtype)
    table[5, 1] = odd or -9.0
    sums, squares, magnitude = ops_for(gpu).column_moments(gpu.asarray(table))
    assert not np.isfinite(magnitude) if odd else magnitude == 9
    wide = table[:, ::2].astype(float)
    assert_allclose(sums[::2], wide.sum(axis=0), rtol=1e-11)
    assert_allclose(squares[::2], (wide**2).sum(axis=0), rtol=1e-11)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", SHAPES)
def test_squares_are_scaled_in_place(ops, rng, shape, dtype):
    values = rng.normal(size=shape).astype(dtype)
    tile = ops.backend.asarray(values.copy())
    ops.scaled_square(tile, -0.5)
    assert_array_equal(to_host(tile), -0.5 * values**2, strict=True)


def test_a_long_float32_product_is_as_accurate_as_a_short_one(gpu, rng, plan_small_tiles):
    """Like terms are the worst case: added in turn, these would be 1e-4 from their sum."""
    rows = (1 + 1e-3 * rng.random((50_001, 3))).astype("float32")
    sent = gpu.asarray(rows)
    wide = rows.astype(float)
    assert_allclose(to_host(gpu.long_product(sent.T, sent)), wide.T @ wide, rtol=2e-6)
