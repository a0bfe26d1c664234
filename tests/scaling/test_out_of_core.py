"""Tables on disk, tables too large for the GPU, and wide sparse ones."""

import numpy as np
import pytest
from scipy import sparse

from tests.primitives.samples import peak_bytes
from tests.promises.catalogue import CLASSES, assert_close, embed, gauss, make, rng
from ufea_gpu import PCA, Plan
from ufea_gpu.backends import HOST
from ufea_gpu.data import SparseRows, StreamedRows
from ufea_gpu.data.inputs import rows_on
from ufea_gpu.primitives.pairwise import Metric

STREAMING = ["pca", "ica", "autoencoder"]
SMALL_TILES = Plan(cpu_tile_entries=2**14)


@pytest.fixture
def small_chunks(set_costs):
    set_costs(CHUNK_ENTRIES=2**14, KEPT_ENTRIES=100)


@pytest.fixture
def never_whole(monkeypatch):
    monkeypatch.setattr(StreamedRows, "values", property(lambda _: pytest.fail("loaded whole")))


def sources(n_rows, n_columns):
    mixed = rng().laplace(size=(n_rows, 2)) * [9, 5] @ rng(1).normal(size=(2, n_columns))
    return np.clip(mixed + rng(2).normal(128, 1, mixed.shape), 0, 255).round()


def on_disk(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


@pytest.mark.usefixtures("never_whole")
@pytest.mark.parametrize(("dtype", "order"), [("u1", "C"), ("f4", "F"), (">f8", "C")])
@pytest.mark.parametrize("shape", [(900, 40), (40, 900)])
@pytest.mark.parametrize("name", ["pca", "ica"])
def test_a_file_gives_the_result_in_memory(
    name, shape, dtype, order, backend, tmp_path, small_chunks
):
    X = np.asarray(sources(*shape), dtype, order)
    found, expected = embed(name, on_disk(X, tmp_path), backend, plan=SMALL_TILES), embed(name, X)
    assert (type(found), found.dtype) == (np.ndarray, expected.dtype)
    assert_close(found, expected, 1e-6)


@pytest.mark.usefixtures("never_whole")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", STREAMING)
def test_a_fit_holds_a_small_part_of_the_file(name, tmp_path, small_chunks):
    X = on_disk(sources(60_000, 50).astype("u1"), tmp_path)
    model = make(name, plan=SMALL_TILES, **{"max_epochs": 1} if name == "autoencoder" else {}).fit(
        X[:50]
    )
    assert peak_bytes(lambda: model.fit(X)) < 0.25 * 8 * X.size
    rebuilt = model.inverse_transform(model.transform(X[:500]))
    assert np.mean((rebuilt - X[:500]) ** 2) < 1.5


@pytest.mark.usefixtures("never_whole")
@pytest.mark.parametrize("name", CLASSES)
def test_every_transform_reads_chunks(name, tmp_path, small_chunks):
    X = gauss(1000, 40)
    model = make(name, plan=SMALL_TILES, **{"gamma": "scale"} if name == "kernel-pca" else {}).fit(
        X[:100]
    )
    found = model.transform(on_disk(X, tmp_path))
    assert_close(found, model.set_params(plan=None).transform(X), 1e-6)


def test_a_bad_cell_is_named_by_its_row_in_the_file(tmp_path, small_chunks):
    X = gauss(1000, 40)
    model = make("isomap", metric="cosine", plan=SMALL_TILES).fit(X[:100])
    for value, message in [(0, "Row 977 is all zeros"), (np.nan, "NaN at row 977")]:
        X[977] = value
        with pytest.raises(ValueError, match=message):
            model.transform(on_disk(X, tmp_path))


@pytest.mark.parametrize("name", ["pca", "ica"])
def test_rows_larger_than_the_gpu_stream_through_it(name, stand_in, small_chunks):
    X = sources(20_000, 30)
    stand_in.free_bytes = X.nbytes // 2
    model = make(name).set_params(backend="cupy", plan=SMALL_TILES)
    assert_close(model.fit_transform(X), embed(name, X), 1e-6)
    assert model.backend_ == "cupy"


@pytest.mark.parametrize("name", ["pca", "classical-mds", "kernel-pca", "isomap", "laplacian"])
def test_wide_sparse_rows_stay_sparse(name):
    n_rows, n_columns = 1500, 100_000
    words = (np.arange(n_rows)[:, None] + rng().integers(0, 60, (n_rows, 30))) * 61
    X = sparse.csr_array(
        (np.ones(words.size), words.ravel(), np.arange(0, words.size + 1, 30)), (n_rows, n_columns)
    )
    model = make(name, **{} if name == "pca" else {"n_landmarks": 300})
    assert peak_bytes(lambda: model.fit(X)) < 0.25 * 8 * n_rows * n_columns
    assert model.transform(X[:5]).shape == (5, 2)


def test_a_result_too_large_is_refused():
    model = PCA(1, plan=Plan(memory_limit=1e9)).fit(gauss(20, 2000))
    with pytest.raises(MemoryError, match="1,000,000 x 2,000"):
        model.inverse_transform(np.zeros((10**6, 1)))


def words(n_rows, seed):
    X = sparse.random_array((n_rows, 5000), density=0.01, rng=rng(seed), format="lil")
    X[:, 7] = 50 + rng(seed).random((n_rows, 1))  # which every row has, far from zero
    X[1] = X[[0]] * (1 + 1e-7)
    return X.tocsr()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mds", {}),
        ("isomap", {"metric": "cosine"}),
        ("kernel-pca", {}),
        ("kernel-pca", {"kernel": "poly"}),
    ],
)
def test_wide_sparse_queries_are_multiplied_as_they_are(name, options, monkeypatch, small_chunks):
    X, new, inner = words(150, 0), words(40, 1), SparseRows.inner
    expected = make(name, n_landmarks=60, **options).fit(X.toarray()).transform(new.toarray())

    def only_of_few_directions(rows, block, *span):
        assert len(block) <= 2 or block.shape[1] < 5000
        return inner(rows, block, *span)

    model = make(name, n_landmarks=60, plan=SMALL_TILES, **options).fit(X)
    monkeypatch.setattr(SparseRows, "inner", only_of_few_directions)
    assert_close(model.transform(new), expected, 1e-5)


def test_a_sparse_kernel_and_column_variances_need_no_dense_table():
    size = 6000
    band = sparse.diags_array([1.0] * 199, offsets=range(-99, 100), shape=(size, size))
    model = make("kernel-pca", kernel="precomputed", n_landmarks=100)
    assert peak_bytes(lambda: model.fit(band)) < 0.3 * 8 * size**2
    rows = rows_on(HOST, band.tocsr())
    assert peak_bytes(lambda: Metric.fit("seuclidean", None, rows)) < 0.3 * 8 * size**2
