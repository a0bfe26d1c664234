"""A quick comparison of a backend's ops with the plain ones on the CPU."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .base import Array, Backend, to_host
from .csr import Csr
from .ops import Ops
from .selection import HOST, ops_for

Sample = Callable[[Ops, np.random.Generator], Array]


def _keep_smallest(ops: Ops, rng: np.random.Generator) -> Array:
    backend = ops.backend
    values, indices = backend.full((70, 9), np.inf, "float32"), backend.full((70, 9), -1, "int64")
    ops.keep_smallest(backend.asarray(rng.random((70, 300)), "float32"), 0, values, indices)
    return backend.xp.sort(indices, axis=1)


def _difference_sums(ops: Ops, rng: np.random.Generator) -> Array:
    rows, listed = map(ops.backend.asarray, (rng.random((70, 45)), rng.integers(70, size=(70, 9))))
    return ops.difference_sums(rows, rows, listed, 2)


def _graph(ops: Ops, rng: np.random.Generator) -> Csr:
    return Csr.of(
        ops.backend, sparse.csr_array(rng.random((70, 70)) * (rng.random((70, 70)) < 0.1))
    )


def _shortest_paths(ops: Ops, rng: np.random.Generator) -> Array:
    return ops.shortest_paths(_graph(ops, rng), ops.backend.arange(0, 20), 70)


def _stress_step(ops: Ops, rng: np.random.Generator) -> Array:
    targets, points = map(ops.backend.asarray, (rng.random((70, 70)), rng.random((70, 5))))
    stress, gradient = ops.stress_step(targets, None, points, points)
    return gradient + stress[:, None]


def _csr_matmul(ops: Ops, rng: np.random.Generator) -> Array:
    return ops.csr_matmul(_graph(ops, rng), ops.backend.asarray(rng.random((70, 11))))


def _refine_distances(ops: Ops, rng: np.random.Generator) -> Array:
    tile, limits, rows = (ops.backend.asarray(rng.random(n)) for n in [(70, 70), 70, (70, 45)])
    ops.refine_distances(tile, limits, rows, rows)
    return tile


def _orthonormalizer(ops: Ops, rng: np.random.Generator) -> Array:
    factor = ops.orthonormalizer(ops.backend.asarray(np.corrcoef(rng.random((20, 70)))), 1e-13)
    return factor.T @ factor


def _polar(ops: Ops, rng: np.random.Generator) -> Array:
    return ops.polar(ops.backend.asarray(rng.normal(size=(20, 20))))


def _isotonic(ops: Ops, rng: np.random.Generator) -> Array:
    values, weights = map(ops.backend.asarray, 0.1 + rng.random((2, 700)))
    return ops.isotonic(values + ops.backend.asarray(np.linspace(0, 5, 700)), weights)


SAMPLES: dict[str, Sample] = {
    "keep_smallest": _keep_smallest,
    "difference_sums": _difference_sums,
    "shortest_paths": _shortest_paths,
    "stress_step": _stress_step,
    "csr_matmul": _csr_matmul,
    "refine_distances": _refine_distances,
    "orthonormalizer": _orthonormalizer,
    "polar": _polar,
    "isotonic": _isotonic,
}


def lacks_kernels(backend: Backend) -> bool:
    """Say if a GPU has to do with the portable ops, as torch does without CuPy."""
    return backend.on_gpu and backend.cuda_ops() is None


def check_ops(backend: Backend) -> dict[str, str | None]:
    """Run each op on a small sample, and say what is wrong with it, or None."""
    problems: dict[str, str | None] = {}
    for name, sample in SAMPLES.items():
        expected = sample(ops_for(HOST), np.random.default_rng(0))
        try:
            with backend.activate():
                found = to_host(sample(ops_for(backend), np.random.default_rng(0)))
        except Exception as error:  # whatever a broken installation raises is the finding
            problems[name] = f"{type(error).__name__}: {error}"
        else:
            agrees = np.allclose(found, expected, rtol=1e-10, atol=1e-12)
            problems[name] = None if agrees else "its result differs from the CPU's"
    return problems
