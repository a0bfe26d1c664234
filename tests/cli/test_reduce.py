"""``ufea reduce`` and ``ufea transform``."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist, squareform
from sklearn import datasets, decomposition, impute, manifold, pipeline, preprocessing

import ufea_gpu
from tests.requirements import require_module

FEATURES = list("abcd")


def components(path):
    return pd.read_csv(path).filter(like="component_").to_numpy()


def test_reduce_then_transform_equals_a_scikit_learn_pipeline(ufea, flowers):
    said = ufea("reduce flowers.csv --label kind --standardize -o out.csv --save-model m.ufea")
    for fact in ["50 rows, 4 features", "Label: 'kind'", "Set aside: 'tag'", "1 missing cell"]:
        assert fact in said
    steps = impute.SimpleImputer(strategy="median"), preprocessing.StandardScaler()
    oracle = pipeline.make_pipeline(*steps, decomposition.PCA(2)).fit(flowers[FEATURES])
    assert_allclose(components("out.csv"), oracle.transform(flowers[FEATURES]), atol=1e-10)
    assert pd.read_csv("out.csv", dtype=str).iloc[:, :2].equals(flowers[["tag", "kind"]])

    new = flowers[-3:].assign(c=np.nan, extra=1.5)[["extra", "d", "c", "tag", "b", "a"]]
    new.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert "3 missing cells" in ufea("transform m.ufea new.csv -o placed.csv")
    assert_allclose(components("placed.csv"), oracle.transform(new[FEATURES]), atol=1e-10)
    assert_allclose(ufea_gpu.load("m.ufea").transform(new), components("placed.csv"))


def test_parameters_reach_the_method(ufea):
    X = np.random.default_rng(0).normal(size=(40, 4))
    np.save("x.npy", X)
    ufea("reduce x.npy --method isomap -k 3 --neighbors 6 --metric cosine -o out.csv --plot p.png")
    expected = manifold.Isomap(n_neighbors=6, n_components=3, metric="cosine").fit_transform(X)
    assert_allclose(pdist(components("out.csv")), pdist(expected), atol=1e-8)
    assert imread("p.png").std() > 0

    ufea("reduce x.npy --method kernel-pca --set kernel=rbf --set gamma=0.3 -o out.csv")
    expected = decomposition.KernelPCA(2, kernel="rbf", gamma=0.3).fit_transform(X)
    assert_allclose(pdist(components("out.csv")), pdist(expected), atol=1e-8)


def test_gaps_in_a_distance_table_are_left_to_mds(ufea):
    distances, names = pdist(np.random.default_rng(0).normal(size=(12, 2))), list("abcdefghijkl")
    known = np.where(distances == distances.max(), np.nan, distances)
    pd.DataFrame(squareform(known, checks=False), names, names).to_csv("d.csv")
    said = ufea("reduce d.csv --method mds --metric precomputed --set eps=1e-12 -o out.csv")
    assert "2 missing cells left missing" in said
    assert_allclose(pdist(components("out.csv")), distances, atol=1e-4)


def test_eurodist_agrees_with_r(ufea, data_dir):
    Path("d.csv").write_bytes((data_dir / "mds" / "eurodist.csv").read_bytes())
    ufea("reduce d.csv --method classical-mds --metric precomputed -o out.csv")
    expected = pd.read_csv(data_dir / "mds" / "eurodist_R_points.csv", index_col=0).iloc[:, :2]
    assert_allclose(abs(pd.read_csv("out.csv", index_col=0)), abs(expected), rtol=1e-8)


@pytest.mark.parametrize("has_names", [True, False])
def test_transform_takes_a_reducer_saved_from_python(ufea, flowers, has_names):
    complete = flowers.dropna()
    X = complete[FEATURES[::-1]] if has_names else complete[FEATURES].to_numpy()
    pca = ufea_gpu.PCA(2).fit(X)
    ufea_gpu.save(pca, "m.ufea")
    complete.to_csv("new.csv", index=False)
    ufea("transform m.ufea new.csv -o out.csv")
    assert_allclose(components("out.csv"), pca.transform(X))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("reduce flowers.csv", "-o, --plot or --save-model"),
        ("reduce absent.csv -o o.csv", "absent.csv: There is no such file"),
        ("reduce flowers.csv -o o.csv --neighbors 5", "pca has no --neighbors"),
        ("reduce flowers.csv -o o.csv --metric cosine", "--transform unit-length"),
        ("reduce flowers.csv -o o.csv --method ica --set metric=cosine", "--transform unit-length"),
        ("reduce flowers.csv -o o.csv --metric bray", "--method pcoa"),
        ("reduce flowers.csv -o o.csv --set gamma=1", "pca has no 'gamma'"),
        ("reduce flowers.csv -o o.csv --set gamma", "not NAME=VALUE"),
        ("reduce flowers.csv -o o.csv --method tsne", "not one of pca"),
        ("reduce flowers.csv -o o.csv -k 9", "-k must be an integer from 1 to 4 (the table has"),
        ("reduce flowers.csv -o o.csv --label knd", "Did you mean 'kind'"),
        ("reduce flowers.csv -o o.csv --encoding klingon", "klingon"),
        ("reduce flowers.csv -o o.csv --method mds --metric precomputed", "must be square"),
        ("reduce iris -o o.csv --transpose", "cannot be transposed"),
        ("reduce flowers.csv -o o.doc", "must end in .csv"),
        ("reduce flowers.csv -o o.csv --plot absent/p.png", "no folder"),
        ("reduce flowers.csv -o o.csv --save-model .", "is a folder"),
        ("reduce flowers.csv -o ./flowers.csv", "is an input"),
        ("reduce flowers.csv -o o.csv --save-model ./O.csv", "one file"),
        ("transform flowers.csv iris -o flowers.csv", "is an input"),
        ("transform flowers.csv iris -o o.csv", "flowers.csv"),
        ("transform absent.ufea iris -o o.csv", "absent.ufea"),
        ("compare flowers.csv --report absent/r.html", "no folder"),
        ("compare flowers.csv -k 2,x", "'x' is not a whole number"),
        ("compare flowers.csv --groups tag", "need a --label"),
    ],
)
def test_a_mistake_gives_one_line_and_changes_nothing(ufea, flowers, line, message):
    before = Path("flowers.csv").read_bytes()
    assert message in ufea(line, fails=True)
    assert os.listdir() == ["flowers.csv"]
    assert Path("flowers.csv").read_bytes() == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_safe_behind_a_link(ufea, flowers, link):
    try:
        link("flowers.csv", "other.csv")
    except OSError:
        pytest.skip("needs permission to make links")
    assert "is an input" in ufea("reduce flowers.csv -o other.csv", fails=True)
    assert "is an input" in ufea("reduce other.csv --save-model flowers.csv", fails=True)


def test_if_one_output_fails_none_changes(ufea, flowers, monkeypatch):
    def fill_the_disk(model, path):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("ufea_gpu.cli.reduce.save", fill_the_disk)
    Path("out.csv").write_text("old")
    assert "No space" in ufea("reduce flowers.csv -o out.csv --save-model m.ufea", fails=True)
    assert Path("out.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["flowers.csv", "out.csv"]


def test_help_loads_no_reader_and_no_plotting():
    command = [sys.executable, "-X", "importtime", "-m", "ufea_gpu", "--help"]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "compare" in run.stdout
    for module in ("matplotlib", "openpyxl", "jinja2", "torch", "ufea_gpu.comparison"):
        assert f" {module}\n" not in run.stderr


def test_a_row_with_no_measurements_keeps_its_place_and_moves_no_other(ufea, flowers):
    flowers.drop(2).to_csv("rest.csv", index=False)
    flowers.loc[2, FEATURES] = None
    flowers.to_csv("all.csv", index=False)
    ufea("reduce rest.csv -o expected.csv")
    ufea("reduce all.csv -o out.csv --label kind --plot p.png")
    assert_allclose(components("out.csv"), np.insert(components("expected.csv"), 2, np.nan, axis=0))


def test_one_hidden_layer_needs_no_comma(ufea):
    require_module("torch")
    ufea("reduce iris --method autoencoder --set hidden_layers=8 --save-model m.ufea")
    assert ufea_gpu.load("m.ufea").model.hidden_layers == (8,)


@pytest.mark.parametrize("metric", ["euclidean", "l2", "minkowski"])
def test_every_name_of_the_euclidean_metric_suits_pca(ufea, metric):
    ufea(f"reduce iris --metric {metric} -o out.csv")
    expected = decomposition.PCA(2).fit_transform(datasets.load_iris().data)
    assert_allclose(components("out.csv"), expected, atol=1e-9)
