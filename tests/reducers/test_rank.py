"""How many directions ICA and whitened PCA find in rows, and what they take for rounding."""

import numpy as np
import pytest
from scipy import signal

from tests.reducers.support import affine_misfit, assert_close, on
from tests.reducers.test_ica import assert_recovers, correlations, mixture
from tests.requirements import require_module
from ufea_gpu import PCA, FastICA, RankWarning

ROUNDINGS = {
    "float32 as float64": lambda X: X.astype("f4").astype(float),
    "float32 as text": lambda X: X.astype("f4").astype(str).astype(float),
    "float32, then rescaled": lambda X: X.astype("f4").astype(float) * np.pi,
    "4 decimals": lambda X: X.round(4),
    "4 decimals as float32": lambda X: X.round(4).astype("f4"),
    "5 digits": lambda X: np.char.mod("%.5g", X).astype(float),
    "integers": lambda X: (100 * X).round().astype(int),
    "float16": lambda X: X.astype("f2"),
    "bfloat16": lambda X: require_module("torch").tensor(X).bfloat16(),
}
UNITS = {
    "one large": [1e-13] * 7 + [1],
    "half large": [1e-13] * 4 + [1e9] * 4,
    "graded": np.logspace(0, -12, 8),
}


def laplace_mixture(n_sources, n_columns):
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(5000, n_sources))
    return sources @ rng.normal(size=(n_sources, n_columns)), sources


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_rounding_is_no_source_and_is_reported(backend, rounding):
    X, sources = mixture(4000, 9)
    X = ROUNDINGS[rounding](X - X.mean(axis=1, keepdims=True))
    with pytest.warns(RankWarning, match="5 of the 9 directions .* n_components=9"):
        ica = FastICA(**on(backend)).fit(X[:3000])
    assert_recovers(np.asarray(ica.transform(X[3000:])), sources[3000:])
    with pytest.warns(RankWarning):
        assert PCA(whiten=True, **on(backend)).fit(X).n_components_ == 4
    with pytest.warns(RankWarning):
        assert PCA(whiten=True).partial_fit(X[:500]).partial_fit(X[500:]).n_components_ == 4


def test_a_faint_column_outlives_the_rounding_of_others_and_a_count_keeps_all():
    X = mixture(1000, 6)[0].round(3)
    faint = np.c_[X, 1e-7 * np.random.default_rng(1).laplace(size=1000)]
    with pytest.warns(RankWarning):
        found = FastICA().fit_transform(faint)
    assert found.shape[1] == 5
    assert correlations(found, faint[:, -1:]).max() > 0.99
    assert PCA(6, whiten=True).fit(X).n_components_ == 6


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("units", UNITS)
def test_the_units_of_the_columns_change_nothing(backend, units, dtype):
    plain, sources = laplace_mixture(8, 8)
    X = (plain * UNITS[units]).astype(dtype)
    for count in (None, 8):
        ica = FastICA(count, **on(backend)).fit(X)
        assert_recovers(ica.transform(X), sources)
        white = PCA(count, whiten=True, **on(backend)).fit_transform(X)
        assert_close(np.cov(white.T), np.eye(8), 1e-5)
    assert (
        correlations(ica.transform(X), FastICA().fit_transform(plain)).max(axis=0).min() > 0.99999
    )
    assert_close(ica.inverse_transform(ica.transform(X)) / UNITS[units], plain, 1e-5)


def test_the_rank_is_found_among_columns_of_any_units():
    X, sources = laplace_mixture(6, 8)
    assert_recovers(FastICA().fit_transform(X * UNITS["half large"]), sources)


@pytest.mark.parametrize("mean", [40, 4000, 400_000])
def test_a_small_difference_of_counts_is_kept(backend, mean):
    rng = np.random.default_rng(0)
    total, difference, other = rng.poisson([[mean], [0.5], [20]], (3, 2000))
    X = np.c_[total, total - difference, other]
    assert PCA(whiten=True, **on(backend)).fit(X).n_components_ == 3
    found = FastICA(**on(backend)).fit_transform(X)
    assert affine_misfit(found, difference[:, None]) < 1e-6


@pytest.mark.parametrize("n_columns", [3, 5, 12])
def test_a_spectrum_that_falls_steadily_is_kept_whole(n_columns):
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(n_columns, n_columns)))[0]
    X = rng.normal(size=(500, n_columns)) * np.logspace(0, -10, n_columns) @ rotation
    assert_close(np.cov(PCA(whiten=True).fit_transform(X).T), np.eye(n_columns), 1e-4)


@pytest.mark.parametrize("stored", ["f4", "f2"])
def test_average_referenced_eeg_that_was_stored_and_filtered_has_rank_31(data_dir, stored):
    raw = np.load(data_dir / "eeg" / "eeglab_sample.npz")["X"].astype(float)
    referenced = (raw - raw.mean(axis=1, keepdims=True)).astype(stored).astype(float)
    highpass = signal.butter(4, 1, "highpass", fs=128, output="sos")
    with pytest.warns(RankWarning, match="1 of the 32"):
        ica = FastICA().fit(signal.sosfiltfilt(highpass, referenced, axis=0))
    assert ica.n_components_ == 31
    assert np.linalg.cond(ica.components_) < 100


@pytest.mark.parametrize("decimals", [0, 1, 3])
@pytest.mark.parametrize("n_others", [0, 2])
def test_the_sum_of_rounded_percentages_is_no_source(backend, decimals, n_others):
    rng = np.random.default_rng(0)
    percentages = (100 * rng.dirichlet(np.ones(5), 3000)).round(decimals)
    X = np.c_[percentages, 1e-3 * rng.laplace(size=(3000, n_others))]
    with pytest.warns(RankWarning, match="1 of the"):
        assert PCA(whiten=True, **on(backend)).fit(X).n_components_ == 4 + n_others


@pytest.mark.parametrize("decimals", [0, 1])
def test_average_referenced_eeg_in_whole_microvolts_has_rank_31(data_dir, decimals):
    raw = np.load(data_dir / "eeg" / "eeglab_sample.npz")["X"].astype(float)
    with pytest.warns(RankWarning, match="1 of the 32"):
        PCA(whiten=True).fit((raw - raw.mean(axis=1, keepdims=True)).round(decimals))


def test_no_source_of_an_ill_conditioned_mixture_is_lost():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(200, 5))
    for _ in range(500):
        assert PCA(whiten=True).fit(sources @ rng.normal(size=(5, 5))).n_components_ == 5
