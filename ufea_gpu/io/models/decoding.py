"""From a JSON tree, which may come from anywhere, back to a model."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from . import format_1, values
from .encoding import DEEPEST
from .kinds import built


class Decoder:
    def __init__(self, read_array: Callable[[int], np.ndarray], version: int) -> None:
        self._array = cache(read_array)
        self._version = version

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
                return values.number_type(dtype)(part(item))
            case {"number-type": str(dtype)}:
                return values.number_type(dtype)
            case {"array": int(number)}:
                return self._array(number)
            case {"objects": list(items)}:
                return np.fromiter(map(part, items), object)
            case {"csr": list(items)}:
                return values.csr(*map(part, items))
            case {"generator": state}:
                return np.random.Generator(values.bit_generator(part(state)))
            case {"random-state": state}:
                return values.random_state(part(state))
            case {"rows": table}:
                return values.rows_of(part(table))
            case {"graph": matrix}:
                return values.graph_of(part(matrix))
            case {"object": dict(stored)}:
                named = (stored["parameters"] | stored["fields"]).items()
                return built(stored["kind"], stored["version"], {k: part(v) for k, v in named})
            case {"object": [str(kind), dict(fields)]} if self._version == 1:
                return format_1.converted(kind, {name: part(fields[name]) for name in fields})
            case {"class": "euclidean" | "cosine" | "manhattan"} if self._version == 1:
                return None  # a metric's name says the same
        raise ValueError(f"it holds a value of the unknown kind {next(iter(node), None)!r}")
