"""Orthonormalisation of ill-conditioned blocks, for subspace iteration and Davidson's method.

These need a basis of full rank. An inverse can make a block's columns parallel to many digits, yet
the wanted eigenvectors lie in their differences, and a column of zeros would pass for an eigenpair
with the value 0. So the host reads each Gram matrix, and repeats the pass until it is accurate.

Lanczos needs the opposite, and uses ``ops.orthonormalizer``: that drops dependent directions in a
fixed number of calls, so that the host need not wait for a GPU at every step.
"""

import numpy as np

from ...backends import Array, Backend, to_host
from .eigenproblem import EPS

MAX_PASSES = 4
# A pass is the last if the Gram matrix's smallest eigenvalue is above this share of its largest.
WELL_CONDITIONED = 0.1


def orthonormalized(backend: Backend, block: Array) -> Array:
    """Return as many orthonormal columns as ``block`` has, whose span contains its columns.

    This is SVQB (Stathopoulos and Wu, 2002): X <- X D U L^(-1/2), where D scales the columns to
    unit length and U L U^T = D X^T X D. A pass leaves an error of eps times that matrix's condition
    number, so two are usual. If the passes fail, a Householder QR factorisation takes over.
    """
    for _ in range(MAX_PASSES):
        gram = to_host(block.T @ block)
        scale = gram.diagonal() ** -0.5
        if not (np.isfinite(scale).all() and np.isfinite(gram).all()):
            break

        values, vectors = np.linalg.eigh(gram * scale * scale[:, None])
        floored = np.maximum(values, EPS * values[-1])
        block = block @ backend.asarray(scale[:, None] * vectors / np.sqrt(floored))
        if values[0] > WELL_CONDITIONED * values[-1]:
            return block
    return backend.xp.linalg.qr(block)[0]
