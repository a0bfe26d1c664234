"""The eigensolvers' products and recurrences, as CUDA kernels."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ...plan import costs
from ..base import Array, to_host
from ..csr import Csr
from ..ops import Recurrence
from .kernel_ops import KernelOps, or_portable
from .launch import DEFAULT_THREADS, PACK_BYTES, block_size_for, kernel_constant
from .triangle import TrianglePass

LANCZOS_THREADS = kernel_constant("lanczos_step.cu", "MAX_THREADS")
STEPS_PER_GRAPH = 2  # enough for a CUDA graph to launch faster than its steps run
MIN_GRAPH_RUNS = 4  # fewer do not repay recording


class CudaEigenOps(KernelOps):
    @or_portable
    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        return self.sparse_product(matrix, block, step)

    def sparse_product(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Run ``csr_matmul`` with no fallback. On CuPy, the portable op itself calls this."""
        backend = self.backend
        n_rows = matrix.shape[0]
        width = block.shape[1]
        block = backend.contiguous(block)
        if step is None:
            scale = 1.0
            shift = 0.0
            current = None
            result = backend.empty((n_rows, width))
        else:
            scale = float(step.scale)
            shift = float(step.shift)
            current = backend.contiguous(step.current)
            result = backend.contiguous(step.previous)

        per_thread = 2 if width % 2 == 0 and self._are_aligned(block, current, result) else 1
        self.launch(
            f"csr_matmul<{per_thread}>",
            n_rows * width // per_thread,
            matrix.indptr,
            matrix.indices,
            matrix.astype("float64").data,
            block,
            n_rows,
            width,
            scale,
            shift,
            current,
            result,
        )
        return result

    def _are_aligned(self, *arrays: Array | None) -> bool:
        """Return whether every given array starts where a vectorised load can."""
        address = self.launcher.address
        return all(array is None or address(array) % PACK_BYTES == 0 for array in arrays)

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Record a few steps as a CUDA graph and replay it, if there are enough to repay that."""

        def steps_of_one_graph() -> None:
            for _ in range(STEPS_PER_GRAPH):
                step()

        n_runs = count // STEPS_PER_GRAPH
        if n_runs >= MIN_GRAPH_RUNS:
            replay = self.backend.run_and_record(steps_of_one_graph)
            super().repeat_steps(replay, n_runs - 1)
            count -= n_runs * STEPS_PER_GRAPH
        super().repeat_steps(step, count)

    @or_portable
    def tridiagonalize(self, factors: Sequence[Csr], start: Array, n_steps: int) -> np.ndarray:
        size = len(start)
        n_threads = block_size_for(size, LANCZOS_THREADS)
        coefficients = self.backend.empty((2, n_steps))
        alphas = coefficients[0]
        betas = coefficients[1]

        current = self.backend.contiguous(start)
        previous = None
        for step in range(n_steps):
            image = self.factors_times(factors, current)
            args = (current, previous, size, step, alphas, betas, image)
            self.launch("lanczos_step", n_threads, *args, block=n_threads)
            previous = current
            current = image
        return to_host(coefficients)

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        # The self-tests come first, since a fallback could not read lazy panels a second time.
        fused = TrianglePass(self, "Product", dtype)
        is_thin = block.shape[1] <= costs.FUSED_PRODUCT_VECTORS
        if is_thin and self._is_worth_fusing(len(block)) and self.pass_self_tests(*fused.instances):
            return fused.product(panels, block)
        return super().symmetric_product(panels, block, dtype)

    @or_portable
    def orthonormalizer(self, gram: Array, least: float, equilibrate: bool = False) -> Array:
        backend = self.backend
        size = len(gram)
        if size > costs.GPU_ONE_BLOCK_SIZE:
            return super().orthonormalizer(gram, least, equilibrate)

        work = backend.empty((size, 2 * size))
        pivot_row = backend.empty(2 * size)
        result = backend.empty((size, size))
        args = (backend.contiguous(gram), size, least, equilibrate, work, pivot_row, result)
        self.launch("orthonormalizer", DEFAULT_THREADS, *args)
        return result
