import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import chi2_contingency
from sklearn.feature_selection import chi2
from sklearn.metrics import confusion_matrix
from sklearn.utils.estimator_checks import parametrize_with_checks

from bench.text import random_counts
from ufea_gpu import Plan
from ufea_gpu.text import ChiSquareSelector, contingency

REFINED = {"weight_by_frequency": True, "class_shares": None, "max_correlation": 0.9}


def corpus(seed=0, sizes=(30, 20, 10), n_terms=25):
    generator = np.random.default_rng(seed)
    y = generator.permutation(np.repeat(np.arange(len(sizes)), sizes))
    return generator.poisson(generator.gamma(0.7, size=(len(sizes), n_terms))[y]), y


def scipy_statistics(X, y):
    def statistic(has_term, in_class):
        if has_term.all() or not has_term.any():
            return 0
        return chi2_contingency(confusion_matrix(has_term, in_class), correction=False).statistic

    return np.array([[statistic(column > 0, y == c) for column in X.T] for c in np.unique(y)])


def chosen(X, y, *k, **options):
    return set(ChiSquareSelector(*k, **options).fit(X, y).get_support(indices=True))


@pytest.mark.parametrize("sizes", [(9, 14), (30, 20, 10), (600, 1, 300)])
def test_scores_are_scipys(sizes):
    X, y = corpus(sizes=sizes)
    X[:, 0], X[:, 1] = 0, 2
    expected = scipy_statistics(X, y)
    assert_allclose(ChiSquareSelector().fit(X, y).scores_, expected.max(axis=0), 1e-10, 1e-12)
    expected *= [X[y == c].mean(axis=0) for c in range(len(sizes))]
    weighted = ChiSquareSelector(weight_by_frequency=True).fit(X, y)
    assert_allclose(weighted.scores_, expected.max(axis=0), 1e-10, 1e-12)


def test_a_perfect_term_scores_the_number_of_documents_without_overflow():
    y = np.arange(200_000) % 2
    assert_allclose(ChiSquareSelector().fit(y[:, None].astype(np.uint8), y).scores_, [200_000])


def test_the_best_are_kept_in_column_order_and_ties_go_to_the_earlier():
    X, y = corpus()
    best = np.argsort(-scipy_statistics(X, y).max(axis=0).round(9), kind="stable")
    kept = ChiSquareSelector(5, class_shares=None).fit_transform(sparse.csr_array(X), y)
    assert_array_equal(kept.toarray(), X[:, np.sort(best[:5])], strict=True)
    assert chosen(np.c_[X, X], y, 1, class_shares=None) == {best[0]}
    assert chosen(X, y, "all") == chosen(X, y, 99, class_shares="equal") == set(range(25))


