"""The samples of the kernels of ``path_ops``."""

import numpy as np
from scipy import sparse

from ...base import Array
from ...csr import Csr
from ...ops import Ops
from .inputs import DTYPES, device_uniform, flattened, random_graph, uniform


def shortest_paths(ops: Ops, c_type: str) -> np.ndarray:
    panels = [slice(0, 15), slice(15, 150)]
    return flattened(*ops.lower_paths(random_graph(ops, 150), panels, DTYPES[c_type]))


def kd_order(ops: Ops) -> Array:
    return ops.kd_order(device_uniform(ops, 3, 600), depth=3)


def union_find(ops: Ops) -> np.ndarray:
    """Count the components of a graph with about as many edges as vertices."""
    lengths = uniform(300, 300)
    edges = sparse.csr_array(np.where(lengths < 0.003, lengths, 0.0))
    return np.array([ops.count_components(Csr.of(ops.backend, edges))], float)
