"""Every reducer is a well-behaved estimator with a true ``transform``."""

import logging
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from tests.requirements import require_module
from ufea_gpu.reducers.base import Reducer
from ufea_gpu.reducers.state import Fitted

from .catalogue import CLASSES, EVERY, EXACT, LOCAL, assert_close, embed, gauss, make, noisy_roll


@pytest.mark.parametrize("variant", EVERY)
def test_a_training_row_gets_its_fitted_coordinates(variant, backend):
    X, model = noisy_roll(90), make(variant, backend)
    fitted = model.fit_transform(X)
    assert model.backend_ == backend.name
    assert_close(model.transform(X[::-3]), fitted[::-3], 1e-7)


@pytest.mark.parametrize("variant", EVERY)
def test_a_row_does_not_depend_on_its_batch(variant, backend):
    model, new = make(variant, backend).fit(noisy_roll(90)), noisy_roll(8, seed=5)
    with_outlier = model.transform(np.r_[new, [[40.0, 0, 0]]])[:-1]
    alone = np.concatenate([model.transform(row[None]) for row in new[:3]])
    assert_close(alone, with_outlier[:3], 1e-7)


@pytest.mark.parametrize("variant", EVERY)
def test_new_rows_land_beside_their_neighbours(variant):
    X, model = noisy_roll(300), make(variant)
    fitted = model.fit_transform(X)
    assert_close(model.transform(X + 0.002), fitted, 0.1)


@pytest.mark.parametrize("variant", EXACT)
@pytest.mark.parametrize("n_rows", [60, 260])  # below and above the dense eigensolver's limit
def test_every_backend_gives_the_same_answer(variant, n_rows, backend):
    X, new = noisy_roll(n_rows), noisy_roll(5, seed=5)
    model, reference = make(variant, backend), make(variant)
    assert_close(model.fit_transform(X), reference.fit_transform(X), 1e-6)
    assert_close(model.transform(new), reference.transform(new), 1e-6)


@pytest.mark.parametrize("variant", EVERY)
def test_the_largest_entry_of_each_axis_is_positive(variant):
    for seed in range(3):
        model = make(variant)
        Y = model.fit_transform(noisy_roll(80, seed))
        axes = model.components_.T if variant == "pca" else Y
        assert (axes[np.abs(axes).argmax(axis=0), [0, 1]] > 0).all()


@pytest.mark.parametrize("variant", [*LOCAL, "laplacian"])
def test_axes_are_ready_for_a_classifier(variant):
    Y = embed(variant, noisy_roll(120))
    np.testing.assert_allclose([Y.mean(axis=0), Y.std(axis=0)], [[0, 0], [1, 1]], atol=1e-12)


@pytest.mark.parametrize(
    ("variant", "k", "n_rows", "expected"),
    [("isomap", 2, 60, 10), ("laplacian", 2, 7, 6), ("hessian", 4, 60, 15), ("ltsa", 12, 60, 13)],
)
def test_default_neighbours_suit_the_method_and_the_rows(variant, k, n_rows, expected):
    assert make(variant, k=k).fit(gauss(n_rows, 12)).n_neighbors_ == expected


@pytest.mark.parametrize("name", CLASSES)
def test_grid_search_over_a_pipeline(name):
    X, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), make(name), SVC())
    grid = {f"{pipeline.steps[1][0]}__n_components": [1, 3]}
    assert GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y).best_score_ > 0.85


@pytest.mark.parametrize("name", CLASSES)
def test_dataframes_out_on_request(name):
    frame = require_module("pandas").DataFrame(noisy_roll(50), range(50, 100), list("abc"))
    model = make(name).set_output(transform="pandas")
    result = model.fit_transform(frame)
    assert list(result.index) == list(frame.index)
    assert list(result.columns) == [f"{type(model).__name__.lower()}{axis}" for axis in (0, 1)]
    with pytest.raises(ValueError, match="same order"):
        model.transform(frame[list("cab")])


@pytest.mark.parametrize("variant", EVERY)
def test_a_model_keeps_its_own_copy_and_pickles(variant):
    X, new = noisy_roll(60), noisy_roll(5, seed=5)
    model = make(variant)
    returned = model.fit_transform(X)
    expected = model.transform(new)
    X[:], returned[:] = 0, 0
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).transform(new), expected)


