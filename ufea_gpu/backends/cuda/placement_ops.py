"""Placing new rows against fitted coordinates, as CUDA kernels."""

from ..base import Array
from ..csr import Csr
from ..ops import Descent, Placed
from ..ops.placement import MAX_STRETCH
from .kernel_ops import KernelOps, or_portable
from .launch import threads_to_loop

MOST_AXES = 32  # as in place_points.cu


class CudaPlacementOps(KernelOps):
    @or_portable
    def place_points(
        self, descent: Descent, targets: Array, weights: Array | None, starts: Array
    ) -> Placed:
        backend = self.backend
        n_anchors, n_axes = descent.anchors.shape
        if n_axes > MOST_AXES:
            return super().place_points(descent, targets, weights, starts)
        given = targets, weights, starts, descent.anchors.T, descent.first_inverse
        inputs = [part if part is None else backend.contiguous(part) for part in given]
        points = backend.empty((len(starts), n_axes))
        stress = backend.empty(len(starts))
        n_unfinished = backend.full(1, 0, "int32")
        n_threads = threads_to_loop(n_anchors, 512)
        self.launch(
            "place_points",
            n_threads * len(starts),
            *(*inputs, n_anchors, n_axes, descent.shortest_move, descent.max_steps),
            *(points, stress, n_unfinished),
            block=n_threads,
        )
        return Placed(points, stress, int(n_unfinished[0]))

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
        contiguous = self.backend.contiguous
        result = self.backend.empty(tuple(placed.shape))
        self.launch(
            "lipschitz_projection",
            len(placed),
            *(links.indptr, links.indices, links.astype("float64").data, are_squared),
            *(contiguous(coordinates), scales, contiguous(placed), *placed.shape),
            *(float(MAX_STRETCH), float(usual_stretch), result),
        )
        return result
