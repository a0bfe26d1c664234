"""A trained autoencoder as plain arrays, which run on any backend and need no torch."""

import math
from collections.abc import Callable
from functools import cached_property, reduce
from typing import NamedTuple, Self

from ...backends import Array, Backend, backend_of
from ...data import Record, Rows
from ...data.centered import Centering

# A column's extreme is a limit if at least one row in ten holds it, and at least ten rows do.
ROWS_PER_LIMIT_ROW = 10
MIN_LIMIT_ROWS = 10


def _relu(backend: Backend, values: Array) -> Array:
    return backend.xp.where(values > 0, values, 0.0)


def _tanh(backend: Backend, values: Array) -> Array:
    return backend.xp.tanh(values)


def _sigmoid(backend: Backend, values: Array) -> Array:
    """Return ``1 / (1 + exp(-values))``, in a form that cannot overflow."""
    return 0.5 + 0.5 * backend.xp.tanh(0.5 * values)


ACTIVATIONS = {"relu": _relu, "tanh": _tanh, "sigmoid": _sigmoid}


class Layer(NamedTuple):
    """The affine map ``x @ weights + bias``."""

    weights: Array
    bias: Array


class Mlp(Record, kind="mlp"):
    """An encoder or a decoder: ``x @ linear + offset``, plus a multilayer perceptron of x."""

    linear: Array
    offset: Array
    activation: str  # applied between the layers, but not after the last
    weights: tuple[Array, ...] = ()  # of each layer, with the shape (inputs, outputs)
    biases: tuple[Array, ...] = ()

    def apply(self, backend: Backend, read_rows: Callable[[slice], Array], n_rows: int) -> Array:
        """Run in float64 on ``n_rows`` inputs, which ``read_rows`` supplies a slice at a time."""
        activate = ACTIVATIONS[self.activation]
        widest = max(max(weights.shape) for weights in self.weights)
        output = backend.empty((n_rows, len(self.offset)))
        for span in backend.row_spans(n_rows, widest):
            inputs = read_rows(span)
            hidden = inputs
            for depth, layer in enumerate(self._float64_layers):
                if depth > 0:
                    hidden = activate(backend, hidden)
                hidden = hidden @ layer.weights + layer.bias
            output[span] = inputs @ self.linear + self.offset + hidden
        return output

    @cached_property
    def _float64_layers(self) -> list[Layer]:
        layers = []
        for weights, bias in zip(self.weights, self.biases, strict=True):
            backend = backend_of(weights)
            layers.append(
                Layer(backend.asarray(weights, "float64"), backend.asarray(bias, "float64"))
            )
        return layers


class OutputLayer(Record, kind="output-layer"):
    """The fixed map from the decoder's output to a row in the units of the input."""

    centering: Centering
    # The floor and the ceiling of each column, with the shape (2, n_features), and infinite where
    # there is none. None if the outputs are log-odds, as they are for loss="bce".
    limits: Array | None

    @property
    def is_logistic(self) -> bool:
        return self.limits is None

    def take(self, columns: Array) -> Self:
        """Restrict the layer to the listed ``columns``."""
        centering = Centering(
            mean=self.centering.mean[columns],
            deviation=self.centering.deviation[columns],
            scale=self.centering.scale[columns],
        )
        limits = None if self.limits is None else self.limits[:, columns]
        return type(self)(centering=centering, limits=limits)

    def reconstruct(self, backend: Backend, output: Array) -> Array:
        """Undo the centring of ``output`` and clip it to the limits, or take its sigmoid."""
        if self.limits is None:
            return _sigmoid(backend, output)
        rows = output * self.centering.scale + self.centering.mean
        floors = self.limits[0]
        ceilings = self.limits[1]
        return backend.xp.minimum(backend.xp.maximum(rows, floors), ceilings)


def column_limits(rows: Rows) -> Array:
    """Find the extremes at which columns pile up, as counts do at zero and saturated sensors do.

    Return the `OutputLayer.limits`. Reconstructions are clipped to them, so the network spends no
    capacity on hitting them exactly.
    """
    backend = rows.backend
    xp = backend.xp
    tiles = list(backend.row_spans(*rows.shape))

    def is_piled_up(extremes: Array) -> Array:
        counts = sum(backend.count(rows.dense(span) == extremes, axis=0) for span in tiles)
        return ROWS_PER_LIMIT_ROW * counts >= max(ROWS_PER_LIMIT_ROW * MIN_LIMIT_ROWS, len(rows))

    minima = reduce(xp.minimum, (xp.min(rows.dense(span), axis=0) for span in tiles))
    floors = xp.where(is_piled_up(minima), minima, -math.inf)
    maxima = reduce(xp.maximum, (xp.max(rows.dense(span), axis=0) for span in tiles))
    ceilings = xp.where(is_piled_up(maxima), maxima, math.inf)
    return backend.asarray(xp.stack([floors, ceilings]), "float64")
