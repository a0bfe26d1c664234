"""A stand-in for CuPy and a GPU, on which the product's unchanged CUDA path runs.

Arrays hold real data in host memory, and kernels run through an emulator. It accepts only the
names and keywords that the installed CuPy has. Where CuPy is lenient and torch on CUDA is not,
as with ``np.exp(device_array)``, it is strict, because the same code has to run on both.
"""

from .installation import installed

__all__ = ["installed"]
