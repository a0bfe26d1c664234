import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import SelectKBest, chi2
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from bench import text as bench
from ufea_gpu import PCA, load, save
from ufea_gpu.text import ChiSquareSelector, SentenceSelector, TermSynthesizer

TOPICS = {"money": "Central bank", "sport": "Home team"}
LABELS = [*TOPICS] * 6
DOCUMENTS = [f"{TOPICS[y]}. Skipped {y}. Day {n}{n}." for n, y in enumerate(LABELS)]


def chain(*more):
    steps = SentenceSelector(1, 1), TermSynthesizer(2), CountVectorizer(), ChiSquareSelector(2)
    return make_pipeline(*steps, *more)


def test_the_whole_chain_names_its_terms():
    model = chain().fit(DOCUMENTS, LABELS)
    assert list(model.get_feature_names_out()) == ["central_bank", "home_team"]
    assert model.transform(["HOME TEAM, home team"]).toarray().tolist() == [[0, 2]]


def test_a_grid_search_through_a_reducer():
    grid = {"sentenceselector__first": [0, 1]}
    model = chain(TfidfTransformer(), PCA(1), LinearSVC())
    scores = GridSearchCV(model, grid, cv=2).fit(DOCUMENTS, LABELS).cv_results_["mean_test_score"]
    assert scores.tolist() == [0.5, 1]


def test_global_pandas_output_leaves_text_as_text():
    with config_context(transform_output="pandas"):
        assert SentenceSelector().fit_transform(["One."]) == ["One."]


@pytest.mark.parametrize("place", [0, 1, 3])
def test_each_step_pickles_clones_and_saves(place, tmp_path):
    model = chain().fit(DOCUMENTS, LABELS)
    step, X = model[place], model[:place].transform(DOCUMENTS) if place else DOCUMENTS
    X = X.toarray() if place == 3 else X
    save(step, tmp_path / "step")
    for copy in (
        load(tmp_path / "step"),
        pickle.loads(pickle.dumps(step)),
        clone(step).fit(X, LABELS),
    ):
        assert_array_equal(copy.transform(X), step.transform(X))


def test_the_default_selector_matches_scikit_learns_on_bbc_news(data_dir):
    documents, labels = bench.read_corpus(data_dir / "bbc")
    assert len(documents) == 2127
    counts = CountVectorizer().fit_transform(documents)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)

    def accuracy(selector):
        model = make_pipeline(selector, TfidfTransformer(), LinearSVC(random_state=0))
        return cross_val_score(model, counts, labels, cv=folds)

    for k in 100, 1000:
        leads = accuracy(ChiSquareSelector(k)) - accuracy(SelectKBest(chi2, k=k))
        assert leads.mean() >= -2 * leads.std(ddof=1) / np.sqrt(5)


@pytest.mark.filterwarnings("ignore:k=.* is greater than n_features")
def test_the_benchmark_drops_copies_and_fills_its_tables(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(bench, "TEXT_STEPS", {"merged": [TermSynthesizer(2)]})
    for number, (document, label) in enumerate([*zip(DOCUMENTS, LABELS, strict=True)] * 2):
        (tmp_path / label).mkdir(exist_ok=True)
        (tmp_path / label / f"{number}.txt").write_text(document)
    bench.main(["accuracy", str(tmp_path), "--repeats", "1"])
    printed = capsys.readouterr().out
    assert printed.startswith("12 documents")
    assert printed.count("100.0 ± 0.0") == 3


def test_the_default_sentences_classify_news_nearly_as_well_as_whole_articles(data_dir):
    documents, labels = bench.read_corpus(data_dir / "bbc")

    def accuracy(texts):
        model = make_pipeline(TfidfVectorizer(), LinearSVC(random_state=0))
        return model.fit(texts[::2], labels[::2]).score(texts[1::2], labels[1::2])

    shortened = SentenceSelector().transform(documents)
    assert sum(map(len, shortened)) < sum(map(len, documents)) / 3
    assert accuracy(shortened) > accuracy(documents) - 0.03
