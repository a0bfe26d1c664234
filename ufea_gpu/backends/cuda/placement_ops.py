"""Placing new rows against fitted coordinates, as CUDA kernels."""

from ..base import Array
from ..csr import Csr
from ..ops import Descent, Placed
from ..ops.placement import MAX_STRETCH
from .kernel_ops import KernelOps, or_portable
from .launch import block_size_for, kernel_constant

MAX_AXES = kernel_constant("place_points.cu", "MAX_AXES")
MAX_THREADS = kernel_constant("place_points.cu", "MAX_THREADS")


class CudaPlacementOps(KernelOps):
    @or_portable
    def place_points(
        self, descent: Descent, targets: Array, weights: Array | None, starts: Array
    ) -> Placed:
        backend = self.backend
        n_anchors, n_axes = descent.anchors.shape
        if n_axes > MAX_AXES:
            return super().place_points(descent, targets, weights, starts)

        inputs = (
            backend.contiguous(targets),
            self._contiguous_or_none(weights),
            backend.contiguous(starts),
            backend.contiguous(descent.anchors.T),
            backend.contiguous(descent.initial_inverse_hessian),
        )
        options = (n_anchors, n_axes, descent.move_tolerance, descent.max_steps)

        n_points = len(starts)
        points = backend.empty((n_points, n_axes))
        stress = backend.empty(n_points)
        n_unfinished = backend.full(1, 0, "int32")
        outputs = (points, stress, n_unfinished)

        block = block_size_for(n_anchors, MAX_THREADS)
        self.launch("place_points", block * n_points, *inputs, *options, *outputs, block=block)
        return Placed(points=points, stress=stress, n_unfinished=int(n_unfinished[0]))

    @or_portable
    def lipschitz_projection(
        self,
        links: Csr,
        are_squared: bool,
        coordinates: Array,
        scales: Array | None,
        usual_stretch: float,
        placed: Array,
    ) -> Array:
        n_rows, n_axes = placed.shape
        result = self.backend.empty((n_rows, n_axes))
        self.launch(
            "lipschitz_projection",
            n_rows,
            links.indptr,
            links.indices,
            links.astype("float64").data,
            are_squared,
            self.backend.contiguous(coordinates),
            scales,
            self.backend.contiguous(placed),
            n_rows,
            n_axes,
            float(MAX_STRETCH),
            float(usual_stretch),
            result,
        )
        return result
