"""Restarted block Lanczos, for a few eigenpairs at an end that stands out."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...backends import Array
from .problem import Approximation, Problem


def block_width(k: int) -> int:
    """More vectors than wanted, so that every copy of a repeated eigenvalue is found."""
    return -(-(k + max(2, k // 8)) // 8) * 8  # and whole vector registers cost no more


def narrow_width(k: int) -> int:
    """Narrow steps need half the vectors in all, but find only that many copies of a value."""
    return -(-block_width(k) // 32) * 8


def krylov_steps(problem: Problem, step: int, most_steps: int) -> Iterator[Approximation]:
    """Yield ever better eigenpairs: at each restart, and whenever they may be good enough."""
    backend, width = problem.backend, min(block_width(problem.k), problem.dimension)
    step, capacity, matmul = min(step, width), max(5 * width, 80), backend.matmul
    # Vectors are rows here, so that the part of the basis in use is contiguous.
    basis, images = (backend.empty((capacity, problem.operator.size)) for _ in range(2))
    projected, used = backend.empty((capacity, capacity)), 0
    block = _orthonormal_remainder(problem, problem.start(step).T, basis[:0], step)

    for steps_left in reversed(range(most_steps)):
        if not block.shape[0]:
            return
        new = slice(used, used + block.shape[0])
        basis[new], images[new], used = block, problem.apply(block.T).T, new.stop
        projected[new, :used] = matmul(images[new], basis[:used].T)
        projected[:used, new] = projected[new, :used].T + 0.0
        is_full = used + step > capacity
        if not is_full:
            block = _orthonormal_remainder(problem, images[new], basis[:used], step)
        if used < width:
            continue
        n_kept = 2 * width if is_full else width
        values, rotation = problem.rayleigh_ritz(projected[:used, :used], n_kept)
        values, leading = values[:width], rotation[:, :n_kept].T
        if steps_left and not is_full and block.shape[0]:
            # The residuals lie in the next block, so small matrices show if they are still large.
            coupling = matmul(block, images[new].T) @ leading[:, new].T
            if not problem.is_acceptable(Approximation(values, None, problem.lengths(coupling))):
                continue

        vectors, moved = matmul(leading, basis[:used]), matmul(leading, images[:used])
        misfit = moved[:width] - backend.asarray(values[:, None]) * vectors[:width]
        found = Approximation(values, vectors[:width].T, problem.lengths(misfit.T))
        yield found

        if is_full:
            used = 2 * width
            basis[:used], images[:used] = vectors, moved
            projected[:used, :used] = matmul(moved, vectors.T)
        targets = problem.targets(values)
        targets = np.r_[targets, np.full(width - len(targets), targets[-1])]
        misfit = misfit[backend.asarray(np.flatnonzero(found.residuals > 0.1 * targets))]
        block = _orthonormal_remainder(problem, misfit, basis[:used], step)


def _orthonormal_remainder(problem: Problem, block: Array, basis: Array, most: int) -> Array:
    """Make orthonormal rows of the strongest directions that a block adds to the basis."""
    backend, xp, matmul = problem.backend, problem.xp, problem.backend.matmul
    for _ in range(2):
        if not block.shape[0]:
            break
        block = block - matmul(matmul(block, basis.T), basis)
        if problem.excluded is not None:
            block -= matmul(block, problem.excluded) * problem.excluded.T
        gram = matmul(block, block.T)
        scale = xp.where(gram.diagonal() > 0, gram.diagonal(), np.inf) ** -0.5
        strengths, directions = backend.lowest_eigenpairs(gram * scale * scale[:, None], len(gram))
        weak = max(int(xp.count_nonzero(strengths <= 1e-13)), len(block) - most)
        mixing = directions[:, weak:] * scale[:, None] / xp.sqrt(strengths[weak:])
        block = matmul(backend.contiguous(mixing.T), block)
    return block
