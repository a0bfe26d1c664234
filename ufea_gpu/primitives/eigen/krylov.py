"""Restarted block Lanczos, for a few eigenpairs at an end that stands out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...backends import Array
from .problem import Approximation, Problem


def block_width(k: int) -> int:
    """More vectors than wanted, so that every copy of a repeated eigenvalue is found."""
    return -(-(k + max(2, k // 8)) // 8) * 8  # and whole vector registers cost no more


def krylov_steps(problem: Problem) -> Iterator[Approximation]:
    """Yield ever better eigenpairs. The basis grows by the residuals that are still too large."""
    backend, width = problem.backend, min(block_width(problem.k), problem.dimension)
    capacity = max(5 * width, 80)
    # Vectors are rows here, so that the part of the basis in use is contiguous.
    basis, images = (backend.empty((capacity, problem.operator.size)) for _ in range(2))
    projected = backend.empty((capacity, capacity))
    used, block = 0, problem.start(width).T

    while (block := _orthonormal_remainder(problem, block, basis[:used])).shape[0]:
        new = slice(used, used + block.shape[0])
        basis[new], images[new], used = block, problem.apply(block.T).T, new.stop
        projected[new, :used] = images[new] @ basis[:used].T
        projected[:used, new] = projected[new, :used].T + 0.0
        values, rotation = problem.rayleigh_ritz(projected[:used, :used])

        is_full = used + width > capacity
        leading = rotation[:, : 2 * width if is_full else width].T
        vectors, moved = leading @ basis[:used], leading @ images[:used]
        block = moved[:width] - backend.asarray(values[:width, None]) * vectors[:width]
        found = Approximation(values[:width], vectors[:width].T, problem.lengths(block.T))
        yield found

        if is_full:
            used = 2 * width
            basis[:used], images[:used] = vectors, moved
            projected[:used, :used] = moved @ vectors.T
        targets = problem.targets(found.values)
        targets = np.r_[targets, np.full(width - len(targets), targets[-1])]
        block = block[backend.asarray(np.flatnonzero(found.residuals > 0.1 * targets))]


def _orthonormal_remainder(problem: Problem, block: Array, basis: Array) -> Array:
    """Make orthonormal rows of what a block adds to the basis, dropping dependent ones."""
    backend, xp = problem.backend, problem.xp
    for _ in range(2):
        if not block.shape[0]:
            break
        block = problem.project((block - (block @ basis.T) @ basis).T).T
        gram = block @ block.T
        scale = xp.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** -0.5
        strengths, directions = xp.linalg.eigh(gram * scale * scale[:, None])
        weak = int(xp.count_nonzero(strengths <= 1e-13))
        block = (
            backend.contiguous(
                (directions[:, weak:] * scale[:, None] / xp.sqrt(strengths[weak:])).T
            )
            @ block
        )
    return block
