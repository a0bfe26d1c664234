"""Restarted block Lanczos, for a few eigenpairs at an end that stands out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...backends import Array, ops_for
from .problem import Approximation, Problem


def block_width(k: int) -> int:
    """More vectors than wanted, so that every copy of a repeated eigenvalue is found."""
    return -(-(k + max(2, k // 8)) // 8) * 8  # and whole vector registers cost no more


def block_lanczos(problem: Problem, max_steps: int) -> Iterator[Approximation]:
    """Yield ever better eigenpairs: at each restart, and as often between as the plan waits."""
    backend, xp, width = problem.backend, problem.xp, block_width(problem.k)
    capacity = max(5 * width, 80)
    # Vectors are rows here, so that the part of the basis in use is contiguous.
    basis, images = (backend.empty((capacity, problem.operator.size)) for _ in range(2))
    projected, block, used = backend.empty((capacity, capacity)), problem.start(width).T, 0

    for step in range(1, max_steps + 1):
        new, used = slice(used, used + width), used + width
        basis[new] = _orthonormal_remainder(problem, block, basis[: new.start])
        images[new] = block = problem.apply(basis[new].T).T
        projected[new, :used] = coupling = block @ basis[:used].T
        projected[:used, new] = coupling.T
        is_full = used + width > capacity
        if not (is_full or step in (1, max_steps) or step % backend.plan.steps_per_wait == 0):
            continue

        live = backend.flatnonzero(xp.einsum("ij,ij->i", basis[:used], basis[:used]) > 0.5)
        n_kept = min(2 * width if is_full else width, len(live))
        values, rotation = problem.decompose(projected[live][:, live], n_kept)
        mixing = backend.full((n_kept, used), 0.0)
        mixing[:, live] = rotation[:, :n_kept].T
        vectors, moved = mixing @ basis[:used], mixing @ images[:used]
        # The residuals span the next block, and do so after a restart too.
        block = moved[:width] - backend.asarray(values[:width, None]) * vectors[:width]
        yield Approximation(values[:width], vectors[:width].T, problem.lengths(block.T))
        if is_full:
            used = n_kept
            basis[:used], images[:used], projected[:used, :used] = vectors, moved, moved @ vectors.T


def _orthonormal_remainder(problem: Problem, block: Array, basis: Array) -> Array:
    """Make orthonormal rows of what a block adds to the basis; zeros where it adds nothing."""
    xp, ops = problem.xp, ops_for(problem.backend)
    block = problem.project((block - block @ basis.T @ basis).T).T
    gram = block @ block.T
    scale = xp.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** -0.5
    block = (ops.orthonormalizer(gram * scale * scale[:, None], 1e-13) * scale) @ block
    # Twice is enough (Kahan): what the second pass mostly removes was rounding.
    block = problem.project((block - block @ basis.T @ basis).T).T
    return ops.orthonormalizer(block @ block.T, 0.01) @ block
