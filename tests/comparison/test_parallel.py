"""The jobs give one answer wherever they run."""

import warnings

import joblib
import pandas as pd
import pytest
from sklearn.preprocessing import FunctionTransformer

from tests.comparison.support import quick, two_classes
from tests.requirements import require_module


def table(**options):
    result = quick(*two_classes(), methods=["ica", "isomap"], n_components=2, **options)
    return result.table.drop(columns=["seconds", "warnings"])


@pytest.fixture(scope="module")
def serial():
    return table(n_neighbors=8)


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_backends(serial, backend):
    filters = list(warnings.filters)
    with joblib.parallel_config(backend=backend):
        pd.testing.assert_frame_equal(table(n_neighbors=8, n_jobs=2), serial)
    assert warnings.filters == filters


def test_a_dask_cluster(serial):
    distributed = require_module("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        with joblib.parallel_config(backend="dask"):
            pd.testing.assert_frame_equal(table(n_neighbors=8), serial)
        jobs_run = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(jobs_run) == 2
    assert min(jobs_run.values()) > 0


def test_the_seed_sets_the_splits(serial):
    assert not table(n_neighbors=8, random_state=1).accuracy.equals(serial.accuracy)


def test_progress_goes_to_standard_error(capsys):
    quick(*two_classes(), n_components=2, progress=True)
    printed = capsys.readouterr()
    assert (printed.out, "Choosing settings" in printed.err) == ("", True)


@pytest.mark.parametrize("has_labels", [True, False])
def test_each_method_is_reported_before_the_next_is_fitted(has_labels):
    X, y = two_classes()
    y = y if has_labels else None
    events = []

    def first_columns(rows):
        events.append("fitted")
        return rows[:, :2]

    broken = FunctionTransformer(lambda rows: 1 / 0)
    methods = {"pca": "pca", "own": FunctionTransformer(first_columns), "broken": broken}
    result = quick(X, y, methods=methods, n_components=2, progress=events.append)
    figure = format(result.table[result.score_name]["pca"], ".1%" if has_labels else ".3f")
    total = len(result.table)
    assert events[0] == f"Tried pca (1 of {total}): {result.score_name} {figure}."
    assert f"Tried broken (3 of {total}): no result." in events
    assert len(set(events) - {"fitted"}) == total
    together = quick(X, y, methods=methods, n_components=2).table.drop(columns="seconds")
    pd.testing.assert_frame_equal(result.table.drop(columns="seconds"), together)