@pytest.mark.parametrize("options", [{}, REFINED])
def test_split_entries_and_stored_zeros_count_once_and_stay_as_they_were(options):
    X, y = corpus()
    halves = np.c_[X // 2, X - X // 2]
    parts = halves.ravel(), np.tile(np.arange(25), 120), np.arange(61) * 50
    untidy = sparse.csr_matrix(parts, X.shape, copy=True)
    found, expected = (ChiSquareSelector(8, **options).fit(Z, y) for Z in (untidy, X))
    assert_array_equal(found.scores_, expected.scores_)
    assert_array_equal(found.get_support(), expected.get_support())
    for now, before in zip((untidy.data, untidy.indices, untidy.indptr), parts, strict=True):
        assert_array_equal(now, before)


@pytest.mark.parametrize(
    ("shares", "taken"), [(None, [12, 0, 0]), ("equal", [4, 4, 4]), ("proportional", [6, 4, 2])]
)
def test_classes_get_their_shares(shares, taken):
    # Term j of each class is in that class alone, in ever fewer documents; class 0's are best.
    y = np.repeat([0, 1, 2], [120, 80, 40])
    blocks = [
        np.arange(size)[:, None] < top - np.arange(12)
        for size, top in [(120, 120), (80, 30), (40, 15)]
    ]
    X = sparse.block_diag([sparse.coo_array(block) for block in blocks])
    expected = {12 * c + j for c in range(3) for j in range(taken[c])}
    assert chosen(X, y, 12, class_shares=shares) == expected


def test_two_classes_each_pick_terms_that_they_have():
    X = np.array([[1, 1, 1, 0], [1, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 0]])
    assert chosen(X, list("aabb"), 2, class_shares=None) == {0, 1}
    assert chosen(X, list("aabb"), 2) == {0, 3}
    assert chosen(X, list("aabb"), 4) == {0, 1, 2, 3}


@pytest.mark.parametrize("limit", [0, 0.21, 0.47, 0.99])
@pytest.mark.parametrize("seed", range(3))
def test_redundant_terms_are_those_of_a_dense_greedy_search(limit, seed):
    X, y = corpus(seed, sizes=(31, 20, 10))
    X = np.c_[X, 3 * X][:, np.tile(np.ptp(np.sign(X), axis=0) > 0, 2)]
    correlations, expected = np.corrcoef(X.T > 0), []
    for term in np.argsort(-ChiSquareSelector().fit(X, y).scores_, kind="stable"):
        if not np.any(correlations[term, expected] > limit):
            expected.append(term)
    assert chosen(X, y, "all", class_shares=None, max_correlation=limit) == set(expected)
    assert chosen(X, y, 3, class_shares=None, max_correlation=limit) == set(expected[:3])


@pytest.mark.parametrize("seed", range(5))
def test_shares_are_those_of_a_dense_draft(seed):
    (X, y), sizes = corpus(seed, (31, 19, 11)), np.array([31, 19, 11])
    presence = np.array([(X[y == c] > 0).mean(axis=0) for c in range(3)])
    statistics = scipy_statistics(X, y).round(9) * (presence > (X > 0).mean(axis=0))
    taken, expected = np.zeros(3), set()
    for k in range(1, 13):
        turn = np.argmax(sizes / (taken + 0.5) * statistics.any(axis=1))
        expected.add(term := np.argmax(statistics[turn]))
        taken[turn] += 1
        statistics[:, term] = 0
        assert chosen(X, y, k) == expected


def test_a_class_passes_over_a_redundant_term_for_its_next_best():
    X = np.array(
        [[1, 2, 1, 0, 0], [1, 2, 0, 0, 0], [1, 1, 0, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 1, 1]]
    )
    assert chosen(X, list("aaabb"), 3) == {0, 1, 3}
    assert chosen(X, list("aaabb"), 3, max_correlation=0.9) == {0, 2, 3}


def test_memory_stays_within_twice_scikit_learns():
    X = random_counts(4000, 400_000, 50).astype(float)
    peaks = []
    for job in chi2, ChiSquareSelector().fit:
        tracemalloc.start()
        job(X, np.arange(4000) % 2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] <= 2 * peaks[0]


@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        ([[1, 0], [0, 1]], None, "needs each document's class label"),
        ([[1, 0], [0, 1]], ["a", "a"], "at least 2 classes"),
        ([[1, 0], [0, 1]], [0.5, 1.7], "continuous"),
        ([[0, 0], [0, -2]], [0, 1], "Negative.*row 1, column 1 .* is -2"),
        ([[1, 0], [0, np.nan]], [0, 1], "NaN"),
    ],
)
def test_bad_input(X, y, message):
    with pytest.raises(ValueError, match=message):
        ChiSquareSelector().fit(X, y)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"k": 0.5},
        {"class_shares": True},
        {"max_correlation": 1},
        {"weight_by_frequency": "no"},
    ],
)
def test_bad_parameters(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        ChiSquareSelector(**options).fit(*corpus())


@parametrize_with_checks([ChiSquareSelector(2), ChiSquareSelector(2, **REFINED)])
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or the array API check skips itself
    check(estimator)


def test_a_class_of_several_blocks_is_counted_whole():
    X = sparse.csr_array(np.random.default_rng(0).poisson(1.0, (2000, 1000)))
    assert X.nnz > Plan().cpu_tile_entries
    counts = contingency.count_class(X, np.arange(2000), with_occurrences=True)
    assert_allclose(counts.documents, (X > 0).sum(axis=0))
    assert_allclose(counts.occurrences, X.sum(axis=0))
