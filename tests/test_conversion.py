"""``from_sklearn`` against the estimators that it replaces."""

import pickle

import numpy as np
import pytest
from scipy.stats import loguniform, randint
from sklearn import decomposition, manifold, neighbors
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_swiss_roll
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline, make_union

import ufea_gpu
from tests.promises.catalogue import angle
from ufea_gpu import from_sklearn
from ufea_gpu.conversion import EQUIVALENTS

X, ALONG = make_swiss_roll(300, noise=0.3, random_state=0)


@pytest.mark.filterwarnings("ignore::ufea_gpu.SplitGraphWarning")
@pytest.mark.parametrize(
    "theirs",
    [
        decomposition.PCA(2, svd_solver="arpack", tol=1e-9, copy=True, whiten=True),
        decomposition.IncrementalPCA(2, batch_size=300),
        decomposition.KernelPCA(2, kernel="rbf", gamma=0.02, eigen_solver="arpack", max_iter=900),
        decomposition.FastICA(2, whiten_solver="eigh", fun_args={"alpha": 1.0}, random_state=0),
        manifold.ClassicalMDS(metric="manhattan"),
        manifold.Isomap(path_method="D", n_jobs=1),
        manifold.Isomap(n_neighbors=None, radius=8.0, p=3),
        manifold.LocallyLinearEmbedding(n_neighbors=9, eigen_solver="dense", hessian_tol=0.1),
        manifold.SpectralEmbedding(),
        manifold.SpectralEmbedding(affinity="rbf", gamma=0.01),
        manifold.Isomap(n_neighbors=None, radius=np.inf, metric="sqeuclidean"),
        manifold.SpectralEmbedding(n_neighbors=12, eigen_tol=0.0),
    ],
    ids=lambda theirs: type(theirs).__name__,
)
def test_the_same_axes(theirs):
    ours = from_sklearn(theirs)
    assert type(ours).__module__.startswith("ufea_gpu")
    found, expected = (Y - Y.mean(axis=0) for Y in (ours.fit_transform(X), theirs.fit_transform(X)))
    assert angle(found, expected) < 1e-5


@pytest.mark.filterwarnings("ignore::ufea_gpu.SplitGraphWarning")
@pytest.mark.parametrize("kind", EQUIVALENTS)
def test_every_default_is_honoured(kind):
    assert from_sklearn(kind()).fit_transform(X[:40] * [0.1, 1, 0.1]).shape[0] == 40


def test_older_spellings_of_mds():
    ours = from_sklearn(manifold.MDS(3, metric=False, dissimilarity="precomputed", n_jobs=2))
    assert (ours.n_components, ours.metric_mds, ours.metric) == (3, False, "precomputed")


@pytest.mark.parametrize(
    ("theirs", "name"),
    [
        (decomposition.PCA("mle"), "n_components='mle'"),
        (decomposition.KernelPCA(kernel="chi2"), "kernel='chi2'"),
        (decomposition.KernelPCA(3, remove_zero_eig=True), "remove_zero_eig"),
        (make_pipeline(decomposition.FastICA(fun_args={"alpha": 2})), "fun_args"),
        (manifold.SpectralEmbedding(affinity="rbf"), "gamma=None"),
        (GridSearchCV(manifold.SpectralEmbedding(affinity="rbf"), {"n_components": [2]}), "gamma="),
        (GridSearchCV(decomposition.PCA(), {"n_components": [2, "mle"]}), "'mle'"),
        (
            GridSearchCV(make_pipeline(decomposition.PCA()), {"pca": [decomposition.PCA("mle")]}),
            "'mle'",
        ),
        (manifold.TSNE(), "TSNE is not"),
    ],
)
def test_what_cannot_be_honoured_is_named(theirs, name):
    with pytest.raises(ValueError, match=name):
        from_sklearn(theirs)


def test_nested_steps_and_their_output_setting():
    union = make_union(decomposition.PCA(1), neighbors.KNeighborsTransformer(p=1))
    theirs = make_pipeline(make_column_transformer((union, [0, 1])), Ridge())
    ours = from_sklearn(theirs)
    assert type(ours[0].transformers[0][1]["pca"]) is ufea_gpu.PCA
    assert type(union["pca"]) is decomposition.PCA
    np.testing.assert_allclose(
        ours.fit(X, ALONG).predict(X), theirs.fit(X, ALONG).predict(X), atol=0.05
    )
    frame = from_sklearn(decomposition.PCA(1).set_output(transform="pandas")).fit_transform(X)
    assert list(frame) == ["pca0"]


def test_a_search_finds_the_same_scores():
    steps = Pipeline([("reduce", "passthrough"), ("predict", Ridge())])
    linear = {
        "reduce": [decomposition.PCA(), decomposition.KernelPCA()],
        "reduce__n_components": [1, 2],
    }
    curved = {
        "reduce": [manifold.Isomap(n_neighbors=9)],
        "reduce__p": [1, 2, 3],
        "reduce__path_method": ["D"],
    }
    theirs = GridSearchCV(steps, [linear, curved], cv=2)
    found, expected = (
        s.fit(X, ALONG).cv_results_["mean_test_score"] for s in (from_sklearn(theirs), theirs)
    )
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_distributions_are_kept_and_switches_dropped():
    tried = {
        "gamma": loguniform(0.01, 1),
        "tol": loguniform(1e-9, 1),
        "eigen_solver": ["dense", "arpack"],
    }
    assert list(
        from_sklearn(RandomizedSearchCV(decomposition.KernelPCA(), tried)).param_distributions
    ) == ["gamma"]
    search = from_sklearn(GridSearchCV(manifold.SpectralEmbedding(), {"n_neighbors": [5, None]}))
    assert search.param_grid == [{"n_neighbors": [4]}, {"n_neighbors": [0.1]}]


