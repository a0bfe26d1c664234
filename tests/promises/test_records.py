"""What a fit is made of, and what it leaves behind."""

import dataclasses
import inspect
import sys

import numpy as np
import pytest

from ufea_gpu import MDS, REDUCERS, FastICA, Isomap, KernelPCA
from ufea_gpu.primitives import knn_graph
from ufea_gpu.primitives.eigen import find_eigenpairs
from ufea_gpu.primitives.neighbors import find_neighbors
from ufea_gpu.primitives.operators import DoubleCentered
from ufea_gpu.primitives.pairwise import KernelMatrix
from ufea_gpu.primitives.paths import find_geodesics

from .catalogue import EVERY, EXACT, assert_close, embed, gauss, make, noisy_roll

# The typed function or type behind each public primitive.
FIVE = {
    "knn_graph": inspect.unwrap(find_neighbors),
    "shortest_paths": find_geodesics,
    "kernel_matrix": KernelMatrix.__init__,
    "double_center": DoubleCentered.__init__,
    "eigenpairs": find_eigenpairs,
}


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ("pca", ["eigenpairs"]),
        ("ica", ["eigenpairs"]),
        ("autoencoder", ["eigenpairs", "knn_graph"]),
        ("mds", ["eigenpairs"]),
        ("manhattan-mds", ["double_center", "eigenpairs"]),
        ("kernel-pca", ["kernel_matrix", "double_center", "eigenpairs"]),
        ("isomap", ["knn_graph", "shortest_paths", "double_center", "eigenpairs"]),
        ("lle", ["knn_graph", "eigenpairs"]),
        ("laplacian", ["knn_graph", "eigenpairs"]),
    ],
)
def test_a_fit_calls_the_shared_primitives(variant, expected):
    names, called = {function.__code__: name for name, function in FIVE.items()}, []
    model, X = make(variant).fit(noisy_roll(40)), noisy_roll(40)
    sys.setprofile(lambda frame, event, _: event == "call" and called.append(frame.f_code))
    try:
        model.fit(X)
    finally:
        sys.setprofile(None)
    in_order = dict.fromkeys(names[code] for code in called if code in names)
    assert list(in_order) == expected


@pytest.mark.parametrize("reducer", REDUCERS.values())
def test_only_the_number_of_components_is_positional(reducer):
    first, *others = inspect.signature(reducer).parameters.values()
    assert (first.name, first.kind) == ("n_components", first.POSITIONAL_OR_KEYWORD)
    assert {parameter.kind for parameter in others} == {first.KEYWORD_ONLY}
    assert not dataclasses.is_dataclass(reducer)  # Dask would take two fits for one


@pytest.mark.parametrize("variant", EVERY)
def test_a_second_fit_leaves_nothing_of_the_first(variant):
    model, X = make(variant).fit(noisy_roll(40)), noisy_roll(30, seed=3)
    model.transform(X)
    attributes = [name for name in dir(model) if name.endswith("_") and name[0] != "_"]
    fresh = make(variant).fit(X)
    assert_close(model.fit(X).transform(X * 1.01), fresh.transform(X * 1.01), 1e-12)
    for name in attributes:
        np.testing.assert_equal(*(_plain(getattr(each, name)) for each in (model, fresh)))


def _plain(value):
    return value.toarray() if hasattr(value, "toarray") else value


def test_a_second_fit_drops_attributes_that_no_longer_apply():
    X = gauss(30)
    kernel = KernelPCA(2, kernel="rbf", fit_inverse_transform=True).fit(X)
    assert hasattr(kernel, "dual_coef_")
    assert not hasattr(kernel.set_params(fit_inverse_transform=False).fit(X), "dual_coef_")
    white = (ica := FastICA()).fit_transform(noisy_roll(200))
    assert hasattr(ica, "whitening_")
    assert not hasattr(ica.set_params(whiten=False).fit(white), "whitening_")


def test_a_row_beside_a_training_row_lands_beside_it_in_non_metric_mds():
    X = gauss(150, 12)
    model = MDS(metric_mds=False, eps=1e-10).fit(X)
    moved = np.linalg.norm(model.transform(X + 1e-4) - model.embedding_, axis=1)
    assert np.median(moved) < 0.01 * model.embedding_.std()


@pytest.mark.parametrize("variant", ["isomap", "laplacian"])
def test_a_given_graph_is_used_whole(variant):
    X = noisy_roll(120)
    found = embed(variant, knn_graph(X, 25), metric="precomputed")
    assert_close(found, embed(variant, X, n_neighbors=25), 1e-7)


def test_isomap_measures_what_its_landmarks_cost():
    X = gauss(400, 12)
    assert Isomap().fit(X).landmark_residual_ is None
    few, many = (Isomap(n_landmarks=count).fit(X) for count in (5, 200))
    gram = few.dist_matrix_**2 * -0.5
    gram = gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean()
    for model in (few, many):
        scaled = model.embedding_ * model.eigenvalues_
        true = np.linalg.norm(gram @ model.embedding_ - scaled) / np.linalg.norm(scaled)
        assert model.landmark_residual_ == pytest.approx(true, rel=0.3)


@pytest.mark.parametrize("variant", EXACT)
def test_a_fitted_array_cannot_be_edited_behind_the_models_back(variant):
    model = make(variant)
    model.fit_transform(noisy_roll(40))[0] = 0  # the result is the user's own
    for name in {"components_", "mean_", "embedding_", "X_fit_"} & set(dir(model)):
        with pytest.raises(ValueError, match="read-only"):
            getattr(model, name)[0] *= -1
