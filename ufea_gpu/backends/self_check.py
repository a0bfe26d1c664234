"""A quick comparison of a backend's hot loops with the plain ones on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .base import Array, Backend
from .loops import Csr, Loops
from .numpy_backend import NumpyBackend

Sample = Callable[[Loops, np.random.Generator], Array]


def _keep_smallest(loops: Loops, rng: np.random.Generator) -> Array:
    backend = loops.backend
    values, indices = backend.full((70, 9), np.inf, "float32"), backend.full((70, 9), -1, "int64")
    loops.keep_smallest(backend.asarray(rng.random((70, 300)), "float32"), 0, values, indices)
    return backend.xp.sort(indices, axis=1)


def _difference_sums(loops: Loops, rng: np.random.Generator) -> Array:
    rows, listed = map(
        loops.backend.asarray, (rng.random((70, 45)), rng.integers(70, size=(70, 9)))
    )
    return loops.difference_sums(rows, rows, listed, 2)


def _graph(loops: Loops, rng: np.random.Generator) -> Csr:
    return Csr(sparse.csr_array(rng.random((70, 70)) * (rng.random((70, 70)) < 0.1)), loops.backend)


def _shortest_paths(loops: Loops, rng: np.random.Generator) -> Array:
    return loops.shortest_paths(_graph(loops, rng), np.arange(20), 70)


def _stress_step(loops: Loops, rng: np.random.Generator) -> Array:
    targets, points = map(loops.backend.asarray, (rng.random((70, 70)), rng.random((70, 5))))
    stress, gradient = loops.stress_step(targets, None, points, points)
    return gradient + stress[:, None]


def _csr_matmul(loops: Loops, rng: np.random.Generator) -> Array:
    return loops.csr_matmul(_graph(loops, rng), loops.backend.asarray(rng.random((70, 11))))


SAMPLES: dict[str, Sample] = {
    "keep_smallest": _keep_smallest,
    "difference_sums": _difference_sums,
    "shortest_paths": _shortest_paths,
    "stress_step": _stress_step,
    "csr_matmul": _csr_matmul,
}


def check_loops(backend: Backend) -> dict[str, str | None]:
    """Run each loop on a small sample, and say what is wrong with it, or None."""
    problems: dict[str, str | None] = {}
    for name, sample in SAMPLES.items():
        expected = sample(NumpyBackend().plain_loops(), np.random.default_rng(0))
        try:
            with backend.activate():
                found = backend.to_host(sample(backend.plain_loops(), np.random.default_rng(0)))
        except Exception as error:  # whatever a broken installation raises is the finding
            problems[name] = f"{type(error).__name__}: {error}"
        else:
            agrees = np.allclose(found, expected, rtol=1e-10, atol=1e-12)
            problems[name] = None if agrees else "its result differs from the CPU's"
    return problems
