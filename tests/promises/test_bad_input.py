"""Bad input gets one clear error that names the cause."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

from tests.requirements import require_module
from ufea_gpu import Plan
from ufea_gpu.backends import HOST
from ufea_gpu.primitives.pairwise import Pairwise

from .catalogue import CLASSES, EVERY, OF_DISTANCES, assert_close, embed, gauss, make, noisy_roll


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_value_is_named_with_its_cell(name, value, word, backend):
    X, model = gauss(30), make(name, backend)
    model.fit(X)
    X[17, 3] = value
    for given in (X, backend.asarray(X), sparse.csr_array(X)):
        for call in (model.transform, model.fit):
            with pytest.raises(ValueError, match=f"{word} at row 17, column 3"):
                call(given)


def _with_cell(value, dtype=object):
    X = gauss(30).astype(dtype)
    X[17, 3] = value
    return X


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (_with_cell("n/a"), "row 17, column 3 .* is 'n/a'"),
        (_with_cell("n/a").tolist(), "row 17, column 3"),
        (_with_cell(None), "row 17, column 3"),
        (_with_cell(2j, complex), "row 17, column 3.*Complex"),
        (np.ma.masked_equal(_with_cell(-999, float), -999), "row 17, column 3"),
        (np.empty((0, 4)), "0 sample"),
        (np.empty((4, 0)), "0 feature"),
        (np.arange(9.0), "2D array"),
        (np.ones((3, 3, 3)), "dim 3"),
        ([[1, 2], [3]], "inhomogeneous"),
        (gauss(1), "at least 2 rows"),
    ],
)
def test_what_is_no_table_of_numbers(name, X, message):
    with pytest.raises(ValueError, match=message):
        embed(name, X)


def test_text_and_gaps_in_a_dataframe():
    frame = require_module("pandas").DataFrame(gauss(30), columns=list("abcde"))
    with pytest.raises(ValueError, match=r"row 0, column 5 .* is 'x'"):
        embed("pca", frame.assign(label="x"))
    nullable = frame.convert_dtypes()
    nullable.iloc[4, 2] = None
    with pytest.raises(ValueError, match="NaN at row 4, column 2"):
        embed("pca", nullable)


def test_device_arrays_of_the_wrong_kind(backend):
    for X, message in [(np.arange(9.0), "2D array"), (np.ones((4, 4), complex), "Complex")]:
        with pytest.raises(ValueError, match=message):
            embed("pca", backend.asarray(X))


@pytest.mark.parametrize("name", CLASSES)
def test_other_columns_at_transform(name, backend):
    with pytest.raises(ValueError, match=r"4 features.*expecting 5"):
        make(name, backend).fit(gauss(30)).transform(backend.asarray(gauss(30, 4)))


@pytest.mark.parametrize("variant", EVERY)
def test_no_variance(variant, backend):
    for X in (np.ones((250, 4)), np.full((9, 4), 0.1, "f4"), sparse.csr_array((9, 4))):
        with pytest.raises(ValueError, match="no variance"):
            embed(variant, X, backend)


@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize("k", [0, -1, 31, 2.5, "2", True])
def test_impossible_components(variant, k):
    with pytest.raises(ValueError, match=r"n_components must be an integer from 1 to \d+"):
        embed(variant, gauss(30), k=k)


@pytest.mark.parametrize(
    ("variant", "options", "message"),
    [
        ("hessian", {"n_neighbors": 5}, "n_neighbors .* from 6 to 29"),
        ("ltsa", {"n_neighbors": 2}, "n_neighbors .* from 3 to 29"),
        ("isomap", {"n_neighbors": 30}, "n_neighbors .* from 1 to 29"),
        ("isomap", {"n_neighbors": 5, "radius": 1.0}, "Both n_neighbors and radius"),
        ("isomap", {"metric": "nearby"}, "metric='nearby' cannot be used"),
        ("laplacian", {"sigma": 0}, "sigma must be a finite number above 0"),
        ("laplacian", {"sigma": 1e-9}, "every weight is zero"),
        ("laplacian", {"affinity": "rbf"}, "affinity must be one of"),
        ("lle", {"method": "fast"}, "method must be one of"),
        ("lle", {"reg": np.nan}, "reg must be a finite number"),
        ("kernel-pca", {"gamma": -1}, "gamma must be"),
        ("mds", {"init": np.ones((3, 2))}, r"init must have the shape \(30, 2\)"),
        ("mds", {"weights": "kruskal"}, "weights must be one of"),
        ("mds", {"metric": False}, "Pass metric_mds=False"),
        ("ica", {"fun": "tanh"}, "fun must be one of"),
        ("pca", {"whiten": "yes"}, "whiten must be one of"),
        ("pca", {"random_state": "seed"}, "random_state must be"),
        ("pca", {"device": "gpu"}, "device must be"),
        ("autoencoder", {"hidden_layers": (0,)}, "hidden_layers"),
        ("autoencoder", {"loss": "bce"}, "from 0 to 1, but row 0, column 1"),
    ],
)
def test_impossible_parameters(variant, options, message):
    with pytest.raises(ValueError, match=message):
        embed(variant, gauss(30), **options)


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize(
    ("cells", "value", "message"),
    [
        (([17], [3]), 9.0, "symmetric, but row (17, column 3|3, column 17)"),
        (([3, 17], [17, 3]), -1.0, "negative, but row 3, column 17 is -1"),
        (([5], [5]), 1.0, "zero diagonal, but row 5, column 5"),
    ],
)
def test_a_bad_distance_table_is_named_with_a_cell(variant, cells, value, message, backend):
    table = squareform(pdist(noisy_roll(40)))
    table[cells] = value
    with pytest.raises(ValueError, match=message):
        embed(variant, table, backend, metric="precomputed")


@pytest.mark.parametrize("variant", OF_DISTANCES)
def test_rounding_in_a_table_is_accepted(variant, backend):
    table = squareform(pdist(noisy_roll(40)))
    rough = table + np.random.default_rng(0).normal(0, 1e-9, table.shape)
    found = embed(variant, rough, backend, metric="precomputed")
    assert_close(found, embed(variant, table, metric="precomputed"), 1e-5)
    with pytest.raises(ValueError, match="must be square"):
        embed(variant, table[:-1], backend, metric="precomputed")


@pytest.mark.parametrize("variant", ["manhattan-mds", "mds", "nonmetric", "isomap"])
def test_too_big_is_refused_before_any_distance(variant, backend, monkeypatch):
    monkeypatch.setattr(Pairwise, "ops", lambda *_: pytest.fail("the work began"))
    with pytest.raises(MemoryError, match=r"40,000 rows needs [\d.]+ GB.* 2.0 GB free.*landmarks"):
        embed(variant, gauss(40_000), backend, n_landmarks=None, plan=Plan(memory_limit=2e9))


def test_a_million_rows_are_refused_on_this_machine():
    assert HOST.free_memory() < 4e12
    with pytest.raises(MemoryError, match="1,000,000 rows"):
        embed("mds", gauss(1_000_000), n_landmarks=None)
