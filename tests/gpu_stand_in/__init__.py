"""A stand-in for CuPy, for torch on CUDA and for a GPU, on which the unchanged CUDA path runs.

Arrays hold real data in host memory, and kernels run through an emulator. For CuPy it accepts only
the names and keywords that the installed one has. Neither library's arrays mix with the host's.
"""

from .installation import installed

__all__ = ["installed"]
