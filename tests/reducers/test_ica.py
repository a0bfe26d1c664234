"""FastICA against known sources, and against scikit-learn from the same start."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import signal
from sklearn import decomposition
from sklearn.exceptions import ConvergenceWarning

from tests.reducers.support import assert_close, assert_same_axes, on
from ufea_gpu import FastICA

ALGORITHMS = ["parallel", "deflation"]
CONTRASTS = ["logcosh", "exp", "cube"]


def mixture(n_rows=3000, n_columns=4):
    """Mix three flat-tailed sources and a heavy-tailed one; return the mixture and the sources."""
    rng, time = np.random.default_rng(0), np.arange(n_rows)
    waves = np.sin(time / 7), np.sign(np.sin(time / 17.3 + 1))
    sources = np.column_stack([*waves, rng.uniform(size=n_rows), rng.laplace(size=n_rows)])
    sources = (sources - sources.mean(axis=0)) / sources.std(axis=0)
    return sources @ rng.normal(size=(4, n_columns)) + 5, sources


def correlations(found, sources):
    return np.abs(np.corrcoef(found.T, sources.T)[: found.shape[1], found.shape[1] :])


def assert_recovers(found, sources):
    assert found.shape == sources.shape
    assert correlations(found, sources).max(axis=0).min() > 0.99


@pytest.mark.parametrize("fun", CONTRASTS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_recovers_known_sources_in_old_and_new_rows(backend, algorithm, fun):
    X, sources = mixture(4000)
    ica = FastICA(algorithm=algorithm, fun=fun, **on(backend))
    assert_recovers(ica.fit_transform(X[:3000]), sources[:3000])
    assert_recovers(ica.transform(X[3000:]), sources[3000:])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_recovers_the_sources_from_any_seed(algorithm):
    X, sources = mixture()
    for seed in range(30):
        assert_recovers(FastICA(algorithm=algorithm, random_state=seed).fit_transform(X), sources)


def test_recovers_few_sources_from_many_noisy_columns(backend):
    X, sources = mixture(1500, 300)
    X += 0.3 * np.random.default_rng(1).normal(size=X.shape)
    assert_recovers(FastICA(4, **on(backend)).fit_transform(X), sources)


@pytest.mark.parametrize("fun", CONTRASTS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_on_white_rows_it_ends_where_scikit_learn_does(backend, algorithm, fun):
    white = decomposition.PCA(whiten=True).fit_transform(mixture()[0])
    start = np.random.default_rng(1).normal(size=(4, 4))
    options = {"algorithm": algorithm, "fun": fun, "whiten": False, "w_init": start, "tol": 1e-13}
    expected = decomposition.FastICA(**options).fit_transform(white)
    assert_same_axes(FastICA(**options, **on(backend)).fit_transform(white), expected, 1e-5)


@pytest.mark.parametrize(("whiten", "square"), [("unit-variance", 3000), ("arbitrary-variance", 1)])
def test_the_attributes_describe_both_maps(backend, whiten, square):
    X = mixture(n_columns=6)[0]
    ica = FastICA(whiten=whiten, **on(backend))
    found, centered = ica.fit_transform(X), X - X.mean(axis=0)
    assert_close(found.T @ found, square * np.eye(4), 1e-9)
    assert_close(ica.mean_, X.mean(axis=0), 1e-12)
    assert_close(centered @ ica.components_.T, found, 1e-9)
    assert_close(ica.mixing_, np.linalg.pinv(ica.components_), 1e-9)
    assert_close(ica.whitening_ @ centered.T @ centered @ ica.whitening_.T, np.eye(4), 1e-9)
    assert_close(ica.inverse_transform(found), X, 1e-9)


def test_fewer_sources_rebuild_what_pca_does(backend):
    X = mixture()[0]
    ica, pca = FastICA(2, **on(backend)), decomposition.PCA(2)
    expected = pca.inverse_transform(pca.fit_transform(X))
    assert_close(ica.inverse_transform(ica.fit_transform(X)), expected, 1e-9)


def test_sources_are_ordered_by_the_variance_they_explain(backend):
    sources = mixture()[1]
    found = FastICA(**on(backend)).fit_transform(sources * [2, 8, 1, 4])
    assert correlations(found, sources).argmax(axis=1).tolist() == [1, 3, 0, 2]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_running_out_of_iterations_warns(algorithm):
    with pytest.warns(ConvergenceWarning, match="2 iterations"):
        ica = FastICA(algorithm=algorithm, max_iter=2).fit(mixture()[0])
    assert ica.n_iter_ == 2


@pytest.mark.parametrize("start", [np.eye(3), np.ones((4, 4))], ids=["shape", "rank"])
def test_a_bad_start_is_refused(start):
    with pytest.raises(ValueError, match=r"invertible matrix of shape \(4, 4\)"):
        FastICA(w_init=start).fit(mixture()[0])


@pytest.fixture(scope="module")
def eeg(data_dir):
    raw = np.load(data_dir / "eeg" / "eeglab_sample.npz")["X"].astype(float)
    return signal.sosfiltfilt(signal.butter(4, 1, "highpass", fs=128, output="sos"), raw, axis=0)


def test_it_converges_on_eeg_in_fewer_passes_than_scikit_learn(eeg):
    passes = [FastICA(random_state=seed).fit(eeg).n_iter_ for seed in range(4)]
    assert max(passes) < decomposition.FastICA(random_state=1).fit(eeg).n_iter_


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("shape", [(30, 8), (72, 20), (300, 6)])
def test_it_converges_on_few_rows_of_noise(shape, algorithm):
    for seed in range(4):
        X = np.random.default_rng(seed).normal(size=shape)
        assert FastICA(algorithm=algorithm).fit(X).n_iter_ < 150


def test_a_start_that_leads_to_a_saddle(backend):
    rng = np.random.default_rng(37)
    sources = rng.laplace(size=(2000, 3))
    assert_recovers(
        FastICA(**on(backend)).fit_transform(sources @ rng.normal(size=(3, 3))), sources
    )


@pytest.mark.parametrize("fun", CONTRASTS)
@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("kind", ["laplace", "uniform"])
def test_it_leaves_an_exact_saddle(backend, algorithm, fun, kind):
    """With each row also swapped, two sources mixed half and half have no slope at all."""
    half = getattr(np.random.default_rng(0), kind)(size=(2000, 3))
    sources = np.r_[half, half[:, [1, 0, 2]]]
    sources = np.r_[sources - sources.mean(axis=0), sources.mean(axis=0) - sources]
    values, vectors = np.linalg.eigh(np.cov(sources.T, bias=True))
    white, start = sources @ (vectors / values**0.5) @ vectors.T, [[1, 1, 0], [1, -1, 0], [0, 0, 1]]
    ica = FastICA(algorithm=algorithm, fun=fun, whiten=False, w_init=start, **on(backend))
    assert_recovers(ica.fit_transform(white), sources)


SKEWED = {
    **{f"on {p:.0%}": lambda rng, shape, p=p: rng.random(shape) < p for p in (0.3, 0.25, 0.2, 0.1)},
    "noisy": lambda rng, shape: (rng.random(shape) < 0.3) + rng.normal(0, 0.1, shape),
}


def skewed_mixture(kind, seed):
    rng = np.random.default_rng(seed)
    count = 2 + seed % 5
    sources = SKEWED[kind](rng, (5000, count)).astype(float)
    return sources @ rng.normal(size=(count, count)), sources


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("kind", SKEWED)
def test_skewed_sources_end_in_no_local_optimum(kind, algorithm):
    for seed in range(15):
        X, sources = skewed_mixture(kind, seed)
        assert_recovers(FastICA(algorithm=algorithm).fit_transform(X), sources)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sources_that_the_contrast_cannot_see_are_found_on_every_backend(backend, dtype):
    X, sources = skewed_mixture("on 25%", 3)
    assert_recovers(FastICA(**on(backend)).fit_transform(X.astype(dtype)), sources)


def test_channels_in_rows_are_refused():
    channels = mixture()[0].T
    with pytest.raises(ValueError, match=r"4 rows and 3,000 columns.*pass X\.T"):
        FastICA().fit(channels)
    with pytest.raises(ValueError, match=r"pass X\.T"):
        FastICA().fit(np.r_[channels, np.zeros((2, 3000))])


def test_a_recording_of_mne_is_refused_with_the_way_to_an_array():
    raw = SimpleNamespace(ch_names=["Cz", "Pz"], get_data=lambda: np.eye(2))
    with pytest.raises(TypeError, match=r"X\.get_data\(\)\.T"):
        FastICA().fit(raw)


def test_sources_can_be_removed_by_a_mask():
    X = mixture()[0]
    ica = FastICA().fit(X)
    found = ica.remove_sources(X, np.array([False, True, False, True]))
    np.testing.assert_array_equal(found, ica.remove_sources(X, [1, 3]))
    with pytest.raises(ValueError, match="each of 4 sources, not 2"):
        ica.remove_sources(X, [True, False])


def test_a_share_of_the_variance_and_removing_a_source(backend):
    rng = np.random.default_rng(0)
    sources, mixing = (
        rng.laplace(size=(3000, 3)) * [9, 5, 3],
        np.linalg.qr(rng.normal(size=(8, 8)))[0],
    )
    faint = 0.1 * rng.normal(size=(3000, 5)) @ mixing[3:]
    X = sources @ mixing[:3] + faint + 40
    model = FastICA(0.99, **on(backend)).fit(X)
    assert model.n_components_ == 3
    cleaned = model.remove_sources(X, [0])
    np.testing.assert_allclose(
        cleaned, X - model.transform(X)[:, :1] @ model.mixing_.T[:1], atol=1e-10
    )
    assert np.corrcoef((cleaned @ mixing[3:].T).ravel(), (X @ mixing[3:].T).ravel())[0, 1] > 0.9999
    assert (cleaned @ mixing[0]).std() < 0.05 * sources[:, 0].std()
    np.testing.assert_array_equal(model.remove_sources(X, []), X)
    assert model.remove_sources(X.astype("float32"), 1).dtype == np.float32
    with pytest.raises(ValueError, match="from 0 to 2"):
        model.remove_sources(X, [3])
