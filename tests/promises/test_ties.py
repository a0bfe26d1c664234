"""Equally near neighbours give one graph, whatever the storage, type or order of the table."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist
from sklearn.feature_extraction.text import TfidfTransformer, TfidfVectorizer

from ufea_gpu import Plan
from ufea_gpu.primitives import knn_graph

from .catalogue import angle, embed, gauss, make, rng


def short_texts(n_rows=330):
    """TF-IDF of a few words each. Many rows share a word with few others, and tie with the rest."""
    chances = 1 / np.arange(20, 920)
    words = rng().choice(900, (n_rows, 3), p=chances / chances.sum())
    counts = np.array([np.bincount(row, minlength=900) for row in words])
    return TfidfTransformer().fit_transform(counts[:, counts.any(axis=0)]).toarray()


TABLES = {
    "scores": lambda: rng().integers(1, 6, (300, 5)) / 5,
    "standardised scores": lambda: (rng().integers(1, 8, (300, 4)) - 3.9) / 1.7,
    "temperatures": lambda: rng().integers(0, 10, (300, 4)) / 10 + 36,
    "short texts": short_texts,
}
FORMS = {
    "float32": lambda X: X.astype("f4"),
    "float32 as float64": lambda X: X.astype("f4").astype(float),
    "sparse": sparse.csr_array,
    "reversed columns": lambda X: X[:, ::-1],
}


def disparity(first, second):
    return procrustes(first, second)[2]


@pytest.mark.parametrize("variant", ["isomap", "lle", "ltsa", "laplacian"])
@pytest.mark.parametrize("table", TABLES)
def test_every_form_of_a_table_gives_one_map(table, variant):
    X = TABLES[table]()
    expected = embed(variant, X)
    for name, form in FORMS.items():
        assert disparity(embed(variant, form(X)), expected) < 1e-6, name
    order = rng(1).permutation(len(X))
    assert disparity(embed(variant, X[order].astype("f4")), expected[order]) < 1e-6


@pytest.mark.parametrize("table", ["scores", "short texts"])
def test_ties_go_to_the_denser_rows(table, backend):
    X = np.unique(TABLES[table](), axis=0)
    lengths = cdist(X, X).round(9) + np.diag(np.full(len(X), np.inf))
    nearest = np.sort(lengths, axis=1)[:, :10]
    reach = nearest[:, -1:]
    keys = np.where(lengths < reach, 0, np.where(lengths == reach, nearest.sum(axis=1), np.inf))
    expected = keys <= 1.001 * np.sort(keys, axis=1)[:, 9:10]
    model = make("laplacian", backend, affinity="connectivity").fit(X.astype("f4"))
    assert np.array_equal(2 * model.affinity_matrix_.toarray(), 1.0 * expected + expected.T)


@pytest.mark.parametrize("variant", ["isomap", "lle", "laplacian"])
@pytest.mark.parametrize("table", ["scores", "short texts"])
def test_new_rows_break_ties_as_the_training_rows_did(table, variant):
    X = TABLES[table]()
    placed = [make(variant).fit(T[:-40]).transform(T[-40:]) for T in (X, X[:, ::-1].astype("f4"))]
    assert disparity(*placed) < 1e-5


@pytest.mark.parametrize("variant", ["isomap", "lle", "laplacian"])
def test_float32_adds_no_ties_to_continuous_rows(variant):
    X = (gauss(1500) + 1000).astype("f4")
    assert angle(embed(variant, X), embed(variant, X.astype(float) - 1000)) < 1e-3


def test_a_radius_allows_for_rounding():
    grid = np.argwhere(np.ones((20, 9))) / 10
    found = embed("isomap", grid.astype("f4"), radius=0.2)
    assert disparity(found, embed("isomap", grid, radius=0.2)) < 1e-9


def test_the_order_of_rounded_dissimilarities_is_no_information():
    X = TABLES["scores"]()[:120]
    assert disparity(*(embed("nonmetric", X.astype(dtype), n_init=1) for dtype in "fd")) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_knn_graph_takes_the_first_of_any_number_of_ties(form, backend):
    X = np.unique(short_texts(), axis=0)
    lengths = cdist(X, X).round(9) + np.diag(np.full(len(X), np.inf))
    expected = np.argsort(lengths, axis=1, kind="stable")[:, :10]
    graph = knn_graph(form(X), 10, backend=backend.name, device=backend.label, plan=backend.plan)
    assert np.array_equal(np.sort(graph.indices.reshape(-1, 10)), np.sort(expected))


def test_ties_that_nothing_can_break_are_refused_beyond_memory():
    with pytest.raises(MemoryError, match="equally near neighbours"):
        embed("laplacian", sparse.eye_array(1500, format="csr"), plan=Plan(memory_limit=1e8))


@pytest.mark.parametrize("variant", ["isomap", "laplacian"])
def test_headlines_give_one_map(variant, data_dir):
    paths = sorted((data_dir / "bbc").glob("*/*.txt"))
    headlines = [path.read_text("utf8").partition("\n")[0] for path in paths]
    X = TfidfVectorizer(stop_words="english").fit_transform(headlines)
    other = X[:, ::-1].astype("f4")
    assert disparity(embed(variant, other), embed(variant, X)) < 1e-6
