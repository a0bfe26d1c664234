"""Exponential functions in place. NumPy's are several times slower on most processors."""

import numpy as np
from numba import njit

from .lanes import LANES, expm1, load, store


@njit(nogil=True, cache=True)
def exponentiate(values: np.ndarray, factor: float, as_tanh: bool, start: int, stop: int) -> None:
    """Overwrite a range of whole lanes with ``expm1(factor * x)``, or ``tanh(factor * x / 2)``."""
    for at in range(start * LANES, stop * LANES, LANES):
        result = expm1(factor * load(values, at))
        store(values, at, result / (result + 2.0) if as_tanh else result)