@pytest.mark.parametrize("variant", EVERY)
@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_a_failed_refit_leaves_the_earlier_fit_whole(variant, failure, monkeypatch):
    X, model = noisy_roll(60), make(variant)
    expected = model.fit_transform(X)
    finish = type(model)._fit

    def fail_at_the_end(self, *args, **options):
        finish(self, *args, **options)
        raise failure

    monkeypatch.setattr(type(model), "_fit", fail_at_the_end)
    fresh = clone(model)
    for fitting in (model, fresh):
        with pytest.raises(failure):
            fitting.fit(gauss(40))
    assert_close(model.transform(X), expected, 1e-7)
    with pytest.raises(NotFittedError):
        fresh.transform(X)


def test_a_refit_on_affinities_forgets_the_earlier_rows():
    X, weights = gauss(30), np.exp(-abs(np.subtract.outer(*[np.arange(20)] * 2)))
    model = make("laplacian").fit(X).set_params(affinity="precomputed").fit(weights)
    assert X[7].tobytes() not in pickle.dumps(model)
    fresh = make("laplacian", affinity="precomputed").fit(weights)
    np.testing.assert_array_equal(model.embedding_, fresh.embedding_)


def test_a_refit_drops_what_only_the_earlier_fit_had():
    model = make("kernel-pca", fit_inverse_transform=True).fit(gauss(30))
    model.set_params(fit_inverse_transform=False).fit(gauss(40))
    with pytest.raises(NotFittedError, match="fit_inverse_transform"):
        model.inverse_transform(np.ones((1, 2)))


@pytest.mark.parametrize("variant", EVERY)
def test_fits_repeat_and_touch_no_global_generator(variant):
    torch = require_module("torch")

    def states():
        legacy = np.random.get_state()  # noqa: NPY002
        return random.getstate(), legacy[1].tolist(), legacy[2], torch.get_rng_state().tolist()

    before, X = states(), noisy_roll(260)
    np.testing.assert_array_equal(embed(variant, X), embed(variant, X))
    assert states() == before


def test_fits_in_parallel_threads_equal_fits_in_turn():
    X = noisy_roll(1200)
    names = ["isomap", "mds", "lle", "kernel-pca"] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda name: embed(name, X), names))
    for name, found in zip(names[:4], together[4:], strict=True):
        assert_close(found, embed(name, X), 1e-9)


@pytest.mark.parametrize("name", CLASSES)
def test_verbose_and_the_logger_name_the_same_stages(name, capsys, caplog):
    embed(name, noisy_roll(50))
    assert capsys.readouterr().out == ""
    with caplog.at_level(logging.DEBUG, "ufea_gpu"):
        embed(name, noisy_roll(50), verbose=True)
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == len(caplog.records) > 0
    assert all(record.stage in line for record, line in zip(caplog.records, lines, strict=True))


@pytest.mark.parametrize("name", ["mds", "ica", "autoencoder"])
def test_a_long_loop_gets_a_bar_only_under_verbose(name, capsys, monkeypatch):
    monkeypatch.setattr("ufea_gpu.progress.BAR_AFTER", 0)
    quiet = embed(name, noisy_roll(50))
    assert capsys.readouterr().err == ""
    np.testing.assert_array_equal(embed(name, noisy_roll(50), verbose=True), quiet)
    assert " steps" in capsys.readouterr().err


def test_every_reducer_is_in_the_catalogue():
    def leaves(base):
        ours = [
            sub for sub in base.__subclasses__() if sub.__module__.startswith("ufea_gpu.reducers")
        ]
        return {leaf for sub in ours for leaf in leaves(sub) or {sub}}

    assert {type(make(name)) for name in CLASSES} == leaves(Reducer)


def test_importing_and_small_fits_load_nothing_heavy():
    script = """
import sys, numpy as np, ufea_gpu
X = np.random.default_rng(0).normal(size=(200, 2000))
for name, reducer in ufea_gpu.REDUCERS.items():
    if name != "autoencoder":
        reducer(6).fit(X).transform(X[:20] + 1)
ufea_gpu.Isomap(metric="manhattan").fit(X)
print(sorted({"torch", "cupy", "numba", "pynndescent", "matplotlib"} & set(sys.modules)))
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "[]"


@pytest.mark.parametrize("name", CLASSES)
def test_a_fitted_attribute_cannot_be_assigned(name):
    model = make(name).fit(noisy_roll(40))
    attributes = [n for n in dir(type(model)) if isinstance(getattr(type(model), n), Fitted)]
    assert len(attributes) > 3
    for attribute in attributes:
        with pytest.raises(AttributeError, match="read-only"):
            setattr(model, attribute, 0)
