"""Measuring pairs of rows, selecting the nearest, and weighing those, as CUDA kernels."""

from functools import partial
from math import ceil

from ..base import Array
from ..csr import Csr
from ..ops import Candidates, Certified
from .half_tiles import HalfTiles
from .kernel_ops import KernelOps, or_portable
from .launch import C_TYPES, THREADS, WARP, c_type

REFINED_RUN = 1024  # RUN in refine_distances.cu
LONGEST_RANKED = 1024  # candidates; ranking by counting takes time that grows as their square
LARGEST_PATCH = 32  # MOST_NEIGHBORS in reconstruction_weights.cu


class CudaNeighborOps(KernelOps):
    def half_tiles(
        self, shape: tuple[int, int], dtypes: set[str], *endings: str
    ) -> HalfTiles | None:
        tiles = HalfTiles(self)
        if not (self._repays(shape[0]) and tiles.can_multiply(shape[1])):
            return None
        needed = [f"to_halves<{C_TYPES[dtype]}>" for dtype in sorted(dtypes)]
        needed += [f"pair_tiles<{ending}>" for ending in endings]
        if "FILTER" in endings:
            needed += ["row_limits", "shortlist"]
        return tiles if self.are_sound(*needed) else None

    @or_portable
    def keep_smallest(self, tile: Array, first_column: int, values: Array, indices: Array) -> None:
        tile, *kept = map(self.backend.contiguous, (tile, values, indices))
        args = (tile, *tile.shape, first_column, values.shape[1], *kept)
        self.launch(f"keep_smallest<{c_type(tile)}>", WARP * tile.shape[0], *args)
        for target, written in zip((values, indices), kept, strict=True):
            if written is not target:
                target[...] = written

    @or_portable
    def difference_sums(self, queries: Array, rows: Array, listed: Array, power: int) -> Array:
        listed = self.backend.asarray(listed, "int64")
        queries, rows, listed = map(self.backend.contiguous, (queries, rows, listed))
        n_queries, n_listed = listed.shape
        sums = self.backend.empty((n_queries, n_listed))
        args = (queries, rows, listed, n_queries, n_listed, rows.shape[1], sums)
        self.launch(f"difference_sums<{c_type(rows)}, {power}>", WARP * n_queries * n_listed, *args)
        return sums

    @or_portable
    def augment_rows(
        self, rows: Array, origin: Array, is_left: bool, factor: float, result: Array
    ) -> None:
        terms = (-2.0, float(factor), False) if is_left else (1.0, 1.0, True)
        origin = self.backend.asarray(origin, "float64")
        args = self.backend.contiguous(rows), origin, *rows.shape, *terms, result
        self.launch(f"augment_rows<{c_type(rows)}, {c_type(result)}>", WARP * len(rows), *args)

    @or_portable
    def refine_distances(self, tile: Array, limits: Array, queries: Array, rows: Array) -> None:
        args = (tile, *map(self.backend.contiguous, (limits, queries, rows)), *tile.shape)
        instance = f"refine_distances<{c_type(tile)}, {c_type(rows)}>"
        n_warps = tile.shape[0] * ceil(tile.shape[1] / REFINED_RUN)
        self.launch(instance, WARP * n_warps, *args, rows.shape[1])

    @or_portable
    def certify_neighbors(
        self, found: Candidates, k: int, tie_rtol: float, own_columns: Array | None, n_rows: int
    ) -> Certified:
        backend = self.backend
        n_queries, count = found.columns.shape
        if count > LONGEST_RANKED:
            return super().certify_neighbors(found, k, tie_rtol, own_columns, n_rows)
        inputs = [
            part if part is None else backend.contiguous(part) for part in (*found, own_columns)
        ]
        rule = n_queries, count, k, 1 + tie_rtol
        launch = partial(self.launch, "certify_neighbors", WARP * n_queries, *inputs, *rule)

        reaches = backend.empty(n_queries)
        sizes = backend.empty(2 * n_queries + 1, "int64")
        launch(reaches, sizes, None, None, None, None)
        ends = backend.running_count(sizes)
        n_edges = int(ends[n_queries])

        indices = backend.empty(n_edges, "int32")
        lengths = backend.empty(n_edges)
        pending = backend.empty(int(ends[-1]) - n_edges, "int64")
        launch(None, None, ends, indices, lengths, pending)
        graph = Csr(backend, ends[: n_queries + 1], indices, lengths, (n_queries, n_rows))
        return Certified(graph, pending, reaches)

    @or_portable
    def reconstruction_weights(
        self, graph: Csr, centers: Array, rows: Array, ridge: float
    ) -> Array | None:
        if int(graph.degrees.max()) > LARGEST_PATCH:
            return None
        weights = self.backend.empty(graph.nnz)
        tables = map(self.backend.contiguous, (centers, rows))
        self.launch(
            f"reconstruction_weights<{c_type(centers)}, {c_type(rows)}>",
            THREADS * len(centers),
            *(graph.indptr, graph.indices, *tables, rows.shape[1], float(ridge), weights),
        )
        return weights
