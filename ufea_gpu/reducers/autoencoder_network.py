"""Training the autoencoder, in torch. No global generator is touched."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from ..backends import Array, Backend, spans
from ..primitives.centered_rows import CenteredRows
from ..primitives.rows import ALL, MOST_KEPT_ENTRIES, SparseRows, StreamedRows
from .autoencoder_layers import Coder, Head, Recipe

PROGRESS = 2e-3  # the share by which the loss must fall to count as progress
EPOCH_ROWS = 50_000  # of more rows, each epoch draws so many afresh
NEGLIGIBLE_LOSS = 1e-5
FULL_RATE_FAN_IN = 256  # Adam moves every weight alike, so wider layers take shorter steps


class Training(NamedTuple):
    encoder: Coder
    decoder: Coder
    losses: list[float]
    converged: bool


class _TrainableCoder:
    """A coder's fixed linear map, and a network whose output starts at zero."""

    def __init__(
        self, backend: Backend, coder: Coder, widths: list[int], generator: np.random.Generator
    ) -> None:
        self._coder, self._activation = coder, getattr(torch, coder.activation)
        self._linear, self._offset = (
            backend.asarray(part, "float32") for part in (coder.linear, coder.offset)
        )
        sizes = [coder.linear.shape[0], *widths, coder.linear.shape[1]]
        self.layers = []
        for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            spread = 0.0 if depth == len(widths) else 1.0
            weights = generator.normal(0, spread / math.sqrt(fan_in), (fan_in, fan_out))
            bias = generator.normal(0, spread / 2, fan_out)
            self.layers.append(
                [backend.asarray(part, "float32").requires_grad_() for part in (weights, bias)]
            )

    def __call__(self, inputs: Array) -> Array:
        hidden = inputs
        for depth, (weights, bias) in enumerate(self.layers):
            hidden = torch.addmm(bias, self._activation(hidden) if depth else hidden, weights)
        return torch.addmm(hidden + self._offset, inputs, self._linear)

    def snapshot(self) -> Coder:
        layers = [
            (weights.numpy(force=True).copy(), bias.numpy(force=True).copy())
            for weights, bias in self.layers
        ]
        return replace(self._coder, layers=layers)


def train(
    backend: Backend,
    centered: CenteredRows,
    head: Head,
    encoder: Coder,
    decoder: Coder,
    recipe: Recipe,
    generator: np.random.Generator,
) -> Training:
    """Run Adam, halving its rate on plateaus, and keep the epoch with the lowest judged loss."""
    with torch.inference_mode(False), torch.enable_grad():
        encode = _TrainableCoder(backend, encoder, recipe.widths, generator)
        decode = _TrainableCoder(backend, decoder, recipe.widths[::-1], generator)
        compare = _loss_function(backend, head)
        batches = _batch_source(backend, centered, recipe.batch_size)
        noise = torch.Generator(backend.device)

        def loss_of(batch: Array) -> Array:
            inputs = batch
            if recipe.noise:
                inputs = batch + recipe.noise * torch.empty_like(batch).normal_(generator=noise)
            return compare(decode(encode(inputs)), batch)

        shuffled = generator.permutation(centered.shape[0])
        learned = shuffled[recipe.n_held_out :]
        judged = shuffled[: recipe.n_held_out] if recipe.n_held_out else learned[:EPOCH_ROWS]

        @torch.no_grad()
        def judged_loss() -> float:
            noise.manual_seed(0)  # the same noise each time, so that epochs compare
            return float(sum(loss_of(batch) * len(batch) for batch in batches(judged))) / len(
                judged
            )

        groups = [
            {"params": layer, "lr": recipe.learning_rate * min(1, FULL_RATE_FAN_IN / len(layer[0]))}
            for layer in encode.layers + decode.layers
        ]
        optimizer = torch.optim.Adam(groups, fused=True)
        losses = [judged_loss()]
        best, benchmark, stalled = (encode.snapshot(), decode.snapshot()), losses[0], 0
        while len(losses) <= recipe.max_epochs and stalled < recipe.patience:
            noise.manual_seed(int(generator.integers(1, 2**31)))
            for batch in batches(generator.choice(learned, min(len(learned), EPOCH_ROWS), False)):
                optimizer.zero_grad()
                loss_of(batch).backward()
                optimizer.step()
            loss = judged_loss()
            if not math.isfinite(loss):
                raise ValueError("The autoencoder's training diverged. Lower learning_rate.")
            if loss < min(losses):
                best = encode.snapshot(), decode.snapshot()
            losses.append(loss)
            has_progressed = loss < benchmark * (1 - PROGRESS) - NEGLIGIBLE_LOSS
            benchmark, stalled = (loss, 0) if has_progressed else (benchmark, stalled + 1)
            if stalled and stalled % max(1, recipe.patience // 3) == 0:
                for group in optimizer.param_groups:
                    group["lr"] /= 2
    return Training(*best, losses, stalled >= recipe.patience)


def _loss_function(backend: Backend, head: Head) -> Callable[[Array, Array], Array]:
    """Compare the decoder's output with a batch of centred rows."""
    functional, centering = torch.nn.functional, head.centering
    if head.limits is None:
        mean, scale = (
            backend.asarray(part, "float32") for part in (centering.mean, centering.scale)
        )
        return lambda output, batch: functional.binary_cross_entropy_with_logits(
            output, batch * scale + mean
        )
    if np.isinf(head.limits).all():
        return functional.mse_loss
    floors, ceilings = backend.asarray((head.limits - centering.mean) / centering.scale, "float32")
    has_ceilings = np.isfinite(head.limits[1]).any()

    def loss_within_limits(output: Array, batch: Array) -> Array:
        # Where the row is at a limit, any output beyond it is right.
        wanted = torch.where(batch <= floors, torch.minimum(output.detach(), batch), batch)
        if has_ceilings:
            wanted = torch.where(batch >= ceilings, torch.maximum(output.detach(), wanted), wanted)
        return functional.mse_loss(output, wanted)

    return loss_within_limits


def _batch_source(
    backend: Backend, centered: CenteredRows, size: int
) -> Callable[[np.ndarray], Iterator[Array]]:
    """Serve listed rows in batches. They wait on the device, unless they are sparse or too many."""
    rows = centered.rows
    is_large = isinstance(rows, StreamedRows) and math.prod(rows.shape) > MOST_KEPT_ENTRIES
    if is_large or isinstance(rows, SparseRows):
        return lambda listed: (
            backend.asarray(centered.block(listed[span], ALL, "float32"))
            for span in spans(len(listed), size)
        )
    table = backend.empty(centered.shape, "float32")
    for span in centered.backend.row_spans(*centered.shape):
        table[span] = backend.asarray(centered.block(span, ALL, "float32"))
    return lambda listed: (table[chosen] for chosen in backend.asarray(listed).split(size))
