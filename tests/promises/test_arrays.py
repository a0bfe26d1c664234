"""Array type in, same type out; and where the work runs."""

import pickle
import sys
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy import sparse

from tests.requirements import require_module, require_stand_in
from ufea_gpu import Autoencoder, BackendUnavailableError
from ufea_gpu.backends import backend_of, load_backend, to_host

from .catalogue import CLASSES, EVERY, EXACT, assert_close, embed, make, noisy_roll, rng


@pytest.mark.parametrize("name", CLASSES)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_result_lives_where_the_input_does(name, dtype, backend):
    host = noisy_roll(50).astype(dtype)
    X, model = backend.asarray(host.copy()), make(name)
    for result in (model.fit_transform(X), model.transform(X)):
        assert type(result) is type(X)
        assert result.dtype == X.dtype
        assert backend_of(result).label == backend.label
    assert (model.backend_, model.device_) == (backend.name, backend.label)
    np.testing.assert_array_equal(to_host(X), host)


@pytest.mark.parametrize("name", ["pca", "isomap"])
def test_a_named_backend_still_answers_in_the_input_library(name, backend):
    X = backend.asarray(noisy_roll(50))
    for other in ("numpy", "torch"):
        require_module(other)
        result = embed(name, X, backend=load_backend(other, "cpu"))
        assert type(result) is type(X)
        assert_close(to_host(result), embed(name, noisy_roll(50)), 1e-9)


def _read_only(X, _):
    X = X.copy()
    X.flags.writeable = False
    return X


def _mapped(X, folder):
    np.save(folder / "rows.npy", X)
    return np.load(folder / "rows.npy", mmap_mode="r")


def _unsorted_csr(X, _):
    """Each value stored as two halves, with the columns in reverse."""
    columns = np.tile(np.arange(X.shape[1])[::-1], 2 * len(X))
    halves = np.tile(X[:, ::-1] / 2, 2).ravel()
    return sparse.csr_matrix((halves, columns, np.arange(len(X) + 1) * 2 * X.shape[1]), X.shape)


LAYOUTS = {
    "read-only": _read_only,
    "fortran": lambda X, _: np.asfortranarray(X),
    "strided": lambda X, _: np.repeat(X[::-1], 2, axis=1)[::-1, ::2],
    "big-endian": lambda X, _: X.astype(">f8"),
    "mapped": _mapped,
    "list": lambda X, _: X.tolist(),
    "dataframe": lambda X, _: require_module("pandas").DataFrame(X),
    "csr": lambda X, _: sparse.csr_array(X),
    "coo": lambda X, _: sparse.coo_matrix(X),
    "unsorted-csr": _unsorted_csr,
    "float16": lambda X, _: X.astype(np.float16),
    "uint8": lambda X, _: X.astype(np.uint8),
}


def _for_counts(name, backend=None):
    return make(name, backend, **{"gamma": "scale"} if name == "kernel-pca" else {})


def _counts(n_rows=40):
    return np.maximum(np.round(noisy_roll(n_rows) * 200), 0).clip(max=255)


@pytest.mark.parametrize("name", CLASSES)
def test_any_layout_is_as_the_plain_array(name, backend, tmp_path):
    X = _counts()
    expected = _for_counts(name, backend).fit_transform(X)
    for layout, convert in LAYOUTS.items():
        given = convert(X, tmp_path)
        before = pickle.dumps(given)
        model = _for_counts(name, backend)
        found = model.fit_transform(given)
        assert (type(found), found.dtype) == (np.ndarray, np.float64), layout
        assert_close(found, expected, 1e-6)
        assert_close(model.transform(given), expected, 1e-6)
        assert layout == "unsorted-csr" or sparse.issparse(given) or pickle.dumps(given) == before
    unsorted = _unsorted_csr(X, None)
    model.fit(unsorted)
    np.testing.assert_array_equal(unsorted.data, _unsorted_csr(X, None).data)


