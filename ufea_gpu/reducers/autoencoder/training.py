"""Training the autoencoder, in torch. No global generator is touched."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from ...backends import Array, Backend, spans
from ...data import ALL, Rows, SparseRows, StreamedRows
from ...data.centered import CenteredRows
from ...progress import stage, warn
from .layers import Mlp, OutputLayer, Settings

PROGRESS = 2e-3  # the share by which the loss must fall to count as progress
EPOCH_ROWS = 50_000  # of more rows, each epoch draws so many afresh
NEGLIGIBLE_LOSS = 1e-5
FULL_RATE_FAN_IN = 256  # Adam moves every weight alike, so wider layers take shorter steps


class _TrainableMlp:
    """A fixed linear map, and a network whose output starts at zero."""

    def __init__(self, backend: Backend, start: Mlp, widths: list[int], generator: Any) -> None:
        self._start, self._activation = start, getattr(torch, start.activation)
        self._linear = backend.asarray(start.linear, "float32")
        self._offset = backend.asarray(start.offset, "float32")
        sizes = [start.linear.shape[0], *widths, start.linear.shape[1]]
        self.layers = []
        for depth, (fan_in, fan_out) in enumerate(pairwise(sizes)):
            spread = 0.0 if depth == len(widths) else 1.0
            weights = generator.normal(0, spread / math.sqrt(fan_in), (fan_in, fan_out))
            bias = generator.normal(0, spread / 2, fan_out)
            layer = backend.asarray(weights, "float32"), backend.asarray(bias, "float32")
            self.layers.append([part.requires_grad_() for part in layer])

    def __call__(self, inputs: Array) -> Array:
        hidden = inputs
        for depth, (weights, bias) in enumerate(self.layers):
            hidden = torch.addmm(bias, self._activation(hidden) if depth else hidden, weights)
        return torch.addmm(hidden + self._offset, inputs, self._linear)

    def snapshot(self) -> Mlp:
        copies = ([part.detach().clone() for part in layer] for layer in self.layers)
        weights, biases = zip(*copies, strict=True)
        return replace(self._start, weights=weights, biases=biases)


@stage("training")
def train(rows: Rows, encoder: Mlp, decoder: Mlp, output: OutputLayer, settings: Settings) -> tuple:
    """Run Adam, halving its rate on plateaus, and keep the epoch with the lowest judged loss."""
    backend, generator = settings.backend, settings.generator
    with backend.activate(), torch.inference_mode(False), torch.enable_grad():
        encode = _TrainableMlp(backend, encoder, settings.widths, generator)
        decode = _TrainableMlp(backend, decoder, settings.widths[::-1], generator)
        compare = _loss_function(backend, output)
        batches = _batch_source(backend, CenteredRows(rows, output.centering), settings.batch_size)
        noise = torch.Generator(backend.device)

        def loss_of(batch: Array) -> Array:
            inputs = batch
            if settings.noise:
                inputs = batch + settings.noise * torch.empty_like(batch).normal_(generator=noise)
            return compare(decode(encode(inputs)), batch)

        def permutation(size: int) -> Array:
            return torch.argsort(backend.noise(size, 1, int(generator.integers(2**31)))[:, 0])

        shuffled = permutation(len(rows))
        learned = shuffled[settings.n_held_out :]
        judged = shuffled[: settings.n_held_out] if settings.n_held_out else learned[:EPOCH_ROWS]

        @torch.no_grad()
        def judged_loss() -> float:
            noise.manual_seed(0)  # the same noise each time, so that epochs compare
            total = sum(loss_of(batch) * len(batch) for batch in batches(judged))
            return float(total) / len(judged)

        layers, rate = encode.layers + decode.layers, settings.learning_rate
        groups = [{"params": p, "lr": rate * min(1, FULL_RATE_FAN_IN / len(p[0]))} for p in layers]
        optimizer = torch.optim.Adam(groups, fused=True)
        losses = [judged_loss()]
        best, benchmark, stalled = (encode.snapshot(), decode.snapshot()), losses[0], 0
        while len(losses) <= settings.max_epochs and stalled < settings.patience:
            noise.manual_seed(int(generator.integers(1, 2**31)))
            for batch in batches(learned[permutation(len(learned))[:EPOCH_ROWS]]):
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
            if stalled and stalled % max(1, settings.patience // 3) == 0:
                for group in optimizer.param_groups:
                    group["lr"] /= 2
    if stalled < settings.patience:
        warn(f"The autoencoder did not level off in {len(losses) - 1} epochs. Raise max_epochs.")
    return *best, losses


def _loss_function(backend: Backend, output_layer: OutputLayer) -> Callable[[Array, Array], Array]:
    """Compare the decoder's output with a batch of centred rows."""
    functional, centering = torch.nn.functional, output_layer.centering
    narrow = partial(backend.asarray, dtype="float32")
    if output_layer.limits is None:
        mean, scale = narrow(centering.mean), narrow(centering.scale)
        cross_entropy = functional.binary_cross_entropy_with_logits
        return lambda output, batch: cross_entropy(output, batch * scale + mean)
    is_limited = abs(output_layer.limits) < math.inf
    if not bool(is_limited.any()):
        return functional.mse_loss
    floors, ceilings = narrow((output_layer.limits - centering.mean) / centering.scale)
    has_ceilings = bool(is_limited[1].any())

    def loss_within_limits(output: Array, batch: Array) -> Array:
        # Where the row is at a limit, any output beyond it is right.
        wanted = torch.where(batch <= floors, torch.minimum(output.detach(), batch), batch)
        if has_ceilings:
            wanted = torch.where(batch >= ceilings, torch.maximum(output.detach(), wanted), wanted)
        return functional.mse_loss(output, wanted)

    return loss_within_limits


def _batch_source(
    backend: Backend, centered: CenteredRows, size: int
) -> Callable[[Array], Iterator]:
    """Serve listed rows in batches. They wait on the device, unless they are sparse or too many."""
    rows = centered.rows
    is_large = isinstance(rows, StreamedRows) and math.prod(rows.shape) > backend.plan.kept_entries
    if is_large or isinstance(rows, SparseRows):
        return lambda listed: (
            backend.asarray(centered.block(rows.backend.asarray(listed[span]), ALL, "float32"))
            for span in spans(len(listed), size)
        )
    table = backend.empty(centered.shape, "float32")
    for span in centered.backend.row_spans(*centered.shape):
        table[span] = backend.asarray(centered.block(span, ALL, "float32"))
    return lambda listed: (table[chosen] for chosen in listed.split(size))
