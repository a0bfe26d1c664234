"""The ops that SciPy provides, for NumPy arrays and CPU tensors."""

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import isotonic_regression
from scipy.sparse import csgraph

from ..base import Array, spans, to_host
from ..csr import Csr
from ..ops import Ops

MAX_UNBLOCKED = 200  # rows of a matrix; beyond this, LAPACK's blocked algorithms are faster
# More entries of eigenvectors would wake the threads of SciPy's BLAS, which compete with NumPy's.
MAX_VECTOR_ENTRIES = 4096
RUN = 2**15  # values that isotonic regression pools at a time, so that they stay in the cache


class ScipyOps(Ops):
    """The portable ops, with SciPy's Dijkstra, partial eigensolver and isotonic regression."""

    def shortest_paths(
        self, graph: Csr, sources: Array, n_targets: int, dtype: str = "float64"
    ) -> Array:
        lengths = csgraph.dijkstra(graph.to_scipy(), indices=to_host(sources))
        return self.backend.asarray(lengths[:, :n_targets], dtype)

    def lowest_eigenpairs(self, matrix: Array, count: int) -> tuple[Array, Array]:
        """Compute only ``count`` eigenpairs, by LAPACK's ``dsyevx``, if the matrix is small."""
        size = len(matrix)
        is_small = size <= MAX_UNBLOCKED and size * count <= MAX_VECTOR_ENTRIES
        if is_small and 2 * count <= size:
            # The minimum workspace selects the unblocked algorithm, which wakes no BLAS thread.
            eigenvalues, eigenvectors, n_found, _, status = lapack.dsyevx(
                to_host(matrix), range="I", il=1, iu=count, lwork=8 * size
            )
            if status == 0 and n_found == count:  # it can miss pairs in a tight cluster
                return self.backend.asarray(eigenvalues[:count]), self.backend.asarray(eigenvectors)
        return super().lowest_eigenpairs(matrix, count)

    def isotonic(self, values: Array, weights: Array | None, longest_run: int = 1) -> Array:
        """Pool adjacent violators within runs of ``RUN`` values, and then among their blocks."""
        block_means = []
        block_weights = []
        block_lengths = []
        for span in spans(len(values), RUN):
            run_weights = None if weights is None else to_host(weights[span])
            fit = isotonic_regression(to_host(values[span]), weights=run_weights)
            block_means.append(fit.x[fit.blocks[:-1]])
            block_weights.append(fit.weights.copy())  # a view would keep the run's array alive
            block_lengths.append(np.diff(fit.blocks))

        fit = isotonic_regression(
            np.concatenate(block_means), weights=np.concatenate(block_weights)
        )
        return self.backend.asarray(np.repeat(fit.x, np.concatenate(block_lengths)))
