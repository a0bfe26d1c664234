"""Kernel PCA against scikit-learn and a dense decomposition."""

import numpy as np
import pytest
from sklearn import decomposition
from sklearn.exceptions import NotFittedError
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise_kernels
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from tests.promises.catalogue import make, noisy_roll
from tests.reducers.support import assert_close, both_solvers, cloud, largest_angle, on
from ufea_gpu import KernelPCA

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "poly"},
    {"kernel": "poly", "degree": 2, "gamma": 0.3, "coef0": 2},
    {"kernel": "rbf"},
    {"kernel": "rbf", "gamma": 0.02},
    {"kernel": "sigmoid", "gamma": 0.01, "coef0": 0.2},
    {"kernel": "cosine"},
]


@both_solvers
@pytest.mark.parametrize("kernel", KERNELS, ids=lambda kernel: "-".join(map(str, kernel.values())))
def test_matches_scikit_learn(backend, kernel, n_rows):
    X, new = cloud(n_rows), cloud(9, seed=1)
    ours = KernelPCA(3, **kernel, **on(backend))
    theirs = decomposition.KernelPCA(3, eigen_solver="dense", **kernel)
    found, expected = ours.fit_transform(X), theirs.fit_transform(X)
    assert largest_angle(found, expected) < 1e-4
    assert_close(found, expected, 1e-6)
    assert_close(ours.eigenvalues_, theirs.eigenvalues_, 1e-9)
    assert_close(ours.eigenvectors_, theirs.eigenvectors_, 1e-6)
    assert_close(ours.transform(new), theirs.transform(new), 1e-6)
    assert ours.gamma_ == theirs.gamma_
    np.testing.assert_array_equal(ours.X_fit_, X)


@both_solvers
def test_a_precomputed_kernel_gives_the_same_as_its_name(backend, n_rows):
    X, new = cloud(n_rows), cloud(9, seed=1)
    expected = decomposition.KernelPCA(3, kernel="rbf", gamma=0.05, eigen_solver="dense").fit(X)
    ours = KernelPCA(3, kernel="precomputed", **on(backend))
    assert_close(ours.fit_transform(rbf_kernel(X, gamma=0.05)), expected.transform(X), 1e-6)
    assert_close(ours.transform(rbf_kernel(new, X, gamma=0.05)), expected.transform(new), 1e-6)


@pytest.mark.parametrize(("n_rows", "share"), [(80, 0.5), (80, 0.95), (1050, 0.97)])
def test_a_share_keeps_the_fewest_axes_that_exceed_it(n_rows, share):
    X = cloud(n_rows)
    centered = KernelCenterer().fit_transform(rbf_kernel(X, gamma=0.03))
    values = np.linalg.eigvalsh(centered)[::-1]
    count = np.argmax(np.cumsum(values) > share * values.sum()) + 1
    found = KernelPCA(share, kernel="rbf", gamma=0.03).fit(X).eigenvalues_
    assert_close(found, values[:count], 1e-9)


@pytest.mark.parametrize(
    ("kernel", "n_features"), [({"kernel": "linear"}, 3), ({"kernel": "poly", "degree": 2}, 9)]
)
def test_by_default_every_axis_of_the_feature_space_is_kept(backend, kernel, n_features):
    assert KernelPCA(**kernel, **on(backend)).fit(cloud(50, 3)).n_components_ == n_features


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "cosine"])
def test_the_inverse_is_kernel_ridge_regression_of_the_centred_rows(backend, kernel):
    X, new = cloud(70), cloud(9, seed=1)
    options = {"kernel": kernel, "gamma": 0.05, "alpha": 0.1}
    ours = KernelPCA(3, fit_inverse_transform=True, **options, **on(backend))
    ridge = KernelRidge(**options).fit(ours.fit_transform(X), X - X.mean(axis=0))
    codes = ours.transform(new)
    assert_close(ours.inverse_transform(codes), ridge.predict(codes) + X.mean(axis=0), 1e-8)
    assert_close(ours.dual_coef_, ridge.dual_coef_, 1e-8)


def test_a_linear_inverse_without_a_ridge_rebuilds_the_rows(backend):
    X = cloud(40) + 100
    ours = KernelPCA(fit_inverse_transform=True, alpha=0, **on(backend))
    assert_close(ours.inverse_transform(ours.fit_transform(X)), X, 1e-8)


def test_the_inverse_must_be_asked_for_and_needs_rows():
    X = cloud(20)
    with pytest.raises(NotFittedError, match="fit_inverse_transform=True"):
        KernelPCA(2).fit(X).inverse_transform(X[:, :2])
    with pytest.raises(ValueError, match="precomputed"):
        KernelPCA(2, kernel="precomputed", fit_inverse_transform=True).fit(X @ X.T)


@pytest.mark.parametrize("copies", [1, 4])
def test_a_default_gamma_that_gives_the_identity_is_refused_for_one_that_works(backend, copies):
    pixels = np.random.default_rng(0).integers(0, 256, (60, 20)).repeat(copies, axis=0)
    gamma = 1 / (20 * pixels.var())
    with pytest.raises(ValueError, match=f"gamma='scale', which is gamma={gamma:.3g}"):
        KernelPCA(2, kernel="rbf", **on(backend)).fit(pixels)
    model = KernelPCA(2, kernel="rbf", gamma="scale", **on(backend)).fit(pixels)
    expected = decomposition.KernelPCA(2, kernel="rbf", gamma=gamma, eigen_solver="dense").fit(
        pixels
    )
    np.testing.assert_allclose([model.gamma_, *model.eigenvalues_], [gamma, *expected.eigenvalues_])


@pytest.mark.parametrize(
    ("kernel", "n_landmarks"), [("linear", None), ("rbf", None), ("poly", 150)]
)
def test_shares_of_the_variance(kernel, n_landmarks, backend):
    X, H = noisy_roll(200) / 3, np.eye(200) - 1 / 200
    values = np.linalg.eigvalsh(H @ pairwise_kernels(X, metric=kernel) @ H)[::-1]
    model = make("kernel-pca", backend, kernel=kernel, gamma=None, n_landmarks=n_landmarks).fit(X)
    np.testing.assert_allclose(model.explained_variance_ratio_, values[:2] / values.sum(), 1e-4)


@pytest.mark.parametrize("kernel", ["poly", "polynomial"])
def test_an_indefinite_polynomial_has_no_shares_by_either_name(kernel):
    for coef0 in (-0.1, 0.1):
        model = make("kernel-pca", kernel=kernel, coef0=coef0).fit(noisy_roll(60))
        assert hasattr(model, "explained_variance_ratio_") == (coef0 > 0)


def test_an_indefinite_kernel_has_no_shares():
    model = make("kernel-pca", kernel="sigmoid", gamma=0.5).fit(noisy_roll(60))
    assert not hasattr(model, "explained_variance_ratio_")
