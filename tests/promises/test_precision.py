"""float32 rows give float32 n x n matrices, unless that is not accurate enough."""

import sys

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.primitives.samples import peak_bytes
from ufea_gpu import Plan, Problem, Route, choose_route
from ufea_gpu.primitives.operators import PackedSymmetric

from .catalogue import angle, assert_close, bend, embed, gauss, make, noisy_roll, rng, sheet

PACKED = ["manhattan-mds", "kernel-pca", "isomap"]
SIZE = 600

IN_FLOAT32 = Plan(route=Route(dtype="float32"))


@pytest.fixture
def stored(monkeypatch):
    """The types in which a fit stores its packed matrix, in turn."""
    types, store = [], PackedSymmetric.store
    monkeypatch.setattr(PackedSymmetric, "store", lambda *a: types.append(a[1]) or store(*a))
    return types


def test_the_sizes_here_are_stored_narrow():
    assert choose_route(Problem("kernel", SIZE, 5, dtype="float32")).dtype == "float32"


@pytest.mark.parametrize("variant", PACKED)
def test_storage_follows_the_input(variant, backend, stored):
    X = noisy_roll(SIZE).astype("float32")
    narrow, wide = embed(variant, X, backend), embed(variant, X.astype("float64"), backend)
    assert stored == ["float32", "float64"]
    assert narrow.dtype == np.float32
    assert angle(narrow.astype("float64"), wide) < 1e-4
    assert_close(narrow, wide, 1e-4)


@pytest.mark.parametrize(("variant", "entries"), [("kernel-pca", 1), ("isomap", 1), ("mds", 1.4)])
def test_memory_is_counted_in_float32_entries(variant, entries):
    X, model = noisy_roll(3000).astype("float32"), make(variant)
    assert peak_bytes(lambda: model.fit(X)) < entries * 4 * len(X) ** 2


def test_an_axis_below_the_rounding_of_float32_is_solved_in_float64(backend, stored):
    points = rng().normal(size=(SIZE, 3)) * [1, 0.5, 1e-3]
    X = points.astype("float32")
    Y = embed("kernel-pca", X, backend, 3, kernel="poly", degree=1)
    assert stored == ["float32", "float64"]
    centered = X - X.mean(axis=0, dtype="float64")
    assert angle(Y.astype("float64"), centered) < 1e-4


def test_float64_goes_on_from_a_float32_solution_that_falls_short(backend, monkeypatch):
    types = []
    multiply = PackedSymmetric.__matmul__

    def noted(operator, block):
        types.append(operator.dtype)
        return multiply(operator, block)

    monkeypatch.setattr(PackedSymmetric, "__matmul__", noted)
    monkeypatch.setattr(sys.modules["ufea_gpu.primitives.eigen.solve"], "FLOAT32_ANGLE", 0.0)
    X = gauss(SIZE, 30).astype("float32")
    afresh = embed("kernel-pca", X.astype("float64"), backend, 6)
    n_afresh = len(types)
    types.clear()
    assert angle(embed("kernel-pca", X, backend, 6).astype("float64"), afresh) < 1e-6
    assert 0 < types.count("float64") <= n_afresh / 2


def test_repeated_eigenvalues_are_settled_as_in_float64(backend):
    turns = np.linspace(0, 2 * np.pi, SIZE, endpoint=False)
    X = np.c_[np.cos(turns), np.sin(turns)].astype("float32")
    Y = embed("kernel-pca", X, backend)
    assert_close(Y, embed("kernel-pca", X.astype("float64"), backend), 1e-4)


@pytest.mark.parametrize("variant", [*PACKED, "mds"])
@pytest.mark.parametrize("offset", [0, 1000])
def test_an_offset_costs_no_digits(variant, offset):
    X = (gauss(SIZE) + offset).astype("float32")
    assert_close(embed(variant, X), embed(variant, X.astype("float64") - offset), 1e-3)


