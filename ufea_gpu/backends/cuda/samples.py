"""A small job for each kernel, which any ops can run. Its arguments are the kernel's template's.

The sizes fill no whole warp or tile, and span more than one.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..base import Array, spans
from ..csr import Csr
from ..ops import Recurrence, Ties
from .half_tiles import HalfTiles
from .launch import C_TYPES

DTYPES = {c_name: name for name, c_name in C_TYPES.items()}


def _random(ops: Any, *shape: int, of: str = "double") -> Array:
    return ops.backend.asarray(np.random.default_rng(shape).random(shape), DTYPES[of])


def _graph(ops: Any, size: int) -> Csr:
    lengths = np.random.default_rng(0).random((size, size))
    lengths[1:] *= lengths[1:] > 0.97  # and the first vertex is a hub
    return Csr.of(ops.backend, sparse.csr_array(lengths + lengths.T))


def _pairs(ops: Any, size: int) -> Array:
    first, second = np.tril_indices(size, -1)
    return ops.backend.asarray(first.astype(np.int64) << 32 | second)


def _column_moments(ops: Any, of: str) -> Array:
    xp, table = ops.backend.xp, _random(ops, 70, 45, of=of) - 0.6
    portable = xp.stack([table.sum(axis=0), (table * table).sum(axis=0)]), abs(table).max()
    sums, largest = ops.column_moments(table) or portable
    return sums * largest


def _keep_smallest(ops: Any, of: str) -> Array:
    backend = ops.backend
    values, kept = backend.full((70, 9), np.inf, DTYPES[of]), backend.full((70, 9), -1, "int64")
    ops.keep_smallest(_random(ops, 70, 70, of=of), 0, values, kept)
    return backend.xp.sort(kept, axis=1)


def _difference_sums(ops: Any, of: str, power: str) -> Array:
    rows, listed = (
        _random(ops, 70, 45, of=of),
        ops.backend.asarray(70 * _random(ops, 70, 9), "int64"),
    )
    return ops.difference_sums(rows, rows, listed, int(power))


def _refine_distances(ops: Any, tile_of: str, of: str) -> Array:
    tile, rows = _random(ops, 70, 70, of=tile_of), _random(ops, 70, 45, of=of)
    ops.refine_distances(tile, _random(ops, 70, of=tile_of) / 8, rows, rows)
    return tile


def _paths(ops: Any, of: str) -> Array:
    panels = ops.lower_paths(_graph(ops, 150), [slice(0, 15), slice(15, 150)], DTYPES[of])
    return ops.backend.xp.concat([panel.ravel() for panel in panels])


def _stress_step(ops: Any, of: str, weighted: str) -> Array:
    targets, points = _random(ops, 70, 70, of=of), _random(ops, 70, 6)
    weights = targets * targets if weighted == "true" else None
    return ops.backend.xp.column_stack(ops.stress_step(targets, weights, points, points))


def _triangle_pass(ops: Any, of: str, use: str) -> Array:
    matrix = _random(ops, 530, 530, of=of)
    matrix = matrix + matrix.T
    if use == "Product":
        panels = [matrix[span, : span.stop] for span in spans(530, 265)]
        return ops.symmetric_product(panels, _random(ops, 530, 9) - 0.5, DTYPES[of])
    matrix *= ops.backend.eye(530) == 0
    stress, gradient = ops.pair_stress(matrix, None, _random(ops, 530, 3))
    return gradient + stress / 530


def _csr_matmul(ops: Any, each: str) -> Array:
    graph, block = _graph(ops, 70), _random(ops, 70, 4 + int(each))
    return ops.csr_matmul(graph, block, Recurrence(0.5, 2.0, block, ops.csr_matmul(graph, block)))


def _matmul(ops: Any) -> Array:
    left, right = _random(ops, 66, 300), _random(ops, 70, 300)
    if not hasattr(ops, "matmul"):
        return left @ right.T @ right
    return ops.matmul(ops.matmul(left, right, True), right, False)


def _orthonormalizer(ops: Any) -> Array:
    rows = _random(ops, 70, 24)
    transform = ops.orthonormalizer(rows.T @ rows / 70, 1e-13)
    return transform.T @ transform


def _pair_tiles(ops: Any, ending: str, of: str = "float") -> Array:
    """Whole numbers are exact in one part, and their sums leave no doubt about a limit."""
    backend, xp, rows = ops.backend, ops.backend.xp, _random(ops, 160, 200, of=of)
    is_screen = ending in ("MINIMA", "FILTER")
    rows, origin = xp.round(rows) if is_screen else rows, backend.full(200, 0.25)
    if hasattr(ops, "launch"):
        return _by_half_tiles(HalfTiles(ops), ending, rows, origin, backend)
    squares = ((rows[:, None] - rows).astype(float) ** 2).sum(axis=2)
    if ending == "MINIMA":
        return squares.reshape(160, 5, 32).min(axis=2).round()
    if ending == "FILTER":
        return (squares < 90.5) @ np.arange(160) + (squares < 90.5).sum(axis=1)
    value = 0.02 * -squares[:, 1:]
    return {"IDENTITY": value, "EXPM1": np.expm1(value), "TANH": np.tanh(value), "POWER": value**3}[
        ending
    ]


def _by_half_tiles(
    tiles: HalfTiles, ending: str, rows: Array, origin: Array, backend: Any
) -> Array:
    if ending not in ("MINIMA", "FILTER"):
        halves = tiles.for_entries(rows, origin)
        return tiles.entries(ending, halves, halves.take(slice(1, None)), -0.02, 0.0, 3)
    halves = tiles.for_bounds(rows, origin)
    if ending == "MINIMA":
        return backend.xp.round(tiles.minima(halves, halves, 5))
    scores, columns, counts = tiles.under_limits(
        halves, halves, backend.full(160, 90.5, "float32"), 64
    )
    return (columns * (scores < np.inf)).sum(axis=1) + counts


def _sort_ties(ops: Any) -> Array:
    places, distances, pairs = ops.backend.arange(5, 400), _random(ops, 435), _pairs(ops, 30)
    ops.sort_ties(Ties(places, places // 7, 7), distances, pairs, weights := 1 - distances)
    return distances + 2 * weights + pairs % 9


def _recorded_steps(ops: Any) -> Array:
    """Mix array code, a temporary array and a kernel."""
    graph, block = _graph(ops, 70), _random(ops, 70, 2)

    def step() -> None:
        image = ops.csr_matmul(graph, block) + block
        block[...] = image / abs(image).max()

    again = ops.backend.record_unproven(step)
    for _ in range(3):
        again()
    return block


SAMPLES: dict[str, Callable[..., Array]] = {
    "column_moments": _column_moments,
    "csr_matmul": _csr_matmul,
    "difference_sums": _difference_sums,
    "isotonic": lambda ops: ops.isotonic(
        _random(ops, 4900) + ops.backend.asarray(np.linspace(0, 5, 4900)),
        _random(ops, 4900, 1)[:, 0] + 0.1,
    ),
    "keep_smallest": _keep_smallest,
    "matmul": _matmul,
    "orthonormalizer": _orthonormalizer,
    "pair_gradient": lambda ops: ops.pair_gradient(
        _random(ops, 30, 3), _pairs(ops, 30), _random(ops, 435) - 0.5
    ),
    "pair_lengths": lambda ops: ops.pair_lengths(_random(ops, 30, 3), _pairs(ops, 30)),
    "pair_tiles": _pair_tiles,
    "polar": lambda ops: ops.polar(_random(ops, 45, 45) + 3 * ops.backend.eye(45)),
    "recorded steps": _recorded_steps,
    "refine_distances": _refine_distances,
    "relax": _paths,
    "sort_ties": _sort_ties,
    "stress_step": _stress_step,
    "to_halves": lambda ops, of: _pair_tiles(ops, "IDENTITY", of),
    "transpose": _paths,
    "triangle_pass": _triangle_pass,
}
