"""Orthonormal columns for the iterations on sparse operators."""

import numpy as np

from ...backends import Array, Backend, to_host
from .eigenproblem import EPS

GRAM_PASSES = 4


def orthonormalized(backend: Backend, block: Array) -> Array:
    """Orthonormalise columns through their Gram matrix (Stathopoulos and Wu, 2002).

    A pass leaves an error of rounding times that matrix's condition, so it is mostly done twice.
    """
    for _ in range(GRAM_PASSES):
        gram = to_host(block.T @ block)
        if not np.isfinite(scale := gram.diagonal() ** -0.5).all() or not np.isfinite(gram).all():
            break
        values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
        floored = np.maximum(values, EPS * values[-1])
        block = block @ backend.asarray(scale[:, None] * vectors / np.sqrt(floored))
        if values[0] > 0.1 * values[-1]:
            return block
    return backend.xp.linalg.qr(block)[0]  # which also completes columns that are dependent
