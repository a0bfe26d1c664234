"""Reproducible random inputs for the samples."""

import numpy as np
from scipy import sparse

from ...base import Array, to_host
from ...csr import Csr
from ...ops import Ops
from ..launch import C_TYPES

DTYPES = {c_type: dtype for dtype, c_type in C_TYPES.items()}


def uniform(*shape: int, c_type: str = "double") -> np.ndarray:
    """Draw from [0, 1) on the host. The shape is the seed, so equal shapes give equal values."""
    return np.random.default_rng(shape).random(shape).astype(DTYPES[c_type])


def other_uniform(*shape: int) -> np.ndarray:
    """Draw values that are independent of ``uniform(*shape)``."""
    return uniform(*shape, 1)[..., 0]


def device_uniform(ops: Ops, *shape: int, c_type: str = "double") -> Array:
    """Return ``uniform(*shape)`` on the device of ``ops``."""
    return ops.backend.asarray(uniform(*shape, c_type=c_type))


def flattened(*results: Array) -> np.ndarray:
    """Join arrays and scalars into one vector on the host."""
    return np.concatenate([np.ravel(to_host(result)) for result in results])


def random_graph(ops: Ops, size: int) -> Csr:
    """Return a sparse undirected graph, whose first vertex is a hub that is joined to all."""
    lengths = uniform(size, size)
    lengths[1:] = np.where(lengths[1:] > 0.97, lengths[1:], 0.0)
    matrix = sparse.csr_array(lengths + lengths.T)
    graph = Csr.of(ops.backend, matrix)
    vars(graph)["T"] = Csr.of(ops.backend, matrix)  # fills the cache, so that the GPU need not sort
    return graph


def random_links(ops: Ops, n_rows: int, n_columns: int) -> Csr:
    """Link each row to between one and twelve columns, the nearest first."""
    degrees = 1 + np.arange(n_rows) % 12
    is_linked = np.arange(n_columns) < degrees[:, None]
    all_lengths = uniform(n_rows, n_columns)

    indptr = np.r_[0, np.cumsum(degrees)]
    indices = np.argsort(all_lengths, axis=1)[is_linked].astype(np.int32)
    lengths = np.sort(all_lengths, axis=1)[is_linked]
    return Csr(ops.backend, indptr, indices, lengths, (n_rows, n_columns))