def test_values_that_depend_on_each_other_within_a_swapped_pipeline():
    inner = Pipeline([("r", manifold.Isomap(n_neighbors=12, metric="cosine"))])
    grid = {"f": [inner], "f__r__metric": ["minkowski", "chebyshev"], "f__r__p": [1, 2]}
    theirs = GridSearchCV(Pipeline([("f", "passthrough"), ("predict", Ridge())]), grid, cv=2)
    found, expected = (
        s.fit(X, ALONG).cv_results_["mean_test_score"] for s in (from_sklearn(theirs), theirs)
    )
    np.testing.assert_allclose(found, expected[:3], atol=1e-3)


def test_a_frozen_step_stays_fitted():
    theirs = make_pipeline(FrozenEstimator(decomposition.PCA(2).fit(X)), decomposition.PCA(1))
    np.testing.assert_allclose(
        from_sklearn(theirs).fit_transform(X), theirs.fit_transform(X), atol=1e-9
    )


def test_the_diagonal_of_given_affinities_is_ignored():
    theirs, W = manifold.SpectralEmbedding(affinity="precomputed"), rbf_kernel(X, gamma=0.1)
    found, expected = (m.fit_transform(W) for m in (from_sklearn(theirs), theirs))
    assert angle(found, expected - expected.mean(axis=0)) < 1e-5


def test_the_placeholders_for_defaults_of_mds_in_scikit_learn_1_8():
    ours = from_sklearn(manifold.MDS(n_init="warn", init="warn"))
    assert (ours.n_init, ours.init) == (4, "classical_mds")


def faithfulness(model, rows, y=None):
    """Score the span of a reducer's axes, by how well they predict the columns."""
    axes = model.fit_transform(rows)
    return LinearRegression().fit(axes, rows).score(axes, rows)


SPECTRAL = manifold.SpectralEmbedding(affinity="rbf")
ON_ALL_ROWS = {"scoring": faithfulness, "cv": [(np.arange(300), np.arange(300))]}
DRAWN = {"n_iter": 3, "random_state": 0, **ON_ALL_ROWS}


@pytest.mark.parametrize(
    "theirs",
    [
        GridSearchCV(SPECTRAL, {"gamma": [0.005, 0.02], "n_components": [1, 3]}, **ON_ALL_ROWS),
        GridSearchCV(
            make_pipeline(SPECTRAL),
            [
                {"spectralembedding__gamma": np.array([0.005, 0.02])},
                {"spectralembedding__affinity": ["nearest_neighbors"]},
                {"spectralembedding": [decomposition.PCA(1), decomposition.PCA(2)]},
            ],
            **ON_ALL_ROWS,
        ),
        GridSearchCV(decomposition.PCA("mle"), {"n_components": [1, 2]}, **ON_ALL_ROWS),
        GridSearchCV(decomposition.IncrementalPCA(), {"batch_size": [3, 500]}, **ON_ALL_ROWS),
        RandomizedSearchCV(SPECTRAL, {"gamma": loguniform(0.002, 0.02)}, **DRAWN),
        RandomizedSearchCV(manifold.SpectralEmbedding(), {"n_neighbors": randint(9, 40)}, **DRAWN),
        RandomizedSearchCV(manifold.Isomap(n_neighbors=12), {"p": randint(1, 4)}, **DRAWN),
    ],
)
def test_a_search_needs_only_its_candidates_to_have_equivalents(theirs):
    ours = pickle.loads(pickle.dumps(from_sklearn(theirs)))
    found = ours.fit(X).cv_results_["mean_test_score"]
    np.testing.assert_allclose(found, theirs.fit(X).cv_results_["mean_test_score"], atol=1e-6)


@pytest.mark.parametrize("n_neighbors", [10, 14])
def test_connectivity_before_precomputed_nearest_neighbors(n_neighbors):
    theirs = make_pipeline(
        neighbors.KNeighborsTransformer(mode="connectivity", n_neighbors=14),
        manifold.SpectralEmbedding(
            affinity="precomputed_nearest_neighbors", n_neighbors=n_neighbors
        ),
    )
    found = from_sklearn(theirs).fit_transform(X)
    expected = theirs.fit_transform(X)
    assert angle(found, expected - expected.mean(axis=0)) < 1e-5
    assert theirs[0].mode == "connectivity"

    search = GridSearchCV(theirs, {"kneighborstransformer__mode": ["connectivity"]}, **ON_ALL_ROWS)
    assert from_sklearn(search).fit(X).best_score_ == pytest.approx(faithfulness(theirs, X))


@pytest.mark.parametrize(
    ("n_components", "batch_size"), [(None, 10), (None, 40), (None, None), (3, 10)]
)
@pytest.mark.parametrize("n_rows", [8, 100])
def test_incremental_pca_keeps_as_many_components(n_rows, n_components, batch_size):
    rows = np.random.default_rng(0).normal(size=(n_rows, 25))
    theirs = decomposition.IncrementalPCA(n_components, batch_size=batch_size)
    ours = from_sklearn(theirs).fit(rows)
    assert ours.n_components_ == theirs.fit(rows).n_components_
    exact = decomposition.PCA(ours.n_components_).fit(rows)
    np.testing.assert_allclose(ours.explained_variance_, exact.explained_variance_, atol=1e-12)


def test_incremental_pca_fed_batch_by_batch():
    rows = np.random.default_rng(0).normal(size=(30, 25))
    theirs = decomposition.IncrementalPCA(batch_size=10)
    ours = from_sklearn(theirs)
    for batch in np.split(rows, 3):
        assert ours.partial_fit(batch).n_components_ == theirs.partial_fit(batch).n_components_
