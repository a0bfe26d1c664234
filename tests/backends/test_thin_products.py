"""Products in pieces, against the same products whole."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from ufea_gpu.backends import threads
from ufea_gpu.backends.thin_products import PIECE, grams, matmul, orthonormal

SHAPES = [
    (0, 5, 7),
    (3, 4, 5),
    (1, 100, 9001),
    (9001, 100, 1),
    (1, 500_001, 1),
    (7, 20_011, 90),
    (90, 129, 91),
    (301, 128, 1003),
    (1500, 1, 1501),
    (200, 300, 200),
    (2003, 784, 50),
    (4001, 129, 3),
]
LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "strided": lambda matrix: np.repeat(matrix, 2, axis=1)[:, ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("height", "depth", "width"), SHAPES)
def test_a_product_of_integers_is_exact(rng, height, depth, width, dtype, layout):
    left, right = (rng.integers(-3, 4, shape) for shape in [(height, depth), (depth, width)])
    found = matmul(*(LAYOUTS[layout](side.astype(dtype)) for side in (left, right)))
    assert_array_equal(found, (left @ right).astype(dtype), strict=True)


@pytest.mark.parametrize("seed", range(10))
def test_any_shape(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        shares = rng.dirichlet([0.7] * 3)
        height, depth, width = np.maximum(1, (rng.uniform(1, 5) * PIECE) ** shares).astype(int)
        left, right = (rng.integers(-3, 4, shape) for shape in [(height, depth), (depth, width)])
        assert_array_equal(matmul(left.astype(float), right.astype(float)), left @ right)


@pytest.mark.parametrize("seed", range(20))
def test_no_piece_of_a_thin_product_is_large_enough_to_wake_blas(monkeypatch, seed):
    rng, sizes, whole = np.random.default_rng(seed), [], np.matmul
    height, depth, width = rng.integers([100, 50, 100], [900, 129, 900])

    def recorded(left, right, out):
        sizes.append(left.shape[-2] * left.shape[-1] * right.shape[-1])
        whole(left, right, out=out)

    left, right = rng.normal(size=(height, depth)), rng.normal(size=(depth, width))
    monkeypatch.setattr(np, "matmul", recorded)
    assert_allclose(matmul(left, right), left @ right, atol=1e-12)
    assert PIECE / 2 < max(sizes) <= PIECE


@pytest.mark.parametrize(("height", "depth", "width"), [(24, 60_000, 48), (700, 60, 900)])
def test_the_number_of_threads_changes_no_bit(rng, monkeypatch, height, depth, width):
    left, right, found = rng.normal(size=(height, depth)), rng.normal(size=(depth, width)), []
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        found.append(matmul(left, right))
    assert_array_equal(*found)


@pytest.mark.parametrize("shape", [(3, 1, 1), (4, 50, 333), (2, 91, 40)])
def test_grams(rng, shape):
    stack = rng.normal(size=shape)
    assert_allclose(grams(stack), np.einsum("nik,njk->nij", stack, stack), atol=1e-12, strict=True)


@pytest.mark.parametrize("flaw", [None, "copy", "zeros", "huge", "tiny"])
@pytest.mark.parametrize("smallest", [1, 1e-4, 1e-9, 1e-15, 1e-30])
@pytest.mark.parametrize("width", [3, 40])
def test_an_orthonormal_basis_spans_the_block(rng, width, smallest, flaw):
    mixing = np.geomspace(1, smallest, width)[:, None] * rng.normal(size=(width, width))
    block = rng.normal(size=(3000, width)) @ mixing
    block[:, -1] = {"copy": block[:, 0], "zeros": 0}.get(flaw, block[:, -1])
    with np.errstate(all="ignore"):
        basis = orthonormal(block * {"huge": 1e200, "tiny": 1e-200}.get(flaw, 1))
    assert_allclose(basis.T @ basis, np.eye(width), atol=1e-14)
    assert_allclose(basis @ (basis.T @ block), block, atol=1e-13 * np.abs(block).max())
