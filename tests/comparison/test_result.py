"""The verdict, the failures in the table, and the final model."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import ufea_gpu
from tests.comparison.support import quick, two_classes
from ufea_gpu.backends import load_backend

NOISE = FunctionTransformer(lambda X: X[:, -2:])
SIGNAL = FunctionTransformer(lambda X: X[:, :3])


def test_equal_methods_are_tied():
    result = quick(*two_classes(gap=4), methods=["pca", "classical-mds"], n_components=2)
    assert result.table.tied.all()
    assert "It is tied with classical-mds" in result.verdict
    assert "No clear gain comes from reducing" in result.verdict
    assert "classical-mds" in repr(result)


def test_of_tied_methods_the_one_with_fewest_dimensions_is_chosen():
    methods = {
        "large": ufea_gpu.PCA(8),
        "curved": ufea_gpu.Isomap(3, n_neighbors=40),
        "small": ufea_gpu.PCA(3),
    }
    result = quick(*load_wine(return_X_y=True), methods=methods, standardize=True)
    assert result.table.tied.all()
    assert result.table.accuracy["large"] > result.table.accuracy["small"]
    assert (result.best_name_, result.best_.coordinates.shape[1]) == ("small", 3)
    assert result.verdict.startswith("The simplest of the best reducers is small with 3")


def test_the_verdict_says_when_fewer_dimensions_nearly_do():
    result = quick(*load_wine(return_X_y=True), n_components=[1, 2, 12], standardize=True)
    assert "pca did nearly as well with 2:" in result.verdict


def test_no_bars_where_standard_error_is_no_terminal(capsys):
    quick(*two_classes(), progress=None)
    assert capsys.readouterr().err == ""
    quick(*two_classes(), progress=True)
    assert "Choosing settings" in capsys.readouterr().err


def test_a_clear_winner():
    X, y = two_classes(90, gap=4)
    X[:, 3:] *= 100
    result = quick(X, y, methods={"noise": NOISE, "signal": SIGNAL})
    assert result.table.tied.to_dict() == {"signal": True, "none": False, "noise": False}
    assert "clearly ahead" in result.verdict
    assert "Reducing helps" in result.verdict


def test_no_reduction_can_win_but_is_never_the_model():
    result = quick(*two_classes(90, gap=4), methods={"noise": NOISE})
    assert (result.table.index[0], result.best_name_) == ("none", "noise")
    assert "with no reduction, is better" in result.verdict
    assert result.table.tied["noise"]


def test_the_verdict_says_when_more_dimensions_might_help():
    X, y = two_classes(90, gap=4)
    X[:, 8:] *= 20
    assert "might do better" in quick(X, y, n_components=[1, 3]).verdict
    assert "might do better" not in quick(X, y, n_components=[1, 10]).verdict


def test_failures_and_warnings_go_to_their_rows(capsys):
    methods = {"pca": "pca", "broken": ufea_gpu.Isomap(metric="typo"), "lle": "lle"}
    result = quick(*two_classes(gap=20), methods=methods, n_components=[2, 99], n_neighbors=3)
    table = result.table
    assert table.index[-1] == "broken"
    assert table.error.notna().tolist() == [False, False, False, True]
    assert "typo" in table.error["broken"]
    assert "No result came from broken" in result.verdict
    assert "pieces" in table.warnings["lle"]
    assert "not 99" in table.warnings["pca"]
    assert table.n_components["pca"] == 2
    assert set(result.embeddings) == set(result.curves.method) - {"none"} == {"pca", "lle"}
    assert capsys.readouterr() == ("", "")


def test_a_missing_torch_shows_in_its_row(monkeypatch):
    def refuse(name, *where):
        if name != "torch":
            return load_backend(name, *where)
        raise ufea_gpu.BackendUnavailableError(f"{name} is not installed.")

    monkeypatch.setattr("ufea_gpu.backends.selection.load_backend", refuse)
    result = quick(*two_classes(), methods=["pca", "autoencoder"], n_components=2)
    assert "trains with torch" in result.table.error["autoencoder"]


@pytest.mark.parametrize("predictor", [None, LogisticRegression()])
def test_best_is_the_whole_pipeline_on_all_rows(predictor):
    (X, y), new = two_classes(), two_classes(seed=1)[0]
    best = quick(X, y, n_components=3, standardize=True, predictor=predictor).best_
    oracle = make_pipeline(StandardScaler(), ufea_gpu.PCA(3), predictor or SVC()).fit(X, y)
    for model in (best, pickle.loads(pickle.dumps(best))):
        np.testing.assert_allclose(model.transform(new), oracle[:-1].transform(new), atol=1e-10)
        np.testing.assert_array_equal(model.predict(new), oracle.predict(new))


def test_best_can_be_saved_after_predicting(tmp_path):
    X, y = two_classes()
    frame = pd.DataFrame(X).add_prefix("gene ")
    best = quick(frame, pd.Series(y), methods="kernel-pca", n_components=2).best_
    expected = best.predict(frame)
    ufea_gpu.save(best, tmp_path / "best")
    loaded = ufea_gpu.load(tmp_path / "best")
    np.testing.assert_array_equal(loaded.predict(frame), expected)
    with pytest.raises(ValueError, match="same order"):
        loaded.transform(frame.iloc[:, ::-1])


@pytest.mark.parametrize("name", ["pca", "mds"])
def test_pictures_are_fits_in_two_dimensions(name):
    X = two_classes()[0]
    picture = quick(X, methods=name, n_components=4).embeddings[name]
    np.testing.assert_allclose(picture, ufea_gpu.REDUCERS[name](2).fit_transform(X), atol=1e-10)


def test_many_rows_are_compared_on_a_sample_and_fitted_whole():
    X, y = two_classes(600)
    y[:5] = "rare"
    result = quick(X, y, n_components=2, max_rows=60)
    used = np.union1d(*result.splits[0][:2])
    assert pd.Series(y[used]).value_counts().to_dict() == {"well": 40, "ill": 20, "rare": 5}
    assert "a random 65 of the 600 rows" in result.protocol
    assert result.embeddings["pca"].shape == (600, 2)
    assert result.best_.reducer.n_samples_ == 600


def test_a_winner_too_large_for_all_rows_is_fitted_on_the_sample():
    class Small(ufea_gpu.PCA):
        def _fit(self, rows):
            if len(rows) > 100:
                raise MemoryError("No room.")
            return super()._fit(rows)

    X, y = two_classes(300)
    result = quick(X, y, methods=Small(2), max_rows=60)
    assert result.verdict.endswith("sample only. MemoryError: No room.")
    assert np.mean(result.best_.predict(X) == y) > 0.8


def test_the_winner_is_refitted_on_very_many_rows_by_landmarks():
    result = quick(two_classes(20_001, 2)[0], methods="mds", max_rows=30)
    assert (result.best_.reducer.n_samples_, result.best_.reducer.n_landmarks_) == (20_001, 2000)
    assert result.table.backend["mds"] == "numpy"


def test_sparse_rows_score_as_dense_ones():
    X, y = two_classes()
    X[X < 0] = 0
    options = {"methods": ["kernel-pca", "isomap"], "n_components": 2, "n_neighbors": 8}
    options["predictor"] = SVC()  # the linear one cannot centre sparse columns
    dense, thin = (quick(rows, y, **options).table for rows in (X, sparse.csr_matrix(X)))
    pd.testing.assert_frame_equal(dense.drop(columns="seconds"), thin.drop(columns="seconds"))


def test_ecg200(data_dir):
    rows = np.vstack([np.loadtxt(path) for path in sorted(data_dir.glob("ecg200/*.txt"))])
    result = quick(rows[:, 1:], rows[:, 0], n_components=6, cv=None)
    assert result.task == "classification"
    assert 0.82 < result.table.accuracy["pca"] < 0.88
    assert "The class -1 counts as positive" in result.protocol
