"""The constants behind every choice of speed or memory. They are internal, and may change.

Times on a CPU were fitted on two cores. Code reads these as ``costs.NAME``, so that a test can
lower one and send a small table down the path of a large one.
"""

# The work of a job, in floating-point operations on a CPU.
FLOPS_PER_PAIR = {  # of rows, beyond one for each column
    "pairs": 30,
    "kernel": 200,
    "geodesics": 200,
    "graph": 200,
    "stress": 2500,
    "ordinal stress": 100_000,
}
DIFFERENCE_FLOPS = 8  # for a column of a pair, where BLAS cannot compute the distance
TRAINING_FLOPS = 5e4  # for a value of a row, over all the autoencoder's epochs
ENCODING_FLOPS = 1e3  # for a value of a new row
ITERATION_PASSES = 300  # over a given matrix

# Taking a GPU.
GPU_LEAST_FREE = 2**28  # bytes, without which backend="auto" leaves it alone
GPU_START_COST = 15  # what a CPU computes while a GPU starts, in multiples of gpu_from_flops
GPU_WORKER_BYTES = 2**32  # for each process of compare
RELEASE_FROM_BYTES = 2**28  # a job that enlarges a GPU's memory pool so much empties it afterwards

# Sizes of pieces.
CHUNK_ENTRIES = 2**24  # of a table, transformed at a time
KEPT_ENTRIES = 2**26  # a larger intermediate table is computed again, not stored
LARGE_TILE_ENTRIES = 2**26  # chunks grow in step with larger tiles
GPU_BYTES_PER_TILE_ENTRY = 128  # of free memory
GPU_COPY_BYTES = 2**22  # of a pinned buffer; larger copies go through several
GPU_BATCH_SIZE = 512  # of the autoencoder, at most; smaller batches leave a GPU idle
GPU_SOLVER_BYTES = 2**20  # of cuSOLVER's workspace, for each matrix of a batch
PATCH_BATCH = 16_384  # matrices in a batch, beyond which cuSOLVER may fail
UNCERTIFIED_BATCH = 2**15  # queries at a time, in a second and wider neighbour search
GRAPH_BYTES_PER_ROW = 8000  # for a neighbour graph, its local problems and blocks of eigenvectors

# Threads on a CPU.
WORK_PER_THREAD = 500_000  # fewer operations do not repay waking a thread
WORK_PER_TASK = 10_000_000  # few enough to keep the threads level, and to see Ctrl-C

# Compiled kernels.
COMPILE_FROM_ROWS = 256  # fewer never load numba
COMPILE_FROM_SECONDS = 0.02  # nor does work that takes less time without it
UNCOMPILED_NANOSECONDS = {  # for one unit of an op's work
    "differences": 4,  # a column of a pair of rows
    "entries": 15,  # an entry of a matrix that is made or scanned
    "paths": 15,  # an edge, from one source
    "sparse product": 1,  # a stored value times a vector
    "chebyshev": 4,  # the same, within a recurrence
    "stress": 400,  # a coordinate of a pair, over a whole descent
}
GPU_FUSED_FROM_ROWS = 2048  # fewer do not repay compiling the fused CUDA kernels
GPU_ONE_BLOCK_SIZE = 128  # the largest small matrix that one block of threads factorises
GPU_STEPS_PER_WAIT = 16  # rounds of a path search, between two tests of convergence
FUSED_PRODUCT_VECTORS = 32  # with more vectors, cuBLAS multiplies by a stored symmetric matrix

# Precision.
FLOAT32_FROM_ROWS = 512  # from here, float32 rows give a float32 n x n matrix
FLOAT32_FROM_FLOPS = 2e9  # from here, they give PCA a float32 Gram matrix
FLOAT32_UNMIXING_ROWS = 4096  # from here, a CPU makes ICA's passes over them in float32

