"""A trained autoencoder as plain arrays, which run on any backend and need no torch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..backends import Array, Backend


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
    is_logistic: bool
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
