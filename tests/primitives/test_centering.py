import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.preprocessing import KernelCenterer

from ufea_gpu import Plan
from ufea_gpu.backends import to_host
from ufea_gpu.primitives import double_center

from .samples import peak_bytes


@pytest.fixture
def gram(rng):
    X = 1 + rng.normal(size=(53, 4))
    return X @ X.T


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_matches_scikit_learn(on, plan_tiling, rng, gram, layout):
    new, centerer = rng.normal(size=(25, 53)), KernelCenterer().fit(gram)
    assert_allclose(double_center(layout(gram), **on), centerer.transform(gram), atol=1e-13)
    assert_allclose(double_center(gram, layout(new), **on), centerer.transform(new), atol=1e-13)


@pytest.mark.parametrize("scale", [1, 1e30, 1e-200])
@pytest.mark.parametrize("size", [1, 2, 40])
def test_any_square_matrix_loses_its_row_and_column_means(on, rng, size, scale):
    matrix, centering = rng.normal(size=(size, size)), np.eye(size) - 1 / size
    found = double_center(matrix * scale, **on)
    assert_allclose(found / scale, centering @ matrix @ centering, atol=1e-14)


def test_float32_with_an_offset_is_summed_in_float64(on, plan_tiling, gram):
    shifted = (gram + 1e6).astype("float32")
    expected = KernelCenterer().fit_transform(shifted.astype(float)).astype("float32")
    assert_allclose(double_center(shifted, **on), expected, rtol=2e-7, atol=1e-8, strict=True)


def test_in_place_on_the_backend(backend, plan_tiling, gram):
    matrix, new = backend.asarray(gram.copy()), backend.asarray(gram[:30].copy())
    expected = KernelCenterer().fit_transform(gram)
    assert double_center(matrix, new, out=new) is new
    assert_array_equal(to_host(matrix), gram)
    assert double_center(matrix, out=matrix) is matrix
    assert_allclose(to_host(matrix), expected, atol=1e-13)
    assert_allclose(to_host(new), expected[:30], atol=1e-13)


def test_in_place_on_the_host_whatever_computes(on, plan_small_tiles, gram):
    expected = KernelCenterer().fit_transform(gram)
    double_center(gram, out=gram, **on)
    assert_allclose(gram, expected, atol=1e-13)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_in_place_needs_no_second_matrix(rng, dtype):
    plan = Plan(cpu_tile_entries=2**14)
    matrix = rng.random((1000, 1000), dtype)
    assert peak_bytes(lambda: double_center(matrix, out=matrix, plan=plan)) < matrix.nbytes / 5
    assert (
        matrix.nbytes < peak_bytes(lambda: double_center(matrix, plan=plan)) < 1.2 * matrix.nbytes
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"matrix": np.ones((3, 2))}, r"must be square, but its shape is \(3, 2\)"),
        ({"new_rows": np.ones((4, 2))}, "new_rows has 2 columns, but matrix has 3 rows"),
        ({"new_rows": np.full((1, 3), np.nan)}, "new_rows contains NaN at row 0, column 0"),
        *[
            ({"out": out}, r"out must be a float64 array of shape \(3, 3\)")
            for out in (np.eye(2), np.eye(3, dtype="f4"), [[0.0] * 3] * 3, sparse.eye_array(3))
        ],
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        double_center(**{"matrix": np.eye(3), **arguments})


def test_a_result_that_cannot_fit_is_refused(plan_little_memory, plan, gram):
    with pytest.raises(MemoryError, match="A centred matrix of 53 x 53"):
        double_center(gram, plan=plan)
