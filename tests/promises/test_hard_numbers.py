"""Offsets, scales, rank and spectra that defeat naive arithmetic."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import load_digits

from ufea_gpu import EmptyAxesWarning, SplitGraphWarning
from ufea_gpu.backends import to_host
from ufea_gpu.primitives import knn_graph

from .catalogue import (
    EVERY,
    EXACT,
    IN_INPUT_UNITS,
    OF_DISTANCES,
    assert_close,
    assert_same_distances,
    assert_sound,
    bend,
    embed,
    fewest_neighbors,
    gauss,
    make,
    most_components,
    noisy_roll,
    rng,
    sheet,
)


def _centered_spectrum(gram):
    centering = np.eye(len(gram)) - 1 / len(gram)
    values, vectors = np.linalg.eigh(centering @ gram @ centering)
    return values[::-1], vectors[:, ::-1]


OFFSETS = {"float32": ("float32", 1000.0), "timestamps": ("float64", [1.7e9, 0, 0, 0, 0])}


@pytest.mark.backends_in_turn
@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize(("dtype", "offset"), OFFSETS.values(), ids=OFFSETS)
def test_an_offset_changes_nothing(variant, dtype, offset, backend):
    far = (gauss(250 if backend.name == "cupy" else 600) + offset).astype(dtype)
    near = far.astype(float) - offset  # exactly the same rows, back at the origin
    model, reference = make(variant, backend), make(variant)
    assert_close(model.fit_transform(far[5:]), reference.fit_transform(near[5:]), 1e-3)
    assert_close(model.transform(far[:5]), reference.transform(near[:5]), 1e-3)


@pytest.mark.parametrize("variant", ["pca", "ica", "kernel-pca", "isomap", "lle"])
def test_an_offset_in_sparse_rows_changes_nothing(variant, backend):
    near = np.c_[gauss(120, 1), rng(1).random((120, 30)) * (rng(2).random((120, 30)) < 0.2) * 9]
    far = sparse.csr_array(near + np.eye(31)[0] * 1.7e9)
    options = {"gamma": 1 / 31} if variant == "kernel-pca" else {}
    assert_close(embed(variant, far, backend, **options), embed(variant, near, **options), 1e-3)


def _far_clusters(n_columns):
    X = gauss(160, n_columns)
    X[::2] += 2000
    return X.astype(np.float32)


@pytest.mark.parametrize("n_columns", [5, 40])
def test_far_clusters_keep_their_exact_neighbours(n_columns, backend):
    X = _far_clusters(n_columns)
    graph = knn_graph(X, 15, backend=backend.name, device=backend.label)
    np.testing.assert_array_equal(graph.indices.reshape(-1, 15), cdist(X, X).argsort()[:, 1:16])


def test_far_clusters_keep_their_small_axes(backend):
    X = _far_clusters(40)
    for variant, options, gram in [
        ("classical-mds", {}, -0.5 * cdist(X, X) ** 2),
        ("kernel-pca", {"gamma": 1 / 40}, np.exp(-(cdist(X, X) ** 2) / 40)),
    ]:
        expected = _centered_spectrum(gram)[0][:4]
        np.testing.assert_allclose(
            make(variant, backend, 4, **options).fit(X).eigenvalues_, expected, 1e-6
        )
    with pytest.warns(SplitGraphWarning):
        narrow, wide = (embed("isomap", rows, backend, 3) for rows in (X, X.astype(float)))
    np.testing.assert_allclose(narrow, wide, rtol=1e-6)


SCALES = [(1e30, "float32"), (1e-30, "float32"), (1e150, "float64"), (1e-150, "float64")]


@pytest.mark.backends_in_turn
@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize(("scale", "dtype"), SCALES)
def test_any_scale_gives_the_unit_fit_rescaled(variant, scale, dtype, backend):
    scaled = (bend(sheet(80 if backend.name == "cupy" else 250)) * scale).astype(dtype)
    unit = scaled.astype(float) / scale
    width = {"gamma": 1 / 3 / scale / scale} if variant == "kernel-pca" else {}
    model, reference = make(variant, backend, **width), make(variant)
    back = 1 / scale if variant in IN_INPUT_UNITS else 1.0
    fitted = model.fit_transform(scaled[5:]).astype(float)
    assert_close(fitted * back, reference.fit_transform(unit[5:]), 1e-4)
    assert_close(
        model.transform(scaled[:5]).astype(float) * back, reference.transform(unit[:5]), 1e-4
    )


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_a_table_at_any_scale(variant, scale):
    table = squareform(pdist(noisy_roll(60)))
    back = 1 / scale if variant in IN_INPUT_UNITS else 1.0
    found = embed(variant, table * scale, metric="precomputed")
    assert_close(found * back, embed(variant, table, metric="precomputed"), 1e-6)


@pytest.mark.parametrize("shape", [(400, 8), (9, 300)])
def test_small_components_whiten_to_the_identity(shape, backend):
    left = np.linalg.qr(np.c_[np.ones(shape[0]), rng().normal(size=(shape[0], 8))])[0][:, 1:]
    right = np.linalg.qr(rng(1).normal(size=(shape[1], 8)))[0]
    X = left * np.logspace(0, -10, 8) @ right.T
    Y = embed("pca", X, backend, 8, whiten=True)
    np.testing.assert_allclose(np.cov(Y.T), np.eye(8), atol=1e-5)


def test_a_constant_column_costs_no_rank(backend):
    Y = embed("ica", load_digits().data, backend, 10)
    np.testing.assert_allclose(np.cov(Y.T, ddof=0), np.eye(10), atol=1e-9)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_low_rank_sources_are_found_and_inverted(dtype, backend):
    sources = rng().laplace(size=(3000, 3))
    X = (sources @ rng(1).normal(size=(3, 6)) + 50).astype(dtype)
    model = make("ica", backend, None)
    found = model.fit_transform(X)
    assert found.shape == (3000, 3)
    assert np.abs(np.corrcoef(found.T, sources.T)[:3, 3:]).max(axis=0).min() > 0.995
    assert_close(model.inverse_transform(found), X, 30 * np.finfo(dtype).eps)


@pytest.mark.parametrize("variant", ["classical-mds", "kernel-pca"])
def test_axes_without_a_positive_eigenvalue_are_zero(variant, backend, data_dir):
    if variant == "classical-mds":
        X = np.genfromtxt(data_dir / "mds/eurodist.csv", delimiter=",", skip_header=1)[:, 1:]
        gram, model = -0.5 * X**2, make(variant, backend, 15, metric="precomputed")
    else:
        X = gauss(21, 2)
        gram, model = np.tanh(X @ X.T / 2 + 1), make(variant, backend, 15, kernel="sigmoid")
    values = _centered_spectrum(gram)[0][:15]
    n_positive = np.count_nonzero(values > 1e-12 * values[0])
    with pytest.warns(EmptyAxesWarning, match=f"Only {n_positive} of the 15"):
        Y = model.fit_transform(X)
    np.testing.assert_allclose((Y**2).sum(axis=0)[:n_positive], values[:n_positive], rtol=1e-7)
    assert not Y[:, n_positive:].any()
    assert_close(model.transform(X), Y, 1e-9)


@pytest.mark.parametrize(
    "variant", ["pca", "manhattan-mds", "kernel-pca", "isomap", "laplacian", "lle"]
)
def test_both_copies_of_a_repeated_eigenvalue_are_found(variant, backend):
    turns = np.arange(300) * 2 * np.pi / 300
    circle = np.c_[np.cos(turns), np.sin(turns)]
    Y = embed(variant, circle, backend)
    assert np.linalg.norm(Y[:, 0]) == pytest.approx(np.linalg.norm(Y[:, 1]), rel=1e-6)
    if variant != "manhattan-mds":
        assert_same_distances(Y / np.linalg.norm(Y[0]), circle, 1e-5)
    assert_close(Y, embed(variant, circle), 1e-5)


@pytest.mark.parametrize("n_rows", [100, 400])
def test_a_kernel_that_is_the_identity(n_rows, backend):
    X, model = gauss(n_rows, 20) * 100, make("kernel-pca", backend, gamma=1)
    Y = model.fit_transform(X)
    np.testing.assert_allclose(Y.T @ Y, np.eye(2), atol=1e-9)
    assert_close(Y, embed("kernel-pca", X, gamma=1), 1e-6)


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize("dtype", ["uint8", "int16"])
def test_integer_distances_are_as_float64(variant, dtype, backend):
    table = squareform(pdist(noisy_roll(60)))
    table = np.round(table / table.max() * np.iinfo(dtype).max)
    found = embed(variant, backend.asarray(table.astype(dtype)), metric="precomputed")
    assert_close(to_host(found), embed(variant, table, metric="precomputed"), 1e-6)


@pytest.mark.parametrize("variant", ["mds", "sammon"])
def test_missing_distances_weigh_nothing_and_zero_is_a_distance(variant, backend):
    points = np.r_[sheet(59), sheet(1)]  # the last row is a copy of the first
    pairs = pdist(points)
    pairs[(rng(3).random(len(pairs)) < 0.2) & (pairs > 0)] = np.nan
    Y = embed(variant, squareform(pairs, checks=False), backend, metric="precomputed")
    assert_same_distances(Y, points, 1e-3)


@pytest.mark.parametrize("variant", [*IN_INPUT_UNITS[:2], "mds", "sammon", "isomap"])
def test_tiny_inputs_keep_their_distances(variant, backend):
    X = gauss(3)
    assert_same_distances(embed(variant, X, backend), X, 1e-9)
    assert_same_distances(embed(variant, X[:2], backend, 1), X[:2], 1e-9)


@pytest.mark.backends_in_turn
@pytest.mark.filterwarnings("ignore::ufea_gpu.EmptyAxesWarning")
@pytest.mark.parametrize("variant", EXACT)
@pytest.mark.parametrize(("n_rows", "k"), [(2, 1), (2, 2), (3, 1), (3, 2)])
def test_tiny_inputs_fit_up_to_their_limit(variant, n_rows, k, backend):
    X = gauss(n_rows)
    most = most_components(variant, *X.shape)
    if k <= most:
        Y = embed(variant, X, backend, k)
        assert Y.shape == (n_rows, k)
        assert_sound(Y[:, : n_rows - 1], min(k, n_rows - 1))
        assert_same_distances(Y, embed(variant, X, k=k), 1e-6)
    elif most:
        with pytest.raises(ValueError, match=f"n_components must be an integer from 1 to {most} "):
            embed(variant, X, backend, k)
    else:
        fewest_rows = fewest_neighbors(variant, 1) + 1
        with pytest.raises(ValueError, match=f"needs at least {fewest_rows} distinct rows"):
            embed(variant, X, backend, k)
