"""Preparation against scikit-learn's imputer and scaler."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from ufea_gpu.preparation import Preparation


def gappy(seed):
    """Columns from full to mostly zero, with gaps; one is constant, one empty in training."""
    rng = np.random.default_rng(seed)
    X = rng.normal(2, 1, (40 + seed, 12)) * (rng.random((40 + seed, 12)) < np.linspace(1, 0.1, 12))
    X[rng.random(X.shape) < 0.15] = np.nan
    X[:, 1], X[10:, 2] = 7.0, np.nan
    return X[10:], X[:10]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_matches_imputer_and_scaler(form, standardize, seed):
    train, test = gappy(seed)
    scaler = StandardScaler(with_mean=standardize and form is np.array, with_std=standardize)
    oracle = make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), scaler)
    given = form(test)
    found = Preparation(standardize).fit(form(train)).transform(given)
    assert sparse.issparse(found) == sparse.issparse(given)
    expected = oracle.fit(train).transform(test)
    np.testing.assert_allclose(sparse.csr_array(found).toarray(), expected, atol=1e-12)
    np.testing.assert_array_equal(sparse.csr_array(given).toarray(), test)


def test_is_a_scikit_learn_transformer():
    check_estimator(Preparation(standardize=True), on_skip=None)


def test_takes_any_backends_arrays(backend):
    train, test = gappy(0)
    found = Preparation().fit(backend.asarray(train)).transform(backend.asarray(test))
    np.testing.assert_array_equal(found, Preparation().fit(train).transform(test))


def test_refusals():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 5.0]})
    with pytest.raises(ValueError, match="same order"):
        Preparation().fit(frame).transform(frame[["b", "a"]])
    with pytest.raises(ValueError, match="infinity at row 1, column 0"):
        Preparation().fit([[np.nan], [np.inf]])
    with pytest.raises(ValueError, match="toarray"):
        Preparation(standardize=True).fit(np.eye(2)).transform(sparse.eye_array(2))
