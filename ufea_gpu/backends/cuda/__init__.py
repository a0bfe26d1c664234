"""What CuPy and torch share on a GPU: kernels and their self-tests, graphs, and large copies."""
