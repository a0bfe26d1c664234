"""The limits that a user sets, and the landmarks that follow from them."""

import dataclasses
import pickle

import numpy as np
import pytest
from sklearn.base import clone

from tests.promises.catalogue import EXACT, assert_close, embed, gauss, make, noisy_roll
from ufea_gpu import PCA, Isomap, Plan, Problem
from ufea_gpu.plan import Budget
from ufea_gpu.plan.decisions import approximates, choose_landmarks

CPU = Budget()
H100 = Budget(on_gpu=True, free_bytes=80e9)
LAPTOP_CARD = Budget(on_gpu=True, free_bytes=4e9)


def counts(budget, task, n_rows, k=2, dtype="float32", can_be_exact=True):
    problem = Problem(task, n_rows, n_columns=6, n_components=k, dtype=dtype)
    return choose_landmarks(problem, budget, can_be_exact).counts


@pytest.mark.parametrize(("task", "first"), [("kernel", 500), ("geodesics", 500), ("stress", 2000)])
def test_a_cpu_tries_landmarks_beyond_the_documented_size(task, first):
    assert counts(CPU, task, 20_000) == []
    assert counts(CPU, task, 20_001) == [first]
    assert counts(CPU, task, 10**6) == [first, 2 * first, 4 * first, 8 * first]


def test_sparse_problems_take_no_landmarks():
    assert counts(CPU, "graph", 10**7) == []


@pytest.mark.parametrize("task", ["kernel", "geodesics"])
def test_slow_landmarks_are_tried_only_if_nothing_else_is_possible(task):
    assert counts(CPU, task, 20_001, 50) == [1000]
    assert counts(CPU, task, 20_001, 50, can_be_exact=False) == [1000, 2000, 4000, 8000]


@pytest.mark.parametrize(("k", "first"), [(5, 500), (30, 600), (100, 1000), (3000, 6000)])
def test_more_components_take_more_landmarks(k, first):
    assert counts(CPU, "geodesics", 10**6, k)[0] == first


@pytest.mark.parametrize("task", ["kernel", "geodesics", "stress"])
def test_a_gpu_is_exact_whenever_that_fits(task):
    assert not counts(H100, task, 70_000)
    assert counts(H100, task, 10**6)
    assert counts(LAPTOP_CARD, task, 70_000)


def test_float32_fits_where_float64_does_not():
    assert not counts(H100, "geodesics", 150_000)
    assert counts(H100, "geodesics", 150_000, dtype="float64")


def test_no_neighbours_are_approximated_within_exact_rows():
    genes = Problem("graph", n_rows=20_000, n_columns=7129, metric="manhattan")
    plan = Plan(approximate_from_rows=1000)
    assert not approximates(genes, 7129, Budget(plan))
    assert approximates(genes._replace(n_rows=20_001), 7129, Budget(plan))


@pytest.mark.parametrize(("free_bytes", "n_landmarks"), [(2**30, None), (500_000, 100)])
def test_a_fit_on_a_gpu_follows_its_free_memory(stand_in, set_costs, free_bytes, n_landmarks):
    set_costs(GRAM_LANDMARKS=100, APPROXIMATION_SHARE=99)
    plan = Plan(exact_rows=50, memory_limit=free_bytes)
    assert Isomap(backend="cupy", plan=plan).fit(noisy_roll(300)).n_landmarks_ == n_landmarks
    assert Isomap(plan=plan).fit(noisy_roll(300)).n_landmarks_ == 100


def test_it_prints_every_limit_with_its_value_and_meaning():
    lines = str(Plan(exact_rows=123_456)).splitlines()
    assert [line.split()[0] for line in lines] == [f.name for f in dataclasses.fields(Plan)]
    assert len(lines) <= 12
    assert lines[1].split(maxsplit=2) == [
        "exact_rows",
        "123,456",
        "Up to this many rows, a table in memory is fitted exactly",
    ]


@pytest.mark.parametrize(
    "change",
    [{"exact_rows": -1}, {"exact_rows": "many"}, {"cpu_tile_entries": 0.5}, {"route": "dense"}],
)
def test_a_bad_limit_is_named(change):
    with pytest.raises(ValueError, match=f"{next(iter(change))} must be"):
        Plan(**change)


def test_anything_else_is_no_plan():
    with pytest.raises(ValueError, match=r"plan must be a ufea_gpu\.Plan"):
        PCA(plan={"exact_rows": 5}).fit(gauss(9))


def test_it_survives_cloning_and_pickling():
    model = PCA(plan=Plan(exact_rows=7))
    assert pickle.loads(pickle.dumps(clone(model).fit(gauss(9)))).plan_.exact_rows == 7


@pytest.mark.parametrize("variant", EXACT)
@pytest.mark.parametrize("name", ["numpy", "torch"])
def test_array_code_alone_gives_the_same_answer(variant, name):
    X, where = noisy_roll(260), {"backend": name, "device": "cpu"}
    model = make(variant).set_params(**where, plan=Plan(portable_ops=True))
    assert_close(model.fit_transform(X), embed(variant, X), 1e-5)
    assert np.isfinite(model.transform(X[:3] * 1.01)).all()
