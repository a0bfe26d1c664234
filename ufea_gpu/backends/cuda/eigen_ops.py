"""The eigensolvers' products and recurrences, as CUDA kernels."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from ...plan import costs
from ..base import Array, to_host
from ..csr import Csr
from ..ops import Recurrence
from .kernel_ops import KernelOps, or_portable
from .launch import PACK_BYTES, THREADS, threads_to_loop
from .triangle import TrianglePass

CAPTURED_STEPS = 2  # in one graph, which is launched faster than they run


class CudaEigenOps(KernelOps):
    @or_portable
    def csr_matmul(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        return self.sparse_product(matrix, block, step)

    def sparse_product(self, matrix: Csr, block: Array, step: Recurrence | None = None) -> Array:
        """Launch ``csr_matmul``, with nothing to fall back on."""
        backend = self.backend
        n_rows = matrix.shape[0]
        width = block.shape[1]
        block = backend.contiguous(block)
        terms = (1.0, 0.0)
        current = None
        result = backend.empty((n_rows, width)) if step is None else step.previous
        if step is not None:
            terms = float(step.scale), float(step.shift)
            current = backend.contiguous(step.current)
            result = backend.contiguous(result)
        addresses = (self.launcher.address(a) for a in (block, current, result) if a is not None)
        each = 1 if width % 2 or any(address % PACK_BYTES for address in addresses) else 2
        stored = matrix.indptr, matrix.indices, matrix.astype("float64").data
        args = *stored, block, n_rows, width, *terms, current, result
        self.launch(f"csr_matmul<{each}>", n_rows * width // each, *args)
        return result

    def repeat_steps(self, step: Callable[[], None], count: int) -> None:
        """Replay a graph of many steps."""
        n_runs = count // CAPTURED_STEPS if count >= 4 * CAPTURED_STEPS else 0
        if n_runs:
            run = partial(super().repeat_steps, step, CAPTURED_STEPS)
            super().repeat_steps(self.backend.run_and_record(run), n_runs - 1)
        super().repeat_steps(step, count - n_runs * CAPTURED_STEPS)

    @or_portable
    def tridiagonalize(self, factors: Sequence[Csr], start: Array, n_steps: int) -> np.ndarray:
        coefficients = self.backend.empty((2, n_steps))
        alphas = coefficients[0]
        betas = coefficients[1]
        n_threads = threads_to_loop(len(start), 1024)
        current = self.backend.contiguous(start)
        previous = None
        for step in range(n_steps):
            image = self.factors_times(factors, current)
            args = current, previous, len(start), step, alphas, betas, image
            self.launch("lanczos_step", n_threads, *args, block=n_threads)
            previous = current
            current = image
        return to_host(coefficients)

    def symmetric_product(self, panels: Iterable[Array], block: Array, dtype: str) -> Array:
        one_pass = TrianglePass(self, "Product", dtype)
        is_thin = block.shape[1] <= costs.FUSED_PRODUCT_VECTORS
        if is_thin and self._repays(len(block)) and self.are_sound(*one_pass.instances):
            return one_pass.product(panels, block)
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
        args = backend.contiguous(gram), size, least, equilibrate, work, pivot_row, result
        self.launch("orthonormalizer", THREADS, *args)
        return result
