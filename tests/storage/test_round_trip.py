import pickle
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from tests.promises.catalogue import CLASSES, EVERY, OF_DISTANCES, assert_close, make, rng
from tests.requirements import require_module
from ufea_gpu import PCA, load, save
from ufea_gpu.io.models.kinds import KINDS

from .examples import (
    EXAMPLES,
    LABELS,
    NEW,
    TRAINING,
    distances,
    example,
    frame,
    output_of,
    public_state,
    similarities,
    winner,
)


@pytest.fixture
def reloaded(path):
    def save_and_load(model):
        save(model, path)
        return load(path)

    return save_and_load


def assert_same_state(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_same_state(found[key], expected[key])
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same_state(*pair)
    elif sparse.issparse(expected):
        assert_same_state(found.toarray(), expected.toarray())
    elif isinstance(expected, np.ndarray | float):
        assert_array_equal(found, expected, strict=True)
    elif hasattr(expected, "__dict__") and not isinstance(expected, type):
        assert_same_state(vars(found), vars(expected))
    else:
        assert found == expected


@pytest.mark.parametrize("name", EXAMPLES)
def test_results_are_the_same_to_the_bit(name, reloaded):
    model, new = example(name)
    assert_array_equal(output_of(reloaded(model), new), output_of(model, new), strict=True)


@pytest.mark.parametrize("variant", EVERY)
def test_the_attributes_are_what_pickle_would_keep(variant, reloaded):
    model, _ = example(variant)
    loaded, unpickled = reloaded(model), pickle.loads(pickle.dumps(model))
    assert_same_state(public_state(loaded), public_state(unpickled))
    assert_same_state(public_state(loaded), public_state(model))


@pytest.mark.parametrize("name", ["pca", "ica", "invertible-kernel-pca", "autoencoder"])
def test_inverse_transform(name, reloaded):
    model, codes = example(name)[0], NEW[:, :2]
    assert_array_equal(reloaded(model).inverse_transform(codes), model.inverse_transform(codes))


@pytest.mark.parametrize("variant", CLASSES)
def test_sparse_float32_rows_with_duplicates(variant, reloaded):
    X = sparse.csr_matrix(np.r_[TRAINING, TRAINING[:3]], dtype=np.float32)
    model = make(variant).fit(X)
    assert_array_equal(reloaded(model).transform(X), model.transform(X), strict=True)


@pytest.mark.parametrize("variant", OF_DISTANCES)
@pytest.mark.parametrize(
    ("metric", "parameters", "form"),
    [
        ("precomputed", None, distances),
        ("precomputed", None, lambda rows: sparse.csr_array(distances(rows))),
        ("seuclidean", None, np.asarray),
        ("minkowski", {"p": np.inf}, np.asarray),
        ("minkowski", {"p": 3, "w": pd.Series([1.0, 2.0, 3.0])}, np.asarray),
    ],
)
def test_metrics(variant, metric, parameters, form, reloaded):
    model = make(variant, metric=metric, metric_params=parameters).fit(form(TRAINING))
    assert_array_equal(reloaded(model).transform(form(NEW)), model.transform(form(NEW)))


@pytest.mark.parametrize(
    ("variant", "options", "form"),
    [
        ("kernel-pca", {"kernel": "precomputed"}, similarities),
        ("kernel-pca", {"kernel": "linear", "k": None}, np.asarray),
        ("classical-mds", {"k": np.int64(3)}, np.asarray),
        ("pca", {"k": np.float32(0.8), "whiten": np.True_, "standardize": True}, np.asarray),
        ("isomap", {"radius": 1.5}, np.asarray),
        ("ica", {"w_init": [[1, 2], [0, 1]]}, np.asarray),
        ("mds", {"init": frame(TRAINING).iloc[:, :2]}, np.asarray),
        ("mds", {"weights": similarities(TRAINING), "eps": 1e-3}, np.asarray),
    ],
)
def test_a_loaded_model_transforms_and_refits_alike(variant, options, form, reloaded):
    model = make(variant, **options).fit(form(TRAINING))
    loaded, expected = reloaded(model), model.transform(form(NEW))
    assert_array_equal(loaded.transform(form(NEW)), expected)
    assert_close(clone(loaded).fit(form(TRAINING)).transform(form(NEW)), expected, 1e-9)


@pytest.mark.parametrize(
    ("variant", "options", "form"),
    [
        *[(variant, {}, np.asarray) for variant in [*OF_DISTANCES, "manhattan-mds", "lle"]],
        *[(variant, {"metric": "precomputed"}, distances) for variant in OF_DISTANCES],
        ("kernel-pca", {"fit_inverse_transform": True}, np.asarray),
        ("kernel-pca", {"kernel": "precomputed"}, similarities),
    ],
)
def test_landmarks(variant, options, form, reloaded):
    model = make(variant, n_landmarks=12, **options).fit(form(TRAINING))
    assert_array_equal(reloaded(model).transform(form(NEW)), model.transform(form(NEW)))


def test_partial_fit_goes_on_after_loading(reloaded):
    loaded = reloaded(make("pca").partial_fit(TRAINING[:9])).partial_fit(TRAINING[9:])
    assert_close(loaded.transform(NEW), example("pca")[0].transform(NEW), 1e-9)


@pytest.mark.parametrize("wrapper", [np.random.Generator, np.random.RandomState])
@pytest.mark.parametrize("bits", ["MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"])
def test_a_generator_goes_on_from_where_it_was(wrapper, bits, reloaded):
    generator = wrapper(getattr(np.random, bits)(3))
    generator.normal()
    loaded = reloaded(PCA(random_state=generator).fit(TRAINING))
    assert_array_equal(loaded.random_state.normal(size=5), generator.normal(size=5))


def test_column_names_and_set_output(reloaded):
    loaded = reloaded(make("isomap").set_output(transform="pandas").fit(frame(TRAINING)))
    assert list(loaded.transform(frame(NEW)).columns) == ["isomap0", "isomap1"]
    with pytest.raises(ValueError, match="feature names"):
        loaded.transform(frame(NEW).iloc[:, ::-1])
    pipeline, new = example("scaled-pipeline")
    pd.testing.assert_frame_equal(reloaded(pipeline).transform(new), pipeline.transform(new))


@pytest.mark.parametrize(
    "labels", [LABELS, pd.Categorical(LABELS), LABELS == "ill", TRAINING[:, 1]]
)
def test_a_winner_predicts_alike(labels, reloaded):
    model, new = winner(labels)
    assert_array_equal(reloaded(model).predict(new), model.predict(new), strict=True)


@dataclass(frozen=True)
class Pair:
    left: int
    right: int = 0

    @cached_property
    def adder(self):
        return lambda: self.left + self.right


def test_one_line_of_the_table_makes_a_class_storable(reloaded, monkeypatch):
    monkeypatch.setitem(KINDS, "pair", f"{__name__}:Pair")
    pair = Pair(1, 2)
    assert pair.adder() == 3  # now cached, and no part of the state
    assert reloaded(pair) == pair


def random_tree(generator, depth):
    leaves = [None, True, -(2**70), 0.1, np.nan, -np.inf, "é\ud800\n", np.uint8(7), np.float32(0.1)]
    leaves += [np.int64, frozenset({1, "a"}), {2.5}, np.array(["a", None]), np.array(["ab", "c"])]
    leaves += [np.zeros((0, 2)), np.array(1.5), generator.random((4, 3)).T[::2], {"array": 0}]
    if not depth:
        return leaves[generator.integers(len(leaves))]
    items = [random_tree(generator, generator.integers(depth)) for _ in range(4)]
    return [items, tuple(items), dict(zip([0, "0", (1, "a"), None], items, strict=True))][
        generator.integers(3)
    ]


@pytest.mark.parametrize("seed", range(10))
def test_any_plain_state_comes_back(seed, reloaded):
    model = PCA().fit(TRAINING)
    model.notes = random_tree(rng(seed), 4)
    assert_same_state(reloaded(model).notes, model.notes)


def test_shared_rows_are_stored_once_and_the_bytes_repeat(path):
    model, _ = example("mds")
    save(model, path)
    first = path.read_bytes()
    assert first.count(TRAINING.tobytes()) == 1
    save(load(path), path)
    assert path.read_bytes() == first
    with ZipFile(path) as archive:
        assert {name.partition(".")[2] for name in archive.namelist()} == {"json", "npy"}


def test_a_pipeline_forgets_its_cache_of_pickles(reloaded, tmp_path):
    assert reloaded(make_pipeline(PCA(), memory=str(tmp_path)).fit(TRAINING)).memory is None


CPU_ONLY = """
import pathlib, sys, warnings
import numpy as np

class Without:
    def find_spec(self, name, *_):
        if name in ("torch", "cupy", "pandas", "matplotlib"):
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Without())
warnings.filterwarnings("ignore", "Using the fitted model on the CPU")
from ufea_gpu import load
folder = pathlib.Path(sys.argv[1])
for path in folder.glob("*.ufea"):
    np.save(path.with_suffix(".npy"), load(path).transform(np.load(folder / "new.npy")))
"""


def test_models_of_torch_and_cupy_work_without_them_or_pandas(tmp_path, stand_in):
    torch, cupy = require_module("torch"), require_module("cupy")
    start = torch.tensor(TRAINING[:, :2], requires_grad=True)
    on_torch = {"backend": "torch", "device": torch.device("cpu")}
    models = {
        "torch-start": make("mds", init=start).fit(TRAINING),
        "cupy-start": make("ica", w_init=cupy.eye(2)).fit(TRAINING),
    }
    for variant in CLASSES:
        models[f"torch-{variant}"] = (
            make(variant).set_params(**on_torch).fit(torch.tensor(TRAINING))
        )
        models[f"cupy-{variant}"] = make(variant).set_params(backend="cupy").fit(TRAINING)
    for name, model in models.items():
        save(model, tmp_path / f"{name}.ufea")
    np.save(tmp_path / "new.npy", NEW)
    subprocess.run([sys.executable, "-c", CPU_ONLY, tmp_path], check=True)
    for name, model in models.items():
        assert_close(np.load(tmp_path / f"{name}.npy"), model.transform(NEW), 1e-7)
