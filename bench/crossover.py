"""The number of rows from which a GPU beats this CPU, beside that from which "auto" takes it.

Both are for a GPU that has started already.
"""

from __future__ import annotations

import warnings
from functools import partial

from . import datasets
from .contenders import our_model
from .measure import median_seconds
from .workloads import Workload

METHODS = ("pca", "ica", "kernel-pca", "isomap", "lle", "laplacian", "mds")
SIZES = (250, 500, 1000, 2000, 4000, 8000, 16_000, 32_000, 64_000)
CLEAR_LEAD = 3  # from which larger fits on the CPU would only take time


def crossover(method: str, backend: str, pixels: datasets.Data) -> tuple[int | None, int | None]:
    """Give the first size from which the backend stays ahead, and the first that "auto" moves."""
    ahead_from, moved_from, lead = None, None, 0.0
    for n_rows in SIZES:
        workload, X = Workload(method, method, datasets.mnist, n_rows, 2), pixels.X[:n_rows]
        if lead < CLEAR_LEAD:
            fits = (
                partial(our_model(workload, backend=name).fit, X) for name in ("numpy", backend)
            )
            on_cpu, on_gpu = (median_seconds(fit, 0) for fit in fits)
            ahead_from = (ahead_from or n_rows) if (lead := on_cpu / on_gpu) > 1 else None
        if not moved_from and our_model(workload).fit(X).device_ != "cpu":
            moved_from = n_rows
    return ahead_from, moved_from


def report(backend: str) -> dict[str, tuple[int | None, int | None]]:
    pixels, found = datasets.mnist(SIZES[-1], 0), {}
    pixels = pixels._replace(X=pixels.X.astype("float32"))
    print(
        f"\nRows of {pixels.name} from which {backend} is faster, and from which auto takes a GPU:"
    )
    for method in METHODS:
        with warnings.catch_warnings(action="ignore"):
            found[method] = crossover(method, backend, pixels)
        print(
            f"  {method:<12}" + "".join(f"{size or 'none':>8}" for size in found[method]),
            flush=True,
        )
    return found
