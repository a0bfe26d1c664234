"""Tables of distances that are sparse, shared or named, and metrics that need amounts."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist

from tests.promises.catalogue import OF_DISTANCES, make
from tests.reducers.support import assert_close, bent_sheet, cloud, on
from ufea_gpu import MDS, ClassicalMDS, load, metrics, save
from ufea_gpu.primitives import knn_graph

ROWS = bent_sheet(90)[0]
TABLE = cdist(ROWS, ROWS)


def test_pairs_that_a_sparse_table_lacks_are_missing_for_mds(backend):
    flat = bent_sheet(130)[1]
    mds = MDS(metric="precomputed", eps=1e-10, **on(backend)).fit(knn_graph(flat[:120], 15))
    placed = mds.transform(knn_graph(flat[:120], 15, queries=flat[120:]))
    assert procrustes(flat, np.r_[mds.embedding_, placed])[2] < 1e-8


def test_rows_with_the_same_few_links_are_no_copies():
    tree = sparse.coo_array((np.ones(14), (np.arange(1, 15), np.arange(14) // 2)), (15, 15))
    with_gaps = np.where((tree + tree.T + sparse.eye_array(15)).toarray(), 1 - np.eye(15), np.nan)
    model = MDS(metric="precomputed")
    assert_close(model.fit_transform(tree), model.fit_transform(with_gaps), 1e-9)


def test_methods_that_need_every_pair_refuse_a_neighbour_graph(backend):
    model = ClassicalMDS(metric="precomputed", **on(backend))
    graph = knn_graph(ROWS, 10)
    for use in (
        model.fit,
        model.fit(TABLE).transform,
        lambda table: metrics.trustworthiness(table, ROWS, metric="precomputed"),
    ):
        with pytest.raises(ValueError, match="stores no distance at row 0, column"):
            use(graph)


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize("part", [np.tril, np.triu, np.asarray])
def test_one_triangle_is_the_whole_table(variant, part, backend):
    options = {"metric": "precomputed"} | ({} if "mds" in variant else {"n_neighbors": 10})
    found = make(variant, backend, **options).fit_transform(sparse.csr_array(part(TABLE)))
    assert_close(found, make(variant, **options).fit_transform(TABLE), 1e-6)


@pytest.mark.parametrize("variant", ["classical-mds", "mds"])
def test_the_zeros_that_a_sparse_table_drops_are_still_zeros(variant, backend):
    rows = np.r_[ROWS, ROWS[:7]]
    table = cdist(rows, rows)
    model = make(variant, backend, metric="precomputed").fit(sparse.csr_array(table))
    assert_close(model.embedding_, make(variant, metric="precomputed").fit_transform(table), 1e-6)
    assert_close(model.transform(sparse.csr_array(table)), model.embedding_, 1e-6)


@pytest.mark.parametrize("variant", ["classical-mds", "mds"])
def test_a_table_that_was_edited_after_the_fit_is_not_read_or_saved(variant, tmp_path):
    table = TABLE.copy()
    model = make(variant, metric="precomputed").fit(table)
    assert_close(model.dissimilarity_matrix_, TABLE, 0)
    table[3, 4] = table[4, 3] = 9
    names = ["dissimilarity_matrix_", "explained_variance_ratio_", "goodness_of_fit_"]
    for name in names[:1] if variant == "mds" else names:
        with pytest.raises(ValueError, match="edited after the fit"):
            getattr(model, name)
    save(model, tmp_path / "model.ufea")
    loaded = load(tmp_path / "model.ufea")
    assert not hasattr(loaded, "dissimilarity_matrix_")
    assert_close(loaded.transform(TABLE), model.embedding_, 1e-6)


def test_the_parameters_of_a_metric_are_copied():
    variances = np.ones(3)
    model = ClassicalMDS(metric="seuclidean", metric_params={"V": variances}).fit(ROWS)
    variances[0] = 50
    assert_close(model.transform(ROWS), model.embedding_, 1e-9)


@pytest.mark.parametrize("variant", OF_DISTANCES)
def test_the_ids_of_a_distance_matrix_name_the_rows(variant):
    ids = tuple(f"site {number}" for number in range(len(TABLE)))
    matrix = SimpleNamespace(redundant_form=lambda: TABLE, shape=TABLE.shape, ids=ids)
    model = make(variant, metric="precomputed").set_output(transform="pandas")
    assert tuple(model.fit_transform(matrix).index) == ids
    assert tuple(model.transform(matrix).index) == ids


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize("metric", ["bray", "braycurtis", "jensenshannon", "jaccard", "dice"])
def test_a_metric_of_amounts_refuses_a_negative_one(variant, metric):
    counts = np.random.default_rng(0).poisson(1.5, (40, 30)).astype(float)
    model = make(variant, metric=metric).fit(counts)
    counts[6, 2] = -1.7
    for use in (model.fit, model.transform):
        with pytest.raises(ValueError, match=r"amounts, but row 6, column 2 .* is -1\.7"):
            use(counts)


def test_shares_under_landmarks_count_every_copy(backend):
    X = cloud(300)[np.random.default_rng(0).integers(0, 300, 900)]
    exact = ClassicalMDS(metric="manhattan").fit(X)
    model = ClassicalMDS(metric="manhattan", n_landmarks=80, **on(backend)).fit(X)
    np.testing.assert_allclose(
        model.explained_variance_ratio_, exact.explained_variance_ratio_, 0.02
    )
    np.testing.assert_allclose(model.goodness_of_fit_, exact.goodness_of_fit_, 0.02)


@pytest.mark.parametrize(
    ("metric", "n_copies"), [("manhattan", 0), ("cosine", 0), ("manhattan", 700)]
)
def test_shares_under_landmarks_are_those_of_all_rows(metric, n_copies):
    X = cloud(2000, 12)
    X[:n_copies] = X[0]
    exact = ClassicalMDS(metric=metric).fit(X)
    model = ClassicalMDS(metric=metric, n_landmarks=120).fit(X)
    found, expected = (
        each.eigenvalues_ / each.explained_variance_ratio_ for each in (model, exact)
    )
    np.testing.assert_allclose(found, expected, 0.02)
