"""From a JSON tree, which may come from anywhere, back to a model."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from .classes import stored_class
from .consistency import are_indices
from .encoding import DEEPEST
from .fields import rebuilt

_BIT_GENERATORS = {
    kind.__name__: kind
    for kind in (
        np.random.MT19937,
        np.random.PCG64,
        np.random.PCG64DXSM,
        np.random.Philox,
        np.random.SFC64,
    )
}


class Decoder:
    def __init__(self, read_array: Callable[[int], np.ndarray]) -> None:
        self._array = cache(read_array)

    def decode(self, node: Any, depth: int = 0) -> Any:
        if depth > DEEPEST:
            raise ValueError("it is nested too deeply")

        def part(item: Any) -> Any:
            return self.decode(item, depth + 1)

        match node:
            case None | bool() | int() | float() | str():
                return node
            case list(items):
                return list(map(part, items))
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(map(part, items))
            case {"set": list(items)}:
                return set(map(part, items))
            case {"frozenset": list(items)}:
                return frozenset(map(part, items))
            case {"dict": list(pairs)}:
                return {part(key): part(item) for key, item in pairs}
            case {"number": [str(dtype), item]}:
                return _number_type(dtype)(part(item))
            case {"number-type": str(dtype)}:
                return _number_type(dtype)
            case {"array": int(number)}:
                return self._array(number)
            case {"objects": list(items)}:
                return np.fromiter(map(part, items), object)
            case {"csr": list(items)}:
                return _csr(*map(part, items))
            case {"generator": state}:
                return np.random.Generator(_bit_generator(part(state)))
            case {"random-state": state}:
                return _random_state(part(state))
            case {"class": str(name)}:
                return stored_class(name)
            case {"object": [str(name), dict(fields)]}:
                return rebuilt(stored_class(name), {key: part(fields[key]) for key in fields})
        raise ValueError(f"it holds a value of the unknown kind {next(iter(node), None)!r}")


def _number_type(name: str) -> type:
    if np.dtype(name).kind not in "biuf":
        raise ValueError(f"{name!r} is no type of number")
    return np.dtype(name).type


def _csr(
    n_rows: int, n_columns: int, data: np.ndarray, indices: np.ndarray, indptr: np.ndarray
) -> sparse.csr_array:
    # SciPy's own full check lets any row pointers through if the last is zero.
    is_sound = (
        are_indices(indices, n_columns)
        and are_indices(indptr, len(indices) + 1)
        and bool(np.all(np.diff(indptr) >= 0))
    )
    if not is_sound:
        raise ValueError("a sparse matrix points outside itself")
    return sparse.csr_array((data, indices, indptr), (n_rows, n_columns))


def _bit_generator(state: Any) -> np.random.BitGenerator:
    # NumPy reads its buffers at these positions without a check.
    if not (0 <= state["state"].get("pos", 0) <= 624 and state.get("buffer_pos", 0) >= 0):
        raise ValueError("a random generator points outside itself")
    bits = _BIT_GENERATORS[state["bit_generator"]]()
    bits.state = state
    return bits


def _random_state(state: Any) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)  # which adds the normal deviate that it may have in hand
    return generator
