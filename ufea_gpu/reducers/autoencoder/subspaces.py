"""Training in fewer columns than the rows have: those that vary, or the rows' own span."""

import math
from dataclasses import replace

import numpy as np

from ...backends import Array
from ...data import DenseRows, Rows
from ...data.centered import CenteredRows, Centering
from ...primitives.svd import centered_svd
from .layers import Mlp, OutputLayer, Settings
from .training import train


def train_in_columns(
    rows: Rows,
    groups: np.ndarray | None,
    encoder: Mlp,
    decoder: Mlp,
    output: OutputLayer,
    settings: Settings,
) -> tuple:
    """Train on the columns that vary. The others get weights of zero."""
    width = rows.shape[1]
    varying = rows.backend.asarray(output.centering.varying)
    first, last, losses = train(
        CenteredRows(rows, output.centering),
        varying,
        groups,
        replace(encoder, linear=encoder.linear[varying]),
        replace(decoder, linear=decoder.linear[:, varying], offset=decoder.offset[varying]),
        output.take(varying),
        settings,
    )

    def widened(part: Array) -> Array:
        whole = rows.backend.full((*part.shape[:-1], width), 0.0, "float32")
        whole[..., varying] = part
        return whole

    first = first.to(rows.backend)
    last = last.to(rows.backend)
    weights = rows.backend.contiguous(widened(first.weights[0].T).T), *first.weights[1:]
    encoder = replace(encoder, weights=weights, biases=first.biases)
    weights = *last.weights[:-1], widened(last.weights[-1])
    biases = *last.biases[:-1], widened(last.biases[-1])
    return encoder, replace(decoder, weights=weights, biases=biases), losses


def train_in_span(
    rows: Rows,
    groups: np.ndarray | None,
    encoder: Mlp,
    decoder: Mlp,
    output: OutputLayer,
    settings: Settings,
) -> tuple:
    """Train on the rows' principal coordinates, and multiply the basis into the outer layers."""
    backend = rows.backend
    axes = centered_svd(rows, len(rows) - 1)[0]
    basis = axes.components[: axes.rank]
    zeros = backend.full(axes.rank, 0.0)
    n_varying = len(output.centering.varying)
    shrink = math.sqrt(axes.rank / n_varying)  # which keeps the mean square at 1
    into = basis.T * shrink
    back = basis / shrink
    no_limits = backend.xp.stack([zeros - math.inf, zeros + math.inf])
    first, last, losses = train_in_columns(
        DenseRows(backend, CenteredRows(rows, output.centering) @ into),
        groups,
        replace(encoder, linear=back @ encoder.linear),
        replace(decoder, linear=decoder.linear @ into, offset=zeros),
        OutputLayer(Centering(zeros, zeros + 1, zeros + 1), no_limits),
        settings,
    )
    into = backend.asarray(into, "float32")
    back = backend.asarray(back, "float32")
    weights = into @ first.weights[0], *first.weights[1:]
    encoder = replace(encoder, weights=weights, biases=first.biases)
    weights = *last.weights[:-1], last.weights[-1] @ back
    biases = *last.biases[:-1], last.biases[-1] @ back
    return encoder, replace(decoder, weights=weights, biases=biases), losses