@pytest.mark.parametrize("name", CLASSES)
def test_booleans_are_numbers(name):
    X = rng().random((50, 12)) < 0.4
    np.testing.assert_array_equal(embed(name, X), embed(name, X.astype(float)))


@pytest.mark.parametrize("name", CLASSES)
def test_tensors_of_any_kind(name):
    torch, X = require_module("torch"), _counts()
    expected, plain = _for_counts(name).fit_transform(X), torch.tensor(X)
    for tensor in (
        plain.clone().requires_grad_(),
        plain.bfloat16(),
        plain.int(),
        plain.to_sparse(),
        plain.bfloat16().to_sparse(),
    ):
        with torch.inference_mode(), torch.autocast("cpu"):
            found = _for_counts(name).fit_transform(tensor)
        assert not found.requires_grad
        assert_close(found.numpy(), expected, 1e-5)


@pytest.mark.parametrize("variant", EXACT)
def test_dense_and_sparse_rows_mix_between_fit_and_transform(variant):
    X, new = _counts(60), _counts(70)[60:] + 0.5
    expected = _for_counts(variant).fit(X).transform(new)
    assert_close(_for_counts(variant).fit(X).transform(sparse.csr_array(new)), expected, 1e-6)
    assert_close(_for_counts(variant).fit(sparse.csr_array(X)).transform(new), expected, 1e-6)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("variant", ["pca", "mds", "kernel-pca", "isomap", "lle", "ica"])
def test_wide_sparse_input_stays_sparse(variant):
    X = sparse.random_array((250, 400_000), density=1e-4, rng=rng(), format="csr")
    X = sparse.hstack([sparse.csr_array(noisy_roll(250) * 20), X], "csr")
    tracemalloc.start()
    make(variant).fit(X).transform(X[:20])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.4 * 8 * np.prod(X.shape)


@pytest.mark.parametrize("variant", EVERY)
def test_a_model_from_a_gpu_works_without_one(variant):
    X, new = noisy_roll(50), noisy_roll(5, seed=5)
    device = "cuda:0" if variant == "autoencoder" else "cuda:1"  # the stand-in's torch has one
    with require_stand_in().installed():
        model = make(variant, load_backend("cupy", device)).fit(X)
        expected, stored = model.transform(new), pickle.dumps(model)
    assert model.device_ == device
    assert not any(name in stored for name in (b"cupy_backend", b"stand_in", b"torch"))
    with pytest.warns(UserWarning, match="on the CPU instead"):
        found = pickle.loads(stored).set_params(device="cuda:99").transform(new)
    assert_close(found, expected, 1e-6)


class RefusesTorch:
    @staticmethod
    def find_spec(name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'")


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    monkeypatch.setattr(sys, "meta_path", [RefusesTorch, *sys.meta_path])
    monkeypatch.setitem(sys.modules, "ufea_gpu.backends.torch_backend", None)


def test_a_missing_backend_is_an_error_with_the_install_command(without_torch):
    with pytest.raises(BackendUnavailableError, match="pip install torch"):
        make("pca", backend=None).set_params(backend="torch").fit(noisy_roll(20))
    with pytest.raises(BackendUnavailableError, match=r"autoencoder.*pip install torch"):
        Autoencoder().fit(noisy_roll(20))


def test_a_trained_autoencoder_needs_no_torch(request):
    X, model = noisy_roll(50), make("autoencoder")
    expected, stored = model.fit_transform(X), pickle.dumps(model)
    request.getfixturevalue("without_torch")
    np.testing.assert_array_equal(pickle.loads(stored).transform(X), expected)


def test_training_away_from_the_gpu_is_announced(stand_in, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    model = make("autoencoder", load_backend("cupy"))
    with warnings.catch_warnings(), pytest.warns(UserWarning, match="autoencoder on the CPU"):
        model.fit(noisy_roll(50))
