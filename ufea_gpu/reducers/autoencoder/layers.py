"""A trained autoencoder as plain arrays, which run on any backend and need no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, Self

from ...backends import Array, Backend, backend_of
from ...data import Record, Rows
from ...data.centered import Centering


def sigmoid(xp: Any, values: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * values)  # which cannot overflow


ACTIVATIONS: dict[str, Callable[[Any, Array], Array]] = {
    "relu": lambda xp, values: xp.where(values > 0, values, 0.0),
    "tanh": lambda xp, values: xp.tanh(values),
    "sigmoid": sigmoid,
}


@dataclass
class Settings:
    """The checked settings of a training run."""

    widths: list[int]
    noise: float
    max_epochs: int
    batch_size: int
    learning_rate: float
    held_out_share: float
    patience: int
    generator: Any
    backend: Backend


class Mlp(Record, kind="mlp"):
    """``x @ linear + offset``, plus a multilayer perceptron of x: an encoder or a decoder."""

    linear: Array
    offset: Array
    activation: str
    weights: tuple[Array, ...] = ()
    biases: tuple[Array, ...] = ()

    def apply(self, backend: Backend, block: Callable[[slice], Array], n_rows: int) -> Array:
        """Run on the rows that ``block`` hands over, a range at a time, in float64."""
        output = backend.empty((n_rows, len(self.offset)))
        for span in backend.row_spans(n_rows, max(max(weights.shape) for weights in self.weights)):
            hidden = inputs = block(span)
            for depth, (weights, bias) in enumerate(self._layers):
                hidden = ACTIVATIONS[self.activation](backend.xp, hidden) if depth else hidden
                hidden = hidden @ weights + bias
            output[span] = inputs @ self.linear + self.offset + hidden
        return output

    @cached_property
    def _layers(self) -> list[list[Array]]:
        layers = zip(self.weights, self.biases, strict=True)
        return [[backend_of(part).asarray(part, "float64") for part in layer] for layer in layers]


class OutputLayer(Record, kind="output-layer"):
    """How the decoder's output stands for a row."""

    centering: Centering
    limits: Array | None  # a row of floors and a row of ceilings; None for log-odds

    @staticmethod
    def limits_of(rows: Rows) -> Array:
        """Find the columns that pile up at an extreme, as counts do at zero and sensors at the top.

        No row is rebuilt beyond such a limit, so the network spends nothing on hitting it exactly.
        """
        xp = rows.backend.xp
        limits = []
        tiles = list(rows.backend.row_spans(*rows.shape))
        ends = (xp.minimum, xp.min, -math.inf), (xp.maximum, xp.max, math.inf)
        for of_two, of_tile, unlimited in ends:
            extreme = reduce(of_two, (of_tile(rows.dense(span), axis=0) for span in tiles))
            counts = sum(rows.backend.count(rows.dense(span) == extreme, axis=0) for span in tiles)
            limits.append(xp.where(10 * counts >= max(100, len(rows)), extreme, unlimited))
        return rows.backend.asarray(xp.stack(limits), "float64")

    def take(self, columns: Array) -> Self:
        whole = self.centering
        centering = Centering(whole.mean[columns], whole.deviation[columns], whole.scale[columns])
        return type(self)(centering, None if self.limits is None else self.limits[:, columns])

    def rebuild(self, backend: Backend, output: Array) -> Array:
        if self.limits is None:
            return sigmoid(backend.xp, output)
        rebuilt = output * self.centering.scale + self.centering.mean
        return backend.xp.minimum(backend.xp.maximum(rebuilt, self.limits[0]), self.limits[1])