@pytest.mark.parametrize("variant", ["manhattan-mds", "isomap", "mds"])
@pytest.mark.parametrize("scale", [1e-30, 1e-5, 1e8, 1e30])
def test_any_scale(variant, scale):
    X = bend(sheet(SIZE))
    assert_close(embed(variant, (X * scale).astype("float32")) / scale, embed(variant, X), 1e-3)


@pytest.mark.parametrize("variant", ["kernel-pca", "manhattan-mds"])
def test_far_clusters(variant):
    X = (gauss(SIZE) + 2000 * (np.arange(SIZE) % 2)[:, None]).astype("float32")
    narrow, wide = embed(variant, X, k=3), embed(variant, X.astype("float64"), k=3)
    for axis in range(3):
        assert_close(narrow[:, axis], wide[:, axis], 1e-3)


@pytest.mark.parametrize("variant", ["mds", "sammon"])
def test_stress_on_float32_targets_is_the_true_stress(variant, backend):
    X = gauss(60).astype("float32")
    model = make(variant, backend, normalized_stress=False, plan=IN_FLOAT32).fit(X)
    targets, lengths = (cdist(A, A)[np.triu_indices(60, 1)] for A in (X, model.embedding_))
    weights = 1 / targets if variant == "sammon" else 1
    assert model.stress_ == pytest.approx(np.sum(weights * (lengths - targets) ** 2), rel=1e-5)


@pytest.mark.parametrize("shift", [0, 1e3, 1e6])
@pytest.mark.parametrize(
    ("variant", "options"), [("isomap", {}), ("kernel-pca", {"gamma": 1e-6}), ("manhattan-mds", {})]
)
def test_float32_places_far_rows_as_float64_does(variant, options, shift):
    X = gauss(640).astype("float32")
    model, new = make(variant, **options).fit(X[:600]), X[600:].copy()
    new[::2] += shift
    for found, expected in zip(
        model.transform(new), model.transform(new.astype(float)), strict=True
    ):
        assert np.abs(found - expected).max() <= 2e-5 * max(
            np.abs(expected).max(), model.transform(X).std()
        )


@pytest.mark.parametrize("variant", ["pca", "classical-mds", "ica"])
def test_float32_keeps_the_small_axes_of_far_clusters(variant):
    X = gauss(400, 3) @ np.random.default_rng(1).normal(size=(3, 60))
    X = (X + 2000 * (np.arange(400) % 2)[:, None]).astype("float32")
    model = make(variant, k=3).fit(X)
    expected = model.transform(X.astype(float))
    assert np.all(np.abs(model.transform(X) - expected) <= 1e-5 * expected.std(axis=0))


@pytest.mark.parametrize("variant", ["pca", "classical-mds", "ica"])
@pytest.mark.parametrize(("dtype", "error"), [("float32", 5e-5), ("float64", 1e-12)])
@pytest.mark.parametrize("offset", [3, 20, 45, 90, 450, 900, 1e4])
def test_linear_maps_keep_their_digits_at_every_offset(variant, dtype, error, offset):
    X = (np.random.default_rng(0).laplace(size=(5000, 12)) + offset).astype(dtype)
    model = make(variant).fit(X)
    near, steps = X.astype(float) - offset, np.eye(13, 12, -1)
    # The map's slope, from points so far apart that no offset rounds it.
    far = model.transform(offset + 2.0**30 * steps)
    expected = (near - near.mean(axis=0)) @ (far[1:] - far[0]) / 2.0**30
    found = model.transform(X).astype(float)
    assert np.abs(found - found.mean(axis=0) - expected).max() <= error * expected.std()
    assert np.abs(found.mean(axis=0)).max() <= (error + 1e-15 * offset) * expected.std()


def test_a_float32_gram_matrix_of_like_values_with_a_mean():
    is_set = np.random.default_rng(0).random((60_000, 20)) < np.linspace(0.86, 0.93, 20)
    X = (0.1 * is_set).astype("float32")
    found, expected = (
        make("pca", plan=IN_FLOAT32).fit(X),
        make("pca").fit(X.astype(float)),
    )
    assert angle(found.transform(X), expected.transform(X)) < 1e-4
    np.testing.assert_allclose(found.mean_, expected.mean_, rtol=3e-7)
