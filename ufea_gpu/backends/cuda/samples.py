"""A small job for each kernel, which any ops can run. Its arguments are the kernel's template's.

The sizes fill no whole warp or tile, and span more than one. All but the op itself is done on the
host, so that a proof makes CuPy compile nothing else.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from ..base import Array, spans, to_host
from ..csr import Csr
from ..ops import Candidates, Descent, Recurrence, Ties
from .launch import C_TYPES
from .tile_samples import TILE_SAMPLES

DTYPES = {c_name: name for name, c_name in C_TYPES.items()}


def _uniform(*shape: int, of: str = "double") -> np.ndarray:
    return np.random.default_rng(shape).random(shape).astype(DTYPES[of])


def _random(ops: Any, *shape: int, of: str = "double") -> Array:
    return ops.backend.asarray(_uniform(*shape, of=of))


def _joined(*parts: Any) -> np.ndarray:
    return np.concatenate([np.ravel(to_host(part)) for part in parts])


def _graph(ops: Any, size: int) -> Csr:
    lengths = _uniform(size, size)
    lengths[1:] *= lengths[1:] > 0.97  # and the first vertex is a hub
    matrix = sparse.csr_array(lengths + lengths.T)
    graph = Csr.of(ops.backend, matrix)
    vars(graph)["T"] = Csr.of(ops.backend, matrix)
    return graph


def _links(ops: Any, n_rows: int, n_columns: int) -> Csr:
    """Link each row to one to twelve columns, the nearest first."""
    degrees = 1 + np.arange(n_rows) % 12
    order = np.argsort(_uniform(n_rows, n_columns), axis=1)
    is_kept = np.arange(n_columns) < degrees[:, None]
    lengths = np.sort(_uniform(n_rows, n_columns), axis=1)
    indptr = np.r_[0, np.cumsum(degrees)]
    indices = order[is_kept].astype(np.int32)
    return Csr(ops.backend, indptr, indices, lengths[is_kept], (n_rows, n_columns))


def _pairs(ops: Any, size: int) -> Array:
    first, second = np.tril_indices(size, -1)
    return ops.backend.asarray(first.astype(np.int64) << 32 | second)


def _column_summary(ops: Any, of: str) -> np.ndarray:
    table = _uniform(290, 45, of=of) - 0.6
    sent = ops.backend.asarray(table)
    sums = (ops.column_moments(sent) or [table.sum(axis=0)])[0]
    return _joined(sums / 10, ops.column_lengths(sent), *ops.column_ranges(sent))


def _scaled_square(ops: Any, of: str) -> Array:
    tile = _random(ops, 70, 45, of=of)
    ops.scaled_square(tile, -0.5)
    return tile


def _keep_smallest(ops: Any, of: str) -> np.ndarray:
    values = ops.backend.asarray(np.full((70, 9), np.inf, DTYPES[of]))
    kept = ops.backend.asarray(np.full((70, 9), -1))
    ops.keep_smallest(_random(ops, 70, 70, of=of), 0, values, kept)
    return np.sort(to_host(kept), axis=1)


def _difference_sums(ops: Any, of: str, power: str) -> Array:
    rows = _random(ops, 70, 45, of=of)
    listed = ops.backend.asarray((71 * _uniform(70, 9)).astype(np.int64) - 1)
    return ops.difference_sums(rows, rows, listed, int(power))


def _augment_rows(ops: Any, of: str, result_of: str) -> np.ndarray:
    sides = [ops.backend.empty((70, 47), DTYPES[result_of]) for _ in range(2)]
    for is_left, result in zip((True, False), sides, strict=True):
        ops.augment_rows(_random(ops, 70, 45, of=of), _random(ops, 45), is_left, 0.75, result)
    return _joined(*sides)


def _refine_distances(ops: Any, tile_of: str, of: str) -> Array:
    tile = _random(ops, 70, 70, of=tile_of)
    rows = _random(ops, 70, 45, of=of)
    ops.refine_distances(tile, ops.backend.asarray(_uniform(70, of=tile_of) / 8), rows, rows)
    return tile


def _certify_neighbors(ops: Any) -> np.ndarray:
    columns = np.argsort(_uniform(40, 40), axis=1)
    lengths = np.round(30 * _uniform(40, 40, 1)[..., 0])  # with ties
    found = Candidates(*map(ops.backend.asarray, (columns, lengths, 30 * _uniform(40))))
    own = ops.backend.asarray(np.arange(40))
    graph, pending, reaches = ops.certify_neighbors(found, 9, 1e-10, own, 40)
    return _joined(graph.indptr, graph.indices, graph.data, pending, reaches)


def _reconstruction_weights(ops: Any, center_of: str, of: str) -> Array:
    graph = _links(ops, 14, 30)
    centers = _uniform(14, 45, of=center_of)
    rows = _uniform(30, 45, of=of)
    weights = ops.reconstruction_weights(graph, *map(ops.backend.asarray, (centers, rows)), 1e-3)
    if weights is not None:
        return weights
    solved = []
    for center, patch in zip(centers, np.split(graph.indices, graph.indptr[1:-1]), strict=True):
        offsets = rows[patch].astype(float) - center
        gram = offsets @ offsets.T
        solution = np.linalg.inv(gram / gram.trace() + 1e-3 * np.eye(len(gram))).sum(axis=1)
        solved.append(solution / solution.sum())
    return _joined(*solved)


def _paths(ops: Any, of: str) -> np.ndarray:
    return _joined(*ops.lower_paths(_graph(ops, 150), [slice(0, 15), slice(15, 150)], DTYPES[of]))


def _union_find(ops: Any) -> np.ndarray:
    edges = sparse.csr_array(_uniform(300, 300) * (_uniform(300, 300) < 0.003))
    return np.array([ops.count_components(Csr.of(ops.backend, edges))], float)


def _stress_step(ops: Any, of: str) -> np.ndarray:
    targets = _random(ops, 70, 70, of=of)
    points = _uniform(70, 6)
    sent = ops.backend.asarray(points)
    anchors = ops.backend.asarray(points.T.copy()).T
    plain = ops.stress_step(targets, None, sent, anchors)
    return _joined(*plain, *ops.stress_step(targets, targets, sent, anchors))


def _triangle_pass(ops: Any, of: str, use: str = "Product") -> np.ndarray:
    send = ops.backend.asarray
    matrix = _uniform(530, 530, of=of)
    matrix += matrix.T
    if use == "Product":
        panels = [send(matrix[span, : span.stop].copy()) for span in spans(530, 200)]
        return ops.symmetric_product(panels, send(_uniform(530, 9) - 0.5), DTYPES[of])
    np.fill_diagonal(matrix, 0)
    stress, gradient = ops.pair_stress(send(matrix), None, _random(ops, 530, 3))
    return to_host(gradient) + float(stress) / 530


def _csr_matmul(ops: Any, each: str) -> Array:
    graph = _graph(ops, 70)
    block = _random(ops, 70, 4 + int(each))
    return ops.csr_matmul(graph, block, Recurrence(0.5, 2.0, block, ops.csr_matmul(graph, block)))


def _lanczos_step(ops: Any) -> np.ndarray:
    start = _uniform(300, 1)
    return ops.tridiagonalize(
        [_graph(ops, 300)], ops.backend.asarray(start / np.linalg.norm(start)), 3
    )


def _orthonormalizer(ops: Any) -> np.ndarray:
    rows = _uniform(70, 24) * np.linspace(1, 3, 24)
    gram = ops.backend.asarray(rows.T @ rows / 70)
    transforms = (to_host(ops.orthonormalizer(gram, 1e-13, scaled)) for scaled in (False, True))
    return _joined(*(transform.T @ transform for transform in transforms))


def _isotonic(ops: Any) -> Array:
    """About three values pool into a block, so that the tiles are pooled twice, and then joined."""
    values = np.arange(15_000) + 10 * _uniform(15_000)
    values[-1] = -2e7  # which pools across several tiles
    return ops.isotonic(*map(ops.backend.asarray, (values, _uniform(15_000, 1)[:, 0] + 0.1)))


def _sort_ties(ops: Any) -> np.ndarray:
    places = np.arange(5, 400)
    ties = Ties(ops.backend.asarray(places), ops.backend.asarray(places // 7), 7)
    distances = _random(ops, 435)
    weights = ops.backend.asarray(1 - _uniform(435))
    pairs = _pairs(ops, 30)
    ops.sort_ties(ties, distances, pairs, weights)
    return _joined(distances, weights, to_host(pairs) % 9)


def _ordinal_strengths(ops: Any) -> Array:
    errors = _random(ops, 435)
    distances = ops.backend.asarray(np.round(_uniform(435, 1)[:, 0], 1))
    ops.ordinal_strengths(errors, distances, distances, 0.3)
    return errors


def _pair_gradient(ops: Any) -> Array:
    strengths = ops.backend.asarray(_uniform(435) - 0.5)
    return ops.pair_gradient(_random(ops, 30, 3), _pairs(ops, 30), strengths)


def _lbfgs_move(ops: Any) -> np.ndarray:
    vectors = map(ops.backend.asarray, _uniform(3, 300))
    return _joined(*ops.lbfgs_move(_random(ops, 6, 300), _uniform(7), *vectors))


def _lbfgs_products(ops: Any) -> np.ndarray:
    secants = _random(ops, 6, 300)
    move, old, new, preconditioner = map(ops.backend.asarray, _uniform(4, 300))
    return _joined(ops.lbfgs_products(secants, 1, move, (old, new), preconditioner), secants)


def _place_points(ops: Any) -> np.ndarray:
    """Three steps are far from the end, where rounding would decide."""
    send = ops.backend.asarray
    descent = Descent(send(_uniform(5, 300)).T, send(3 * np.eye(5)), 1e-9, max_steps=3)
    targets = _random(ops, 4, 300)
    plain = ops.place_points(descent, targets, None, _random(ops, 4, 5))
    weighted = ops.place_points(descent, targets, targets, _random(ops, 4, 5))
    return _joined(*plain, *weighted)


def _lipschitz_projection(ops: Any) -> Array:
    send = ops.backend.asarray
    placed = send(_uniform(40, 3) * np.geomspace(0.1, 100, 40)[:, None])
    scales = send(_uniform(3) + 0.5)
    return ops.lipschitz_projection(
        _links(ops, 40, 30), True, _random(ops, 30, 3), scales, 2.0, placed
    )


def _recorded_steps(ops: Any) -> Array:
    """Mix array code, a temporary array and a kernel."""
    graph = _graph(ops, 70)
    block = _random(ops, 70, 2)

    def step() -> None:
        block[...] = ops.csr_matmul(graph, block) - block

    again = ops.backend.record_untested(step)
    for _ in range(3):
        again()
    return block


SAMPLES: dict[str, Callable[..., Array]] = {
    **TILE_SAMPLES,
    **dict.fromkeys(["isotonic", "pool_tiles", "repeat_levels"], _isotonic),
    **dict.fromkeys(["relax", "seed_paths", "start_paths", "transpose"], _paths),
    **dict.fromkeys(["pack_vectors", "sum_parts", "triangle_pass"], _triangle_pass),
    "augment_rows": _augment_rows,
    "cell_keys": lambda ops: ops.kd_order(_random(ops, 3, 600), 3),
    "certify_neighbors": _certify_neighbors,
    "column_summary": _column_summary,
    "csr_matmul": _csr_matmul,
    "difference_sums": _difference_sums,
    "keep_smallest": _keep_smallest,
    "lanczos_step": _lanczos_step,
    "lbfgs_move": _lbfgs_move,
    "lbfgs_products": _lbfgs_products,
    "lipschitz_projection": _lipschitz_projection,
    "noise": lambda ops: ops.noise(70, 9, 2**31 - 5),
    "ordinal_strengths": _ordinal_strengths,
    "orthonormalizer": _orthonormalizer,
    "pair_gradient": _pair_gradient,
    "pair_lengths": lambda ops: ops.pair_lengths(_random(ops, 30, 3), _pairs(ops, 30)),
    "place_points": _place_points,
    "reconstruction_weights": _reconstruction_weights,
    "recorded steps": _recorded_steps,
    "refine_distances": _refine_distances,
    "scaled_square": _scaled_square,
    "sort_ties": _sort_ties,
    "stress_step": _stress_step,
    "union_find": _union_find,
}
