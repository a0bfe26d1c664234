"""The ops on a CPU: by SciPy, and for larger jobs by numba kernels on a pool of threads."""
