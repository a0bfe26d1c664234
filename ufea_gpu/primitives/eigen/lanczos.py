"""Restarted block Lanczos, for a few eigenpairs at an end that stands out."""

import math
from collections.abc import Iterator

import numpy as np

from ...backends import Array, to_host
from ...plan import tuning
from ...progress import tracked
from .eigenproblem import Eigenproblem, RitzPairs

CLUSTER_RTOL = 1e-3  # a block cannot be trusted to find more eigenvalues this close than it is wide
DIGITS_PER_SWEEP = 2.5  # that as many new vectors as are tracked seldom exceed


def lanczos(problem: Eigenproblem, max_steps: int, guess: Array | None = None) -> RitzPairs:
    """Try the plan's blocks in turn, until one is wider than every cluster that it finds.

    A ``guess``, the vectors that an earlier run has found, takes the place of those blocks.
    """
    k = problem.k
    n_tracked = -(-(k + max(2, k // 8)) // 8) * 8  # whole vector registers cost no more
    if guess is not None and guess.shape[1] == n_tracked:
        return problem.run(_ritz_pairs(problem, guess, n_tracked, max_steps))
    for width in tuning.lanczos_widths(n_tracked, problem.operator.size, problem.backend.budget):
        n_steps = max_steps * n_tracked // width
        found = problem.run(_ritz_pairs(problem, problem.start(width), n_tracked, n_steps))
        first = found.values[: 1 - width]
        last = found.values[width - 1 :]
        is_spread = np.abs(first - last) > CLUSTER_RTOL * (np.abs(first) + 0.01 * problem.norm)
        if len(found.values) > k and is_spread.all() and problem.is_acceptable(found):
            break
    return found


class _Krylov:
    """An orthonormal basis and its images, as rows, so that the part in use is contiguous.

    The deflation vector, if there is one, comes first in the basis. So orthogonalising against the
    basis removes it too. A direction that adds nothing is a row of zeros.
    """

    def __init__(self, problem: Eigenproblem, capacity: int) -> None:
        backend = problem.backend
        size = problem.operator.size
        self._problem = problem
        self._n_fixed = 0 if problem.deflation is None else 1
        self._basis = backend.empty((self._n_fixed + capacity, size))
        self._images = backend.empty((capacity, size))
        # Row i has the overlaps of image i with the basis, as far as that was known.
        self._couplings = backend.full((capacity, self._n_fixed + capacity), 0.0)
        self.used = 0
        if problem.deflation is not None:
            self._basis[0] = problem.deflation[:, 0]

    @property
    def _known(self) -> Array:
        return self._basis[: self._n_fixed + self.used]

    def extend(self, block: Array, overlaps: Array | None) -> tuple[Array, Array]:
        """Add what some rows hold beyond the basis. Give its images, and their overlaps with it."""
        orthonormalizer = self._problem.ops.orthonormalizer
        known = self._known
        block = block - (block @ known.T if overlaps is None else overlaps) @ known
        block = orthonormalizer(block @ block.T, 1e-13, equilibrate=True) @ block
        # Twice is enough (Kahan): what the second pass mostly removes was rounding.
        block -= block @ known.T @ known
        block = orthonormalizer(block @ block.T, 0.5) @ block
        new = self._append(block, (self._problem.operator @ block.T).T)
        return self._images[new], self._couple(new)

    def restart(self, vectors: Array, images: Array) -> None:
        self.used = 0
        self._couple(self._append(vectors, images))

    def _append(self, vectors: Array, images: Array) -> slice:
        new = slice(self.used, self.used + len(vectors))
        self._basis[self._n_fixed :][new] = vectors
        self._images[new] = images
        self.used = new.stop
        return new

    def _couple(self, new: slice) -> Array:
        overlaps = self._images[new] @ self._known.T
        self._couplings[new, : overlaps.shape[1]] = overlaps
        return overlaps

    def projection(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Bring to the host the rows that are not zeros, and the operator's matrix among them.

        Last come their images' overlaps with the deflation vector.
        """
        own = self._known[self._n_fixed :]
        live = np.flatnonzero(to_host(self._problem.backend.dots(own, own, 1)) > 0.5)
        couplings = to_host(self._couplings)[live]
        lower = np.tril(couplings[:, self._n_fixed + live])
        return live, lower + np.tril(lower, -1).T, couplings[:, : self._n_fixed]

    def combined(self, weights: np.ndarray, live: np.ndarray) -> tuple[Array, Array]:
        """Combine those rows, and their images, by each row of some weights."""
        mixing = np.zeros((len(weights), self.used))
        mixing[:, live] = weights
        mixing = self._problem.backend.asarray(mixing)
        return mixing @ self._known[self._n_fixed :], mixing @ self._images[: self.used]

    def deflated(self, rows: Array, overlaps: np.ndarray) -> Array:
        if not self._n_fixed:
            return rows
        return rows - self._problem.backend.asarray(overlaps) @ self._basis[:1]


def _ritz_pairs(
    problem: Eigenproblem, start: Array, count: int, n_steps: int
) -> Iterator[RitzPairs]:
    """Yield ever better eigenpairs: at each restart, and when they could be good enough."""
    backend = problem.backend
    width = start.shape[1]
    capacity = max(5 * count, 80)
    krylov = _Krylov(problem, capacity)
    block = backend.contiguous(start.T)
    overlaps = None
    due = 1

    for step in tracked(range(1, n_steps + 1)):
        block, overlaps = krylov.extend(block, overlaps)
        is_full = krylov.used + width > capacity
        if krylov.used < count or not (is_full or step == n_steps or step >= due):
            continue

        live, rayleigh, along_deflation = krylov.projection()
        n_kept = min(2 * count if is_full else count, len(live))
        values, rotation = problem.decompose(rayleigh, n_kept)
        values = values[:count]
        weights = rotation[:, :n_kept].T
        vectors, images = krylov.combined(weights, live)
        residuals = images[:count] - backend.asarray(values[:, None]) * vectors[:count]
        residuals = krylov.deflated(residuals, weights[:count] @ along_deflation)
        lengths = np.sqrt(to_host(backend.dots(residuals, residuals, 1)))
        if problem.eigenspaces(values)[-1].stop == count:  # the gap lies beyond these copies
            every = problem.decompose(rayleigh)[0]
            values = np.r_[values, every[problem.eigenspaces(every)[-1].stop :][:1]]
        found = RitzPairs(values, vectors[:count].T, lengths)
        yield found

        n_needed = math.log10(1 + problem.shortfall(found)) / DIGITS_PER_SWEEP * count / width
        due = step + int(min(n_needed, capacity))
        # The largest residuals span the next block, and do so after a restart too.
        largest = np.resize(np.sort(np.argsort(-lengths)[:width]), width)
        block = residuals[backend.asarray(largest)]
        overlaps = None
        if is_full:
            krylov.restart(vectors, images)
