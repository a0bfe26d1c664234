"""The speed and memory thresholds, each with its meaning."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any


def _threshold(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True, repr=False)
class Thresholds:
    on_gpu: bool = _threshold(False, "whether the job runs on a GPU; set for each job")
    free_bytes: float = _threshold(math.inf, "the GPU's free memory; set for each job")
    memory_limit: float = _threshold(math.inf, "bytes that count as free, at most")
    gpu_from_flops: float = _threshold(3e10, "backend='auto' sends host data to a GPU from here")
    gpu_least_free: float = _threshold(2**28, "if it has so many bytes free")
    gpu_start_cost: float = _threshold(15, "times that work, that a CPU does while a GPU starts")
    gpu_resident_share: float = _threshold(0.25, "of free memory; larger host tables are streamed")
    gpu_exact_share: float = _threshold(0.8, "of free memory, that an exact method may need")
    gpu_steps_per_wait: int = _threshold(16, "rounds of a path search between tests of its end")
    gpu_fused_from_rows: float = _threshold(2048, "fewer do not repay compiling the fused kernels")
    gpu_one_block_size: int = _threshold(128, "one block of threads solves problems up to here")
    gpu_copy_bytes: int = _threshold(2**22, "of a pinned buffer; larger copies go through a few")
    gpu_batch_size: int = _threshold(512, "the autoencoder's, at most; smaller ones leave it idle")
    gpu_solver_bytes: float = _threshold(2**20, "allowed for cuSOLVER's work on each of a batch")
    gpu_worker_bytes: float = _threshold(2**32, "of free memory for each process of compare")
    release_from_bytes: float = _threshold(2**28, "a job that grows a GPU pool so much empties it")

    cpu_tile_entries: int = _threshold(2**20, "of a temporary array; it should fit the cache")
    gpu_tile_entries: int = _threshold(2**28, "the same on a GPU, for few launches")
    chunk_entries: int = _threshold(2**24, "of the rows that are transformed at a time")
    kept_entries: int = _threshold(2**26, "a larger interim table is computed again, not stored")
    patch_batch: int = _threshold(16_384, "LLE's local problems at a time; cuSOLVER limits it")
    float32_from_rows: float = _threshold(512, "float32 rows give a float32 n x n matrix from here")
    float32_from_flops: float = _threshold(2e9, "and a float32 Gram matrix for PCA from here")
    portable_ops: bool = _threshold(False, "use array code only: no SciPy, numba or CUDA kernels")
    compile_from_rows: float = _threshold(256, "fewer rows never load numba")
    compile_from_seconds: float = _threshold(0.02, "nor does work that takes less without it")
    fused_product_vectors: int = _threshold(32, "with more, BLAS multiplies by a stored matrix")
    sparse_step_cost: float = _threshold(15, "of a sparse-by-sparse product, in dense steps")

    exact_rows: float = _threshold(20_000, "a CPU solves n x n problems exactly up to here")
    gram_landmarks: int = _threshold(500, "the first try of kernel PCA, classical MDS and Isomap")
    stress_landmarks: int = _threshold(2000, "and of MDS")
    landmarks_per_axis: int = _threshold(20, "at least")
    landmark_doublings: int = _threshold(3, "further tries, each with twice as many")
    approximation_share: float = _threshold(0.4, "of the exact method's time, for all tries")
    remade_kernel_rows: float = _threshold(100_000, "a kernel beyond memory is exact up to here")
    stress_sample_rows: int = _threshold(3000, "estimate the stress of a landmark fit")
    dask_sample_rows: int = _threshold(100_000, "are first drawn from a Dask array")
    dask_sample_entries: int = _threshold(2**25, "or fewer, down to 1,000, to hold so many values")

    tree_columns: int = _threshold(8, "a CPU searches a k-d tree up to here")
    tree_from_rows: float = _threshold(2500, "and tries one on wider rows, if there are so many")
    tree_cost: float = _threshold(1.0, "scales the estimated time of that")
    remeasuring_cost: float = _threshold(1.0, "and that of measuring candidates, against scanning")
    sketch_from_columns: float = _threshold(256, "it bounds distances by a projection from here")
    sketch_from_rows: float = _threshold(3000, "with so many queries and rows")
    sketch_from_pairs: float = _threshold(5e7, "and so many pairs of them")
    sketch_missed_share: float = _threshold(0.08, "if the projection misses no more variance")
    radius_from_pairs: float = _threshold(4e6, "a radius is searched as nearest rows from here")
    radius_listed_share: float = _threshold(0.02, "while those are no more of the rows")
    approximate_from_rows: float = _threshold(1e6, "about; pynndescent is quicker from here")
    uncertified_batch: int = _threshold(2**15, "queries at a time in a second, wider search")
    shared_distances_rows: float = _threshold(2000, "compare keeps all distances up to here")
    link_pairs: float = _threshold(5e8, "beyond, a sample guides the joining of a split graph")
    kept_paths_vertices: float = _threshold(512, "Isomap keeps all paths on a CPU up to here")
    reorder_from_vertices: float = _threshold(
        1000, "paths are searched in order of locality from here"
    )
    reorder_from_size: float = _threshold(30_000, "a CPU renumbers a sparse operator from here")
    reorder_from_sources: float = _threshold(100, "shortest_paths does so for so many sources")

    dense_size: float = _threshold(176, "a matrix is decomposed fully up to this size")
    dense_size_per_pair: float = _threshold(12, "plus this for each eigenpair")
    gpu_dense_factor: float = _threshold(6, "times that first size, for a Gram matrix on a GPU")
    host_eigh_size: float = _threshold(400, "a GPU hands decompositions up to here to the host")
    gpu_eigh_size: float = _threshold(20_000, "and those beyond this, where cuSOLVER fails")
    gpu_narrow_from_size: float = _threshold(30_000, "a GPU tries narrow Lanczos blocks from here")
    davidson_from_size: float = _threshold(4000, "LLE tries Davidson's method from here")
    davidson_width: float = _threshold(16, "on blocks of up to so many vectors")
    davidson_from_steps: float = _threshold(400, "once a filter would need so many more steps")
    gpu_davidson_width: float = _threshold(64, "a GPU does so at once, on so many vectors")
    dense_rescue_size: float = _threshold(12_000, "a stalled iteration gives way to it up to here")
    eigensolver_rounds: int = _threshold(500, "an iteration counts as stalled after so many")
    chebyshev_cost: float = _threshold(1.0, "scales the estimated time of a polynomial filter")
    factorization_cost: float = _threshold(1.0, "scales the estimated time of a sparse LU")

    def __post_init__(self) -> None:
        for entry in fields(self):
            value, is_count = getattr(self, entry.name), entry.type is int
            least = int(is_count and entry.name not in ("tree_columns", "fused_product_vectors"))
            if not (isinstance(value, int if is_count else Real) and float(value) >= least):
                kind = "an integer" if is_count else "a number"
                raise ValueError(f"{entry.name} must be {kind} of at least {least}, not {value!r}.")

    def __repr__(self) -> str:
        changed = (e.name for e in fields(self) if getattr(self, e.name) != e.default)
        return f"Plan({', '.join(f'{name}={getattr(self, name)!r}' for name in changed)})"

    def __str__(self) -> str:
        lines = []
        for entry in fields(self):
            value = getattr(self, entry.name)
            shown = str(value) if isinstance(value, bool) else f"{value:,.10g}"
            lines.append(f"{entry.name:<23}{shown:>15}  {entry.metadata['meaning']}")
        return "\n".join(lines)
