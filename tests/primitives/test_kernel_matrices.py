import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import pairwise_kernels

from ufea_gpu.primitives import kernel_matrix

from .samples import mostly_zeros

KERNELS = [
    ("linear", {}),
    ("cosine", {}),
    ("rbf", {}),
    ("rbf", {"gamma": 0.7}),
    ("sigmoid", {"gamma": 0.2, "coef0": -0.5}),
    ("poly", {}),
    ("poly", {"degree": 5, "gamma": 0.1, "coef0": 0}),
    ("polynomial", {"degree": 2.5, "coef0": 9}),
]


@pytest.mark.parametrize(("kernel", "parameters"), KERNELS)
def test_matches_scikit_learn(on, plan_tiling, rng, kernel, parameters):
    X, Y = mostly_zeros(rng, 37, 9), mostly_zeros(rng, 21, 9)
    X[5] = Y[2] = 0
    csr = sparse.csr_array
    for left, right in [(X, None), (csr(X), None), (X, Y), (csr(X), Y), (X, csr(Y))]:
        expected = pairwise_kernels(X, None if right is None else Y, kernel, **parameters)
        found = kernel_matrix(left, right, kernel=kernel, **parameters, **on)
        assert_allclose(found, expected, rtol=1e-12, atol=1e-14, strict=True)


@pytest.mark.parametrize(("kernel", "parameters"), KERNELS)
def test_float32_is_only_rounded_once(on, rng, kernel, parameters):
    X = rng.normal(size=(20, 9)).astype("float32")
    expected = pairwise_kernels(X.astype(float), metric=kernel, **parameters).astype("float32")
    assert_allclose(
        kernel_matrix(X, kernel=kernel, **parameters, **on), expected, 2e-7, strict=True
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_sparse_rows_on_the_numba_route(with_numba, plan_small_tiles, rng, kernel):
    X = mostly_zeros(rng, 43, 9)
    found = kernel_matrix(sparse.csr_array(X), kernel=kernel, **with_numba)
    assert_allclose(found, pairwise_kernels(X, metric=kernel), rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize("n_moved", [40, 17], ids=["offset", "far-clusters"])
def test_rbf_far_from_the_origin(on, rng, n_moved):
    X = rng.normal(size=(40, 4))
    X[:n_moved] += 1.7e9
    found = kernel_matrix(X, kernel="rbf", **on)
    assert_allclose(found, np.exp(-cdist(X, X, "sqeuclidean") / 4), rtol=1e-10)
    assert_array_equal(found.diagonal(), 1)


@pytest.mark.parametrize("scale", [1e30, 1e-30, 1e150, 1e-150])
def test_rbf_with_a_width_to_match_an_extreme_scale(on, rng, scale):
    X = rng.normal(size=(20, 4))
    found = kernel_matrix(X * scale, kernel="rbf", gamma=scale**-2, **on)
    assert_allclose(found, pairwise_kernels(X, metric="rbf", gamma=1), rtol=1e-12)


def test_rbf_with_a_width_that_does_not_match(on, rng):
    X = rng.normal(size=(9, 4))
    assert_array_equal(kernel_matrix(X * 1e200, kernel="rbf", **on), np.eye(9))
    assert_array_equal(kernel_matrix(X * 1e-200, kernel="rbf", **on), np.ones((9, 9)))
    found = kernel_matrix(X, X * 1e-200, kernel="rbf", **on)
    assert_allclose(found, pairwise_kernels(X, 0 * X, "rbf"), rtol=1e-12)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_cosine_ignores_the_scale_of_each_row(on, rng, layout):
    X = rng.normal(size=(5, 4))
    found = kernel_matrix(layout(X * np.logspace(-300, 300, 5)[:, None]), kernel="cosine", **on)
    assert_allclose(found, pairwise_kernels(X, metric="cosine"), rtol=1e-12)


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (np.full((2, 2), 1e200), {}),
        (np.full((2, 2), 1e30, "float32"), {}),
        (np.full((2, 2), 1e10, "float32"), {"kernel": "poly"}),
        (np.array([[3.0], [-3.0]]), {"kernel": "poly", "degree": 1.5}),
    ],
)
def test_a_result_that_is_not_finite_is_an_error(on, X, parameters):
    with pytest.raises(ValueError, match=r"kernel is not finite.*Standardise"):
        kernel_matrix(X, **parameters, **on)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"kernel": "gauss"}, "kernel must be one of 'linear', .* not 'gauss'"),
        ({"gamma": 0}, "gamma must be a finite number above 0, not 0"),
        ({"degree": -1}, "degree must be a finite number above 0"),
        ({"coef0": np.nan}, "coef0 must be a finite number, not nan"),
        ({"Y": np.eye(2)}, "Y has 2 columns, but X has 3"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        kernel_matrix(np.eye(3), **parameters)


def test_a_matrix_that_cannot_fit_is_refused(plan_little_memory, plan):
    with pytest.raises(MemoryError, match=r"A kernel matrix of 100 x 100 needs .* fewer rows"):
        kernel_matrix(np.ones((100, 2)), plan=plan)
