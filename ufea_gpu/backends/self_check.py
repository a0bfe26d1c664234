"""A quick comparison of a backend's ops with the plain ones on the CPU."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .base import Array, Backend, to_host
from .csr import Csr
from .selection import HOST, ops_for


def samples(backend: Backend) -> dict[str, Callable[[], Array]]:
    """Prepare a small call of each op that has a CUDA kernel, the same on every backend."""
    ops, xp, rng, send = ops_for(backend), backend.xp, np.random.default_rng(0), backend.asarray
    square, rows, limits = (send(rng.random(shape)) for shape in [(70, 70), (70, 45), (70,)])
    listed, rising = send(rng.integers(70, size=(70, 9))), send(np.linspace(0, 5, 4900))
    graph = Csr.of(backend, sparse.csr_array(rng.random((70, 70)) * (rng.random((70, 70)) < 0.1)))

    def keep_smallest() -> Array:
        values, kept = backend.full((70, 9), np.inf, "float32"), backend.full((70, 9), -1, "int64")
        ops.keep_smallest(send(square, "float32"), 0, values, kept)
        return xp.sort(kept, axis=1)

    def refine_distances() -> Array:
        ops.refine_distances(tile := backend.copy(square), limits, rows, rows)
        return tile

    return {
        "keep_smallest": keep_smallest,
        "difference_sums": lambda: ops.difference_sums(rows, rows, listed, 2),
        "shortest_paths": lambda: ops.shortest_paths(graph, backend.arange(0, 20), 70),
        "stress_step": lambda: xp.column_stack(ops.stress_step(square, None, rows, rows)),
        "csr_matmul": lambda: ops.csr_matmul(graph, rows),
        "refine_distances": refine_distances,
        "orthonormalizer": lambda: (t := ops.orthonormalizer(rows.T @ rows / 70, 1e-13)).T @ t,
        "polar": lambda: ops.polar(rows[:45] + 3 * backend.eye(45)),
        "isotonic": lambda: ops.isotonic(square.ravel() + rising, square.T.ravel() + 0.1),
    }


def check_ops(backend: Backend) -> dict[str, str | None]:
    """Run each op on a small sample, and say what is wrong with it, or None."""
    problems: dict[str, str | None] = {}
    for name, expected in samples(HOST).items():
        try:
            with backend.activate():
                found = to_host(samples(backend)[name]())
        except Exception as error:  # whatever a broken installation raises is the finding
            problems[name] = f"{type(error).__name__}: {error}"
        else:
            agrees = np.allclose(found, expected(), rtol=1e-10, atol=1e-12)
            problems[name] = None if agrees else "its result differs from the CPU's"
    return problems
