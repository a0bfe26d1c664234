"""The block Davidson method (Morgan and Scott, 1986), for the bottom of a spectrum.

Each round adds the preconditioned residuals to a basis, and takes the Ritz pairs of all of it.
Keeping the whole basis makes up for the few directions in which a preconditioner is poor.
"""

from collections.abc import Callable, Iterator

import numpy as np

from ...backends import Array, Backend, spans, to_host
from .eigenproblem import Eigenproblem, RitzPairs
from .orthonormal import orthonormalized

MAX_BLOCKS = 16
MAX_OVERLAP = 0.5


def davidson_bytes(size: int, width: int) -> int:
    """Count the memory of the basis and its images."""
    return 2 * 8 * size * MAX_BLOCKS * width


def davidson(
    problem: Eigenproblem, start: Array, precondition: Callable[[Array, np.ndarray], Array]
) -> Iterator[RitzPairs]:
    """Improve orthonormal columns for as long as the basis can grow.

    The deflation vector must be a null vector. ``precondition`` takes a block of residuals and
    their Ritz values.
    """
    backend = problem.backend
    size, width = start.shape
    capacity = MAX_BLOCKS * width
    # Each vector is a row, after the one that all must keep clear of.
    avoided = backend.empty((1 + capacity, size))
    avoided[0] = 0.0 if problem.deflation is None else problem.deflation[:, 0]
    basis = avoided[1:]
    images = backend.empty((capacity, size))
    projected = np.zeros((capacity, capacity))

    block = start
    for new in spans(capacity, width):
        image = problem.operator @ block
        basis[new] = block.T
        images[new] = image.T
        used = slice(0, new.stop)
        projected[used, new] = to_host(basis[used] @ image)
        projected[new, : new.start] = projected[: new.start, new].T

        all_values, rotations = problem.decompose(projected[used, used], width)
        values = all_values[:width]
        rotation = backend.asarray(np.ascontiguousarray(rotations[:, :width]))
        vectors = basis[used].T @ rotation
        residuals = images[used].T @ rotation - vectors * backend.asarray(values)
        if new.start:
            yield RitzPairs(values, vectors, problem.lengths(residuals))
        if new.stop == capacity:
            return

        block = _new_directions(backend, precondition(residuals, values), avoided[: 1 + new.stop])
        if block is None:
            return


def _new_directions(backend: Backend, block: Array, known: Array) -> Array | None:
    """Orthonormalise columns against some rows; None if they lie in the span of those.

    The first pass leaves the rounding of what it has removed. A second suffices if that is small.
    """
    block = orthonormalized(backend, block - known.T @ (known @ block))
    overlaps = known @ block
    if not np.linalg.norm(to_host(overlaps)) < MAX_OVERLAP:
        return None
    return orthonormalized(backend, block - known.T @ overlaps)
