"""A trained autoencoder as plain arrays, which run on any backend and need no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..backends import Array, Backend
from ..primitives.centered_rows import Centering
from ..primitives.rows import Rows


def sigmoid(xp: Any, values: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * values)  # which cannot overflow


ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "relu": lambda xp, values: xp.where(values > 0, values, 0.0),
    "tanh": lambda xp, values: xp.tanh(values),
    "sigmoid": sigmoid,
}


@dataclass
class Recipe:
    """The checked settings of a training run."""

    widths: list[int]
    noise: float
    max_epochs: int
    batch_size: int
    learning_rate: float
    n_held_out: int
    patience: int


@dataclass
class Coder:
    """``x @ linear + offset + network(x)``: an encoder or a decoder."""

    linear: np.ndarray
    offset: np.ndarray
    layers: list[tuple[np.ndarray, np.ndarray]]  # weights and biases
    activation: str

    def apply(self, backend: Backend, block: Callable[[slice], Array], n_rows: int) -> Array:
        """Run on the rows that ``block`` hands over, a range at a time, in float64."""
        linear, offset = backend.asarray(self.linear), backend.asarray(self.offset)
        layers = [[backend.asarray(part, "float64") for part in layer] for layer in self.layers]
        output = backend.empty((n_rows, len(self.offset)))
        for span in backend.row_spans(
            n_rows, max(max(weights.shape) for weights, _ in self.layers)
        ):
            hidden = inputs = block(span)
            for depth, (weights, bias) in enumerate(layers):
                hidden = ACTIVATIONS[self.activation](backend.xp, hidden) if depth else hidden
                hidden = hidden @ weights + bias
            output[span] = inputs @ linear + offset + hidden
        return output


@dataclass
class Head:
    """How the decoder's output stands for a row."""

    centering: Centering
    limits: np.ndarray | None  # a row of floors and a row of ceilings; None for log-odds

    @classmethod
    def with_limits(cls, rows: Rows, centering: Centering) -> Head:
        """Find the columns that pile up at an extreme, as counts do at zero and sensors at the top.

        No row is rebuilt beyond such a limit, so the network spends nothing on hitting it exactly.
        """
        backend, xp, limits = rows.backend, rows.backend.xp, []
        tiles = list(backend.row_spans(*rows.shape))
        for of_two, of_tile, unlimited in (
            (xp.minimum, xp.min, -np.inf),
            (xp.maximum, xp.max, np.inf),
        ):
            extreme = reduce(of_two, (of_tile(rows.dense(span), axis=0) for span in tiles))
            counts = sum(xp.count_nonzero(rows.dense(span) == extreme, axis=0) for span in tiles)
            piles_up = backend.to_host(counts) >= max(10, len(rows) / 10)
            limits.append(np.where(piles_up, backend.to_host(extreme), unlimited))
        return cls(centering, np.array(limits, np.float64))

    def rebuild(self, backend: Backend, output: Array) -> Array:
        if self.limits is None:
            return sigmoid(backend.xp, output)
        mean, scale = backend.asarray(self.centering.mean), backend.asarray(self.centering.scale)
        floors, ceilings = map(backend.asarray, self.limits)
        return backend.xp.minimum(backend.xp.maximum(output * scale + mean, floors), ceilings)
