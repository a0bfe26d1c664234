"""Exponential functions in place. NumPy's are several times slower on most processors."""

import numpy as np

from .jit import kernel
from .lanes import LANES, expm1, load, store, tanh


@kernel()
def exponentiate(values: np.ndarray, factor: float, as_tanh: bool, start: int, stop: int) -> None:
    """Overwrite a range of whole lanes with ``expm1(factor * x)``, or ``tanh(factor * x)``."""
    for at in range(start * LANES, stop * LANES, LANES):
        scaled = factor * load(values, at)
        store(values, at, tanh(scaled) if as_tanh else expm1(scaled))
