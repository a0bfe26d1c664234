"""``ufea demo``: every reducer on a real data set, with its time and its quality."""

from __future__ import annotations

import sys
import time
import warnings
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.manifold import trustworthiness
from sklearn.preprocessing import scale

from ..backends import BackendUnavailableError, select_backend
from ..primitives import knn_graph
from ..reducers import REDUCERS

EXAMPLES = {
    "digits": lambda: datasets.load_digits().data,
    "breast-cancer": lambda: scale(datasets.load_breast_cancer().data),
    "wine": lambda: scale(datasets.load_wine().data),
}
NEIGHBORS = 10


def run_demo(example: str, k: int, backend: str) -> int:
    """Return 1 if a reducer could not run."""
    X = EXAMPLES[example]()
    select_backend(backend, None, X)
    print(f"{example}: {X.shape[0]:,} rows, {X.shape[1]} columns, reduced to {k}\n")
    print(
        f"{'method':<15}{'backend':<14}{'seconds':>8}{'neighbours kept':>17}{'trustworthiness':>17}"
    )
    settings = {"kernel-pca": {"kernel": "rbf", "gamma": 0.5 / X.var(axis=0).sum()}}
    neighbors, has_failed = _neighbors(X), False
    for name in REDUCERS:
        reducer: Any = REDUCERS[name]
        model, started = reducer(k, backend=backend, **settings.get(name, {})), time.perf_counter()
        try:
            with warnings.catch_warnings(record=True) as caught:
                Y = model.fit_transform(X)
        except (BackendUnavailableError, ValueError) as error:
            print(f"{name:<15}{error}")
            has_failed = True
            continue
        seconds, where = time.perf_counter() - started, f"{model.backend_} {model.device_}"
        kept = np.mean(np.any(_neighbors(Y)[:, :, None] == neighbors[:, None, :], axis=2))
        trust = trustworthiness(X, Y, n_neighbors=NEIGHBORS)
        print(f"{name:<15}{where:<14}{seconds:8.2f}{kept:17.0%}{trust:17.3f}", flush=True)
        for warning in caught:
            print(f"{name}: {warning.message}", file=sys.stderr)
    print(f"\nBoth scores are for each row's {NEIGHBORS} nearest neighbours; higher is better.")
    print("A first run includes compiling kernels, which are then cached.")
    return int(has_failed)


def _neighbors(X: np.ndarray) -> np.ndarray:
    return knn_graph(X, NEIGHBORS).indices.reshape(len(X), NEIGHBORS)
