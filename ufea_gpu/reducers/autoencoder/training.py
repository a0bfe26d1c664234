"""Training the autoencoder, in torch. No global generator is touched."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise
from typing import Any

import numpy as np
import torch
from torch.optim.adam import adam

from ...backends import Array, Backend, ops_for, spans, to_host
from ...data import ALL, Index, SparseRows, StreamedRows
from ...data.centered import CenteredRows
from ...plan import costs
from ...progress import stage, tracked, warn
from .held_out import split
from .layers import Mlp, OutputLayer, Settings

PROGRESS = 2e-3  # the share by which the loss must fall to count as progress
EPOCH_ROWS = 50_000  # of more rows, each epoch draws so many afresh
AVERAGED_EPOCHS = 0.25  # the weights that are judged and kept are a moving average over so many
NEGLIGIBLE_LOSS = 1e-5
# PCA is a saddle, which Adam may take so many steps to leave. Until then a level loss is no reason
# to slow down or stop; one that has risen by this share is.
PLATEAU_STEPS = 600
PLATEAU_RISE = 0.3
FULL_RATE_FAN_IN = 256  # Adam moves every weight alike, so wider layers take shorter steps
ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
ADAM |= {"amsgrad": False, "maximize": False, "fused": True}


class _TrainableMlp:
    """A fixed linear map, and a network whose output starts at zero and may have a gain each."""

    def __init__(
        self, backend: Backend, start: Mlp, widths: list[int], generator: Any, gains: Array = None
    ) -> None:
        self._gains = gains
        self._start = start
        self._activation = getattr(torch, start.activation)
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
        self.averages = [[part.detach().clone() for part in layer] for layer in self.layers]

    def __call__(self, inputs: Array, averaged: bool) -> Array:
        hidden = inputs
        for depth, (weights, bias) in enumerate(self.averages if averaged else self.layers):
            hidden = torch.addmm(bias, self._activation(hidden) if depth else hidden, weights)
        if self._gains is None:
            return torch.addmm(hidden + self._offset, inputs, self._linear)
        return torch.addmm(torch.addcmul(self._offset, hidden, self._gains), inputs, self._linear)

    def snapshot(self) -> Mlp:
        copies = [[part.clone() for part in layer] for layer in self.averages]
        if self._gains is not None:
            copies[-1] = [part * self._gains for part in copies[-1]]
        weights, biases = zip(*copies, strict=True)
        return replace(self._start, weights=weights, biases=biases)


class _AdamGroup:
    """Adam's state for weights of one rate, and their moving averages, all on the device.

    On a GPU, torch gives each tensor of up to 65,536 values a single block of threads. So the
    tensors are cut into pieces, which more blocks then share.
    """

    def __init__(
        self, backend: Backend, weights: list[Array], averages: list[Array], rate: float
    ) -> None:
        self.weights = weights
        self.rate = backend.full((), rate, "float32")
        self._piece_size = backend.budget.optimizer_piece(sum(part.numel() for part in weights))
        self._pieces = self._cut(part.detach() for part in weights)
        self._averages = self._cut(averages)
        self._moments = [list(map(torch.zeros_like, self._pieces)) for _ in range(2)]
        self._counts = [backend.full((), 0.0, "float32") for _ in self._pieces]

    def _cut(self, tensors: Iterable[Array]) -> list[Array]:
        pieces = []
        for tensor in tensors:
            if tensor.numel() <= self._piece_size:
                pieces.append(tensor.contiguous())
            else:
                pieces.extend(tensor.reshape(-1).split(self._piece_size))
        return pieces

    def step(self, gradients: Iterable[Array], newest_share: float) -> None:
        state = self._pieces, self._cut(gradients), *self._moments, [], self._counts
        adam(*state, lr=self.rate, **ADAM)
        torch._foreach_lerp_(self._averages, self._pieces, newest_share)


def _adam_groups(backend: Backend, networks: list[_TrainableMlp], rate: float) -> list[_AdamGroup]:
    by_share: dict[float, tuple[list, list]] = {}
    for network in networks:
        for layer, average in zip(network.layers, network.averages, strict=True):
            share = min(1, FULL_RATE_FAN_IN / len(layer[0]))
            weights, averages = by_share.setdefault(share, ([], []))
            weights.extend(layer)
            averages.extend(average)
    return [_AdamGroup(backend, *members, rate * share) for share, members in by_share.items()]


class _Stepper:
    """Steps of Adam on batches. Those of the usual size reuse their arrays, and so are recorded."""

    def __init__(self, backend: Backend, step: Callable[..., None], size: int) -> None:
        self._backend = backend
        self._step = step
        self._size = size
        self._inputs: list[Array] = []

    def __call__(self, *inputs: Array) -> None:
        if len(inputs[0]) != self._size:
            self._step(*inputs)
        elif not self._inputs:
            self._inputs = [part.clone() for part in inputs]
            self._again = self._backend.run_and_record(partial(self._step, *self._inputs))
        else:
            for kept, part in zip(self._inputs, inputs, strict=True):
                kept.copy_(part)
            self._again()


@stage("training")
def train(
    rows: CenteredRows,
    columns: Array,
    groups: np.ndarray | None,
    encoder: Mlp,
    decoder: Mlp,
    output: OutputLayer,
    settings: Settings,
) -> tuple:
    """Run Adam, halving its rate on plateaus, and keep the epoch with the lowest judged loss."""
    backend = settings.backend
    generator = settings.generator
    with backend.activate(), torch.inference_mode(False), torch.enable_grad():
        encode = _TrainableMlp(backend, encoder, settings.widths, generator)
        gains = None
        if output.limits is not None:  # Adam moves all outputs alike, however much each must move
            gains = backend.asarray(output.centering.deviation / output.centering.scale, "float32")
        decode = _TrainableMlp(backend, decoder, settings.widths[::-1], generator, gains)
        compare = _loss_function(backend, output)
        batches = _batch_source(backend, rows, columns)
        noise = torch.Generator(backend.device)

        def with_noisy(batch: Array) -> tuple[Array, ...]:
            if not settings.noise:
                return (batch,)
            return batch, batch + settings.noise * torch.empty_like(batch).normal_(generator=noise)

        def loss_of(*batch: Array, averaged: bool = False) -> Array:
            return compare(decode(encode(batch[-1], averaged), averaged), batch[0])

        def permutation(size: int) -> Array:
            return torch.argsort(
                ops_for(backend).noise(size, 1, int(generator.integers(2**31)))[:, 0]
            )

        if groups is None:
            learned = permutation(rows.shape[0])
            judged = learned[:EPOCH_ROWS]
        else:
            learned, judged = map(
                backend.asarray, split(groups, settings.held_out_share, generator)
            )

        @torch.no_grad()
        def judged_loss() -> float:
            noise.manual_seed(0)  # the same noise each time, so that epochs compare
            parts = batches(judged, max(1, backend.budget.tile_entries // (4 * rows.shape[1])))
            total = sum(loss_of(*with_noisy(part), averaged=True) * len(part) for part in parts)
            return float(total) / len(judged)

        optimizers = _adam_groups(backend, [encode, decode], settings.learning_rate)
        weights = [part for group in optimizers for part in group.weights]
        newest = min(1, settings.batch_size / min(len(learned), EPOCH_ROWS) / AVERAGED_EPOCHS)

        def step(*batch: Array) -> None:
            gradients = iter(torch.autograd.grad(loss_of(*batch), weights))
            for group in optimizers:
                group.step(islice(gradients, len(group.weights)), newest)

        take_step = _Stepper(backend, step, settings.batch_size)
        losses = [judged_loss()]
        n_steps = 0
        best = (encode.snapshot(), decode.snapshot())
        benchmark = losses[0]
        stalled = 0
        for _ in tracked(range(settings.max_epochs)):
            if stalled >= settings.patience:
                break
            noise.manual_seed(int(generator.integers(1, 2**31)))
            drawn = learned[permutation(len(learned))[:EPOCH_ROWS]]
            for batch in batches(drawn, settings.batch_size):
                take_step(*with_noisy(batch))
            loss = judged_loss()
            if not math.isfinite(loss):
                raise ValueError("The autoencoder's training diverged. Lower learning_rate.")
            if loss < min(losses):
                best = encode.snapshot(), decode.snapshot()
            losses.append(loss)
            has_progressed = loss < benchmark * (1 - PROGRESS) - NEGLIGIBLE_LOSS
            benchmark, stalled = (loss, 0) if has_progressed else (benchmark, stalled + 1)
            n_steps += math.ceil(len(drawn) / settings.batch_size)
            if n_steps < PLATEAU_STEPS and NEGLIGIBLE_LOSS < loss < benchmark * (1 + PLATEAU_RISE):
                stalled = 0
            if stalled and stalled % max(1, settings.patience // 3) == 0:
                for group in optimizers:
                    group.rate /= 2
    if stalled < settings.patience:
        warn(f"The autoencoder did not level off in {len(losses) - 1} epochs. Raise max_epochs.")
    return *best, losses


def _loss_function(backend: Backend, output_layer: OutputLayer) -> Callable[[Array, Array], Array]:
    """Compare the decoder's output with a batch of centred rows."""
    functional = torch.nn.functional
    centering = output_layer.centering
    narrow = partial(backend.asarray, dtype="float32")
    if output_layer.limits is None:
        mean = narrow(centering.mean)
        scale = narrow(centering.scale)
        cross_entropy = functional.binary_cross_entropy_with_logits
        return lambda output, batch: cross_entropy(output, batch * scale + mean)
    is_limited = abs(to_host(output_layer.limits)) < math.inf
    if not is_limited.any():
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
    backend: Backend, centered: CenteredRows, columns: Array
) -> Callable[[Array, int], Iterator]:
    """Serve listed rows in batches. They wait on the device, unless they are sparse or too many."""
    rows = centered.rows

    def block(index: Index) -> Array:
        whole = centered.block(index, ALL, "float32")
        return backend.asarray(whole if len(columns) == rows.shape[1] else whole[:, columns])

    is_large = isinstance(rows, StreamedRows) and math.prod(rows.shape) > costs.KEPT_ENTRIES
    if is_large or isinstance(rows, SparseRows):
        return lambda listed, size: (
            block(rows.backend.asarray(listed[span])) for span in spans(len(listed), size)
        )
    table = backend.empty((len(rows), len(columns)), "float32")
    for span in centered.backend.row_spans(*centered.shape):
        table[span] = block(span)
    return lambda listed, size: (table[chosen] for chosen in listed.split(size))
