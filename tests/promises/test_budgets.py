"""On a GPU the rows go up once and the result comes down once, and the host seldom waits."""

import pickle
from itertools import compress

import numpy as np
import pytest
from scipy import sparse

from ufea_gpu import Plan, load, save

from .catalogue import EXACT, assert_close, make, rng

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

WIDTH, SIZES = 9, (260, 780)
FEW_STEPS = {name: {"max_iter": 3} for name in ["mds", "sammon", "nonmetric", "ica"]}
FEW_STEPS["nonmetric"]["n_init"] = 1  # each random start is drawn on the host
LARGEST_SMALL = 81  # the longer side of a Lanczos basis's projected matrix
KNOTS = 1000  # of the curve that non-metric MDS keeps, beside the origin


@pytest.fixture(autouse=True)
def _no_factorization(set_costs):
    """A sparse LU is on the host, by design."""
    set_costs(LU_ENTRY_SECONDS=np.inf)


def rows(n, dtype="float64", seed=0):
    return (rng(seed).uniform(size=(n, WIDTH)) * np.linspace(3, 1, WIDTH)).astype(dtype)


def on_gpu(variant, limits=None, **options):
    plan = Plan(**limits or {})
    return make(variant, **FEW_STEPS.get(variant, {}) | options).set_params(
        backend="cupy", plan=plan
    )


def large(shapes):
    """Keep the shapes that can grow with the rows."""
    sides = [max(shape, default=0) for shape in shapes]
    is_large = [side > LARGEST_SMALL and side not in (KNOTS, KNOTS + 1) for side in sides]
    return list(compress(shapes, is_large))


@pytest.mark.parametrize("variant", EXACT)
def test_a_fit_moves_only_the_rows_and_the_result_and_waits_no_more_for_more_rows(
    variant, stand_in
):
    waits = []
    for n in SIZES:
        stand_in.reset()
        on_gpu(variant).fit_transform(rows(n))
        assert large(stand_in.shapes_up) == [(n, WIDTH)]
        assert large(stand_in.shapes_down) == [(n, 2)]
        waits.append(stand_in.waits)
    assert max(waits) < 150
    assert waits[1] < 1.5 * waits[0]


@pytest.mark.parametrize("variant", ["pca", "manhattan-mds", "mds", "kernel-pca", "isomap"])
def test_so_does_a_float32_fit(variant, stand_in):
    on_gpu(variant).fit_transform(rows(600, "float32"))
    assert large(stand_in.shapes_up) == [(600, WIDTH)]
    assert large(stand_in.shapes_down) == [(600, 2)]


@pytest.mark.parametrize("variant", ["pca", "mds", "kernel-pca", "isomap", "lle", "laplacian"])
def test_sparse_rows_on_the_device_stay_there(variant, stand_in):
    import cupy
    from cupyx.scipy.sparse import csr_matrix

    X = rows(260) * (rng(1).random((260, WIDTH)) < 0.7)
    host = sparse.csr_array(X)
    parts = tuple(map(cupy.asarray, (host.data, host.indices, host.indptr)))
    table = csr_matrix(parts, shape=X.shape)
    stand_in.reset()
    Y = on_gpu(variant).fit_transform(table)
    assert large(stand_in.shapes_up + stand_in.shapes_down) == []
    assert_close(Y.get(), on_gpu(variant).set_params(backend="numpy").fit_transform(X), 1e-5)


@pytest.mark.parametrize("variant", [name for name in EXACT if name != "ica"])
def test_waits_do_not_grow_with_tiles(variant, stand_in):
    """ICA reads the sums of each tile, which on a GPU holds tens of millions of values."""
    waits, X = [], rows(260)
    for entries in (2**28, 2**11):
        stand_in.reset()
        on_gpu(variant, {"gpu_tile_entries": entries, "cpu_tile_entries": 2**10}).fit(X)
        waits.append(stand_in.waits)
    n_panels = -(-len(X) // 16)  # each of which is searched for paths until they settle
    n_panels += 3 * 4  # and 32 landmarks' paths, in each graph that is tried for short circuits
    assert waits[1] <= waits[0] + (n_panels if variant == "isomap" else 2)


@pytest.mark.parametrize(
    ("variant", "in_a_step"), [("mds", 2), ("sammon", 2), ("nonmetric", 4), ("ica", 2)]
)
def test_a_step_waits_only_for_its_few_small_results(variant, in_a_step, stand_in):
    endless, waits, steps = {"tol" if variant == "ica" else "eps": 0}, [], []
    for max_iter in (2, 12):
        stand_in.reset()
        model = on_gpu(variant, max_iter=max_iter, **endless).fit(rows(60))
        waits.append(stand_in.waits)
        steps.append(model.n_iter_)
    assert steps == [2, 12]
    assert waits[1] - waits[0] <= 10 * in_a_step


@pytest.mark.parametrize("variant", [*EXACT, "autoencoder"])
def test_transform_uploads_only_its_input(variant, stand_in):
    model, new = on_gpu(variant).fit(rows(120)), rows(5, seed=1)
    model.transform(new)
    stand_in.reset()
    model.transform(new)
    assert stand_in.shapes_up == [new.shape]
    assert stand_in.bytes_downloaded <= 5 * 2 * 8 + 64


@pytest.mark.parametrize("variant", ["pca", "kernel-pca", "isomap"])
def test_a_loaded_model_goes_to_the_device_once(variant, stand_in, tmp_path):
    save(on_gpu(variant).fit(rows(120)), tmp_path / "model.ufea")
    model, new = load(tmp_path / "model.ufea"), rows(5, seed=1)
    model.transform(new)
    stand_in.reset()
    model.transform(new)
    assert stand_in.shapes_up == [new.shape]


def test_the_autoencoder_waits_once_an_epoch_and_moves_no_more_for_more_epochs(stand_in):
    def cost(n, epochs):
        model = on_gpu("autoencoder", max_epochs=epochs, n_iter_no_change=99, batch_size=16)
        stand_in.reset()
        model.fit(rows(n))
        return stand_in.waits, stand_in.uploads

    cost(260, 1)  # which opens torch
    waits, uploads = cost(260, 2)
    assert cost(260, 5) == cost(780, 5) == (waits + 3, uploads)


@pytest.mark.parametrize("variant", EXACT)
def test_the_state_stays_until_it_is_moved(variant, stand_in):
    n, new = 300, rows(5, seed=1)
    model = on_gpu(variant).fit(rows(n))
    expected = model.transform(new)
    assert 0 < stand_in.pool.used_bytes() < 8 * n * n / 3  # no n x n matrix, even a packed one
    assert b"gpu_stand_in" not in pickle.dumps(model)

    assert model.to_cpu() is model
    assert stand_in.pool.used_bytes() == 0
    stand_in.reset()
    assert_close(model.transform(new), expected, 1e-7)
    assert stand_in.bytes_moved == 0
