"""The samples of the kernels of ``array_ops`` and ``eigen_ops``, and that of CUDA graphs."""

import numpy as np

from ...base import Array, spans, to_host
from ...ops import Ops, Recurrence
from .inputs import DTYPES, device_uniform, flattened, random_graph, uniform


def column_summary(ops: Ops, c_type: str) -> np.ndarray:
    host_table = uniform(290, 45, c_type=c_type) - 0.6
    table = ops.backend.asarray(host_table)
    moments = ops.column_moments(table)  # which the portable ops leave to their caller
    sums = host_table.sum(axis=0) if moments is None else moments.sums
    # The results share one tolerance, so the sums are brought to the size of the others.
    return flattened(sums / 10, ops.column_norms(table), *ops.column_ranges(table))


def noise(ops: Ops) -> Array:
    """Draw noise from counters that pass the largest int32."""
    return ops.noise(70, 9, seed=2**31 - 5)


def scaled_square(ops: Ops, c_type: str) -> Array:
    tile = device_uniform(ops, 70, 45, c_type=c_type)
    ops.scaled_square(tile, -0.5)
    return tile


def triangle_pass(ops: Ops, c_type: str, operation: str = "Product") -> np.ndarray:
    upload = ops.backend.asarray
    size = 530
    matrix = uniform(size, size, c_type=c_type)
    matrix += matrix.T
    if operation == "Product":
        panels = [upload(matrix[span, : span.stop].copy()) for span in spans(size, 200)]
        return ops.symmetric_product(panels, upload(uniform(size, 9) - 0.5), DTYPES[c_type])

    np.fill_diagonal(matrix, 0)
    stress, gradient = ops.pair_stress(upload(matrix), None, device_uniform(ops, size, 3))
    return to_host(gradient) + float(stress) / size


def csr_matmul(ops: Ops, per_thread: str) -> Array:
    """Take a plain product and then a step of a recurrence. An even width picks 2 per thread."""
    graph = random_graph(ops, 70)
    block = device_uniform(ops, 70, 4 + int(per_thread))
    product = ops.csr_matmul(graph, block)
    step = Recurrence(scale=0.5, shift=2.0, current=block, previous=product)
    return ops.csr_matmul(graph, block, step)


def lanczos_step(ops: Ops) -> np.ndarray:
    graph = random_graph(ops, 300)
    start = uniform(300, 1)
    start /= np.linalg.norm(start)
    return ops.tridiagonalize([graph], ops.backend.asarray(start), n_steps=3)


def orthonormalizer(ops: Ops) -> np.ndarray:
    """Return ``T.T @ T``, the inverse of the Gram matrix, since T itself is not unique."""
    rows = uniform(70, 24) * np.linspace(1, 3, 24)
    gram = ops.backend.asarray(rows.T @ rows / 70)
    inverses = []
    for equilibrate in (False, True):
        transform = to_host(ops.orthonormalizer(gram, 1e-13, equilibrate))
        inverses.append(transform.T @ transform)
    return flattened(*inverses)


def recorded_steps(ops: Ops) -> Array:
    """Record and replay a step that has array code, a temporary array and a kernel."""
    graph = random_graph(ops, 70)
    block = device_uniform(ops, 70, 2)

    def step() -> None:
        block[...] = ops.csr_matmul(graph, block) - block

    replay = ops.backend.record_without_self_test(step)
    for _ in range(3):
        replay()
    return block
