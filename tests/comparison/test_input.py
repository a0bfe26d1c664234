"""What compare accepts, and what it says about the rest."""

import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition
from sklearn.manifold import TSNE
from sklearn.model_selection import LeaveOneOut
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR

import ufea_gpu
from tests.comparison.support import quick, two_classes
from ufea_gpu.comparison.targets import read_target

X, y = two_classes()


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        ([-1.0, 1.0] * 30, "classification"),
        ([True, False] * 30, "classification"),
        (["a", 1] * 30, "classification"),
        (pd.DataFrame({"y": pd.array([1, 2] * 30, "Int64")}), "classification"),
        (pd.Series(np.arange(90) % 30, dtype="category"), "classification"),
        (np.arange(200) % 40, "classification"),
        (np.arange(60), "regression"),
        ([0.5, 1.0, 1.5] * 20, "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, task):
    target = read_target(labels, len(labels), "auto", None, None)
    assert target.task == task
    assert target.values.dtype != object


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (y[1:], {}, r"each of the 60 rows of X, but its shape is \(59,\)"),
        ([*y[:9], np.nan, *y[10:]], {}, "y is missing .* first in row 9"),
        (["rare", *y[1:]], {}, "'rare' has only 1 of the rows"),
        (np.ones(60), {}, "nothing to predict"),
        (y, {"task": "regression"}, "needs numbers"),
        (y, {"task": "clustering"}, "task must be one of"),
        (y, {"task": "classification", "predictor": SVR()}, "predictor is for regression"),
        (y, {"predictor": "svm"}, "predictor must be an estimator"),
        (y, {"positive": "sick"}, r"the labels are \['ill', 'well'\]"),
        (y, {"groups": np.arange(60) // 30}, "too few rows or groups"),
        (y, {"groups": np.arange(60) % 3}, "only one class"),
        (X[:, 0], {"cv": LeaveOneOut()}, "at least 2 rows in each fold"),
        (y, {"cv": 1}, "cv must be an integer of at least 2"),
        (y, {"methods": ["umap"]}, "one of 'pca', .* not 'umap'"),
        (y, {"methods": [TSNE()]}, "can transform new rows"),
        (y, {"methods": [ufea_gpu.PCA]}, "such as PCA"),
        (y, {"methods": ["pca", ufea_gpu.PCA()]}, "same name"),
        (y, {"methods": []}, "at least one reducer"),
        (y, {"methods": ufea_gpu.MDS(metric="precomputed")}, "needs rows of features"),
        (y, {"n_components": [2, 0]}, "n_components must be an integer"),
        (y, {"n_components": 50}, r"No method could be fitted. \[pca\].*from 1 to 10"),
        (y, {"backend": "jax"}, "backend"),
        (None, {"groups": y}, "need labels"),
    ],
)
def test_bad_input_is_named(labels, options, message):
    with pytest.raises(ValueError, match=message):
        quick(X, labels, **options)


def test_a_model_chosen_without_labels_cannot_predict():
    with pytest.raises(ValueError, match="without labels"):
        quick(X).best_.predict(X)


def test_the_default_grid_keeps_a_transformers_own_settings():
    methods = {"share": decomposition.PCA(0.5), "open": decomposition.PCA(), "own": "pca"}
    curves = quick(X, y, methods=methods).curves.groupby("method").n_components.agg(list)
    assert curves["share"] == [decomposition.PCA(0.5).fit(X).n_components_]
    assert (curves["open"], curves["own"]) == ([2, 4, 8], [2, 3, 4, 6, 8])
    assert quick(X, methods=decomposition.PCA(5), n_components=3).table.n_components["PCA"] == 3
    assert not hasattr(methods["open"], "components_")


def test_a_transformer_that_works_in_place_harms_no_other():
    rows = X * np.arange(1, 11)
    beside = quick(rows, y, methods=[StandardScaler(copy=False), "pca"], n_components=2)
    assert beside.table.accuracy["pca"] == quick(rows, y, n_components=2).table.accuracy["pca"]
    np.testing.assert_array_equal(rows, X * np.arange(1, 11))


@pytest.mark.parametrize("shape", [(9, 500), (30, 1), (30, 2)])
def test_the_defaults_fit_the_smallest_tables(shape):
    table = quick(*two_classes(*shape), methods=["pca", "lle", "laplacian"], cv=None).table
    assert table.error.isna().all()
    assert not table.warnings.str.contains("failed").any()


def test_labels_in_another_order_than_the_rows_are_refused():
    frame, labels = pd.DataFrame(X), pd.Series(y)
    with pytest.raises(ValueError, match="y has the rows of X in another order"):
        quick(frame, labels.sort_values())
    with pytest.raises(ValueError, match="groups has the rows of X in another order"):
        quick(frame, labels, groups=pd.Series(range(len(y)))[::-1])
    assert quick(frame.rename(index=str), labels).verdict == quick(X, y).verdict