# Neighbour searches.
SPARE_CANDIDATES = 4  # that a search lists beyond the neighbours, to certify those
TREE_COLUMNS = 8  # up to here, a k-d tree is always quickest on a CPU
TREE_FROM_ROWS = 2500  # from here, one is tried on the principal axes of wider rows
TREE_QUERY_NANOSECONDS = 1000
TREE_ROW_NANOSECONDS = 8  # for each row that a query meets, plus 1 for each column
PRODUCT_PAIR_NANOSECONDS = 0.6  # for a pair in a tile of float32 products
PRODUCT_COLUMN_NANOSECONDS = 0.005  # and for each of its columns
SCAN_PAIR_NANOSECONDS = 3  # what a pair takes beyond that in float64
SCAN_COLUMN_NANOSECONDS = 0.009  # and each of its columns
SCAN_READ_NANOSECONDS = 0.15  # to read a value of a row, once for all the queries
RERANK_NANOSECONDS = 2  # for a column of a candidate, by direct differences in NumPy
COMPILED_RERANK_NANOSECONDS = 0.25  # the same in numba
RERANK_CALL_NANOSECONDS = 5e4
SKETCH_FROM_COLUMNS = 256  # a projection of the rows is tried from so many columns,
SKETCH_FROM_ROWS = 3000  # so many queries and rows,
SKETCH_FROM_PAIRS = 5e7  # and so many pairs of them
SKETCH_MISSED_SHARE = 0.08  # of the variance, that the projection may lose
DIFFERENCES_OVER_PRODUCTS = 20  # how many times slower a search is without BLAS
RADIUS_FROM_PAIRS = 4e6  # from here, the rows within a radius are sought as nearest neighbours
RADIUS_LISTED_SHARE = 0.02  # as long as they are no larger a share of all rows
SPARSE_STEP_COST = 15  # of a multiplication in a sparse-by-sparse product, in sparse-by-dense ones
LINK_PAIRS = 5e8  # beyond so many candidate links, a sample guides the joining of a split graph
SHARED_DISTANCES_ROWS = 2000  # up to here, compare computes all distances once for every method

# Shortest paths.
KEPT_PATHS_VERTICES = 512  # up to here, Isomap on a CPU keeps all path lengths for transform
REORDER_FROM_VERTICES = 1000  # from here, vertices are renumbered so that near ones are adjacent
REORDER_FROM_SOURCES = 100  # shortest_paths does so only for so many sources
GPU_DEGREE_BANDS = 8  # of rising degree, into which a GPU sorts the vertices

# Landmarks and samples.
GRAM_LANDMARKS = 500  # the first attempt of kernel PCA, classical MDS and Isomap
STRESS_LANDMARKS = 2000  # the first attempt of MDS
LANDMARKS_PER_AXIS = 20  # at least, for up to 50 axes
LANDMARK_DOUBLINGS = 3  # further attempts, each with twice as many
APPROXIMATION_SHARE = 0.4  # of the exact method's time, that all attempts together may take
STRESS_SAMPLE_ROWS = 3000  # from which the stress of a landmark fit is estimated
DASK_SAMPLE_ENTRIES = 2**25  # a first sample of wide rows is cut down to so many values,
DASK_FEWEST_ROWS = 1000  # but not below so many rows
LANDMARK_PATH_NANOSECONDS = 60  # for a path length from a landmark
BULK_PATH_NANOSECONDS = 12  # for one of all the path lengths, whose searches share their work
KERNEL_NANOSECONDS = 4  # for an entry of a kernel matrix
KERNEL_COLUMN_NANOSECONDS = 0.05  # and for each column of the rows
FEATURE_NANOSECONDS = 0.075  # for a multiplication in Nyström's feature map
DECOMPOSITION_NANOSECONDS = 0.25  # times the cube of the number of landmarks
LANCZOS_NANOSECONDS = 6  # for an entry of the whole matrix, over all products; 1/3 more per axis

# Eigensolvers.
DENSE_SIZE = 176  # a matrix is decomposed whole up to this size,
DENSE_SIZE_PER_PAIR = 12  # plus this for each wanted eigenpair
GPU_DENSE_FACTOR = 6  # times that first size, for a matrix that is already formed on a GPU
HOST_EIGH_SIZE = 400  # up to here, the host decomposes a GPU's matrix sooner
GPU_EIGH_SIZE = 20_000  # beyond here it must, since cuSOLVER fails
GPU_NARROW_FROM_SIZE = 30_000  # from here, a GPU tries narrow Lanczos blocks first, as a CPU does
GRAM_PRODUCTS_PER_AXIS = 200  # what iterating on a table costs, in passes that BLAS could make
DAVIDSON_FROM_SIZE = 4000  # from here, LLE tries Davidson's method
DAVIDSON_WIDTH = 16  # on a CPU, for blocks of up to so many vectors,
DAVIDSON_FROM_STEPS = 400  # once a Chebyshev filter would need so many more steps
GPU_DAVIDSON_WIDTH = 64  # on a GPU at once, for blocks of up to so many vectors
DENSE_RESCUE_SIZE = 12_000  # up to here, a stalled iteration gives way to a full decomposition
EIGENSOLVER_ROUNDS = 500  # after which an iteration counts as stalled
DENSE_SECONDS = 1.3e-10  # times the cube of the size, for a full decomposition
FILTER_STEP_SECONDS = 3e-5  # for a step of a Chebyshev filter,
FILTER_SECONDS = 2e-10  # and for each of its multiplications on a CPU
GPU_FILTER_SECONDS = 5e-12
LU_ENTRY_SECONDS = 6e-7  # for a stored value, in a sparse LU factorisation
LU_FILL_SECONDS = 1e-10  # times the cube of the size of the block that fills in
LU_SOLVE_SECONDS = 3e-8  # for an entry of that block and a vector, over all solves
