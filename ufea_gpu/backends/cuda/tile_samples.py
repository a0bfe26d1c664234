"""The samples of the kernels behind ``HalfTiles``, with a formula in place of a portable op."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..base import to_host
from .half_tiles import LOST_SHARE, HalfTiles, Lists

SIZE = 160
DEPTH = 200
LIMIT = 90.5


def _tiles(ops: Any) -> HalfTiles | None:
    return HalfTiles(ops) if hasattr(ops, "launch") else None


def _uniform(*shape: int) -> np.ndarray:
    return np.random.default_rng(shape).random(shape, np.float32)


def _to_halves(ops: Any, of: str) -> np.ndarray:
    """The two parts add up to the row, to float32's precision."""
    rows = _uniform(70, 45).astype(float if of == "double" else np.float32)
    offsets = rows - 0.25
    if not (tiles := _tiles(ops)):
        return np.c_[offsets, (offsets**2).mean(axis=1)]
    halves = tiles.for_entries(*map(ops.backend.asarray, (rows, np.full(45, 0.25))))
    scales, squares = to_host(halves.terms).T
    parts = to_host(halves.values).view(np.float16).astype(float)
    return np.c_[parts.sum(axis=1)[:, :45] * scales[:, None], squares / 45]


def _pair_tiles(ops: Any, ending: str) -> np.ndarray:
    """Whole numbers are exact in one part, and their sums leave no doubt about a limit."""
    is_screen = ending in ("MINIMA", "FILTER")
    rows = _uniform(SIZE, DEPTH).round() if is_screen else _uniform(SIZE, DEPTH)
    if tiles := _tiles(ops):
        return _by_half_tiles(tiles, ending, rows, ops.backend.asarray)
    products = rows.astype(float) @ rows.T
    squares = products.diagonal() + products.diagonal()[:, None] - 2 * products
    if ending == "MINIMA":
        return squares.reshape(SIZE, 5, 32).min(axis=2)
    if ending == "FILTER":
        return (squares < LIMIT) @ np.arange(1.0, SIZE + 1)
    functions = {"IDENTITY": np.positive, "EXPM1": np.expm1, "TANH": np.tanh}
    values = -0.02 * squares[:, 1:]
    return values**3 if ending == "POWER" else functions[ending](values)


def _by_half_tiles(tiles: HalfTiles, ending: str, rows: np.ndarray, send: Callable) -> np.ndarray:
    sent = send(rows), send(np.full(DEPTH, 0.25))
    if ending not in ("MINIMA", "FILTER"):
        halves = tiles.for_entries(*sent)
        return tiles.entries(ending, halves, halves.take(slice(1, None)), -0.02, 0.0, 3)
    halves = tiles.for_bounds(*sent)
    if ending == "MINIMA":
        return to_host(tiles.minima(halves, halves, 5)).round()
    limits = send(np.full(SIZE, LIMIT, np.float32))
    lists = tiles.under_limits(halves, halves, limits, send(np.zeros(SIZE, np.int32)), 64)
    is_listed = np.arange(64) < to_host(lists.counts)[:, None]
    return np.where(is_listed, to_host(lists.columns) + 1.0, 0).sum(axis=1)


def _row_limits(ops: Any) -> np.ndarray:
    minima = np.round(20 * _uniform(70, 45)) + 1  # with ties
    if not (tiles := _tiles(ops)):
        return np.sort(minima, axis=1)[:, 8]
    limits, counts = map(to_host, tiles.limits(ops.backend.asarray(minima), 9))
    return limits + counts


def _shortlist(ops: Any) -> np.ndarray:
    """The lists run from empty to overflowing."""
    scores = np.round(99 * _uniform(50, 45)) + 1
    columns = np.argsort(_uniform(50, 45, 1)[..., 0], axis=1).astype(np.int32)
    counts = np.arange(50, dtype=np.int32)
    limits = np.full(50, 101, np.float32)
    if tiles := _tiles(ops):
        chosen = ops.backend.empty((50, 9), "int64")
        bounds = ops.backend.empty(50)
        lists = Lists(*map(ops.backend.asarray, (scores, columns, counts, limits)))
        tiles.shortlist(lists, chosen, bounds)
        return np.c_[to_host(chosen), to_host(bounds)]
    is_listed = (np.arange(45) < counts[:, None]) & (counts[:, None] <= 45)
    scores = np.where(is_listed, scores, limits[:, None])
    order = np.lexsort([columns, scores])
    chosen = np.take_along_axis(np.where(is_listed, columns, -1), order[:, :9], axis=1)
    bounds = np.sort(scores, axis=1)[:, 9].astype(float) * (1 - LOST_SHARE)
    return np.c_[chosen, np.where(counts > 45, 0, bounds)]


TILE_SAMPLES: dict[str, Callable[..., np.ndarray]] = {
    "pair_tiles": _pair_tiles,
    "row_limits": _row_limits,
    "shortlist": _shortlist,
    "to_halves": _to_halves,
}
