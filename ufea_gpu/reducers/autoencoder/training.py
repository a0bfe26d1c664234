"""Training the autoencoder by minibatch Adam (Kingma and Ba, 2015), in torch.

The weights that are validated and kept are an exponential moving average of Adam's iterates. No
global random generator is touched.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import islice, pairwise

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss
from torch.optim.adam import adam

from ...backends import Array, Backend, ops_for, to_host
from ...progress import stage, tracked, warn
from .batches import BatchSource, RecordedStep
from .held_out import split_by_group
from .job import Settings, Trained, TrainingJob
from .layers import Layer, Mlp, OutputLayer
from .schedule import PlateauSchedule

MAX_EPOCH_ROWS = 50_000  # of a larger table, each epoch draws this many rows afresh
AVERAGED_EPOCHS = 0.25  # the time constant of the weights' moving average
FULL_RATE_FAN_IN = 256  # Adam moves every weight alike, so layers with more inputs get a lower rate
BIAS_DEVIATION = 0.5  # of the hidden layers' initial biases
ENTRIES_PER_VALUE = 4  # the room in a tile that is allowed for each value of a validation batch
SEED_LIMIT = 2**31


@stage("training")
def train(job: TrainingJob, columns: Array) -> Trained:
    """Train on the listed ``columns`` of the job's rows, for which its networks must be sized.

    The rate halves on each plateau of the validation loss, and the best epoch is kept.
    """
    settings = job.settings
    backend = settings.backend
    with backend.activate(), torch.inference_mode(False), torch.enable_grad():
        model = _Model(job)
        source = BatchSource(backend, job.rows, columns)
        training_rows, validation_rows = _split_rows(job)
        epoch_size = min(len(training_rows), MAX_EPOCH_ROWS)
        optimizer = _Optimizer(model, settings, epoch_size)
        take_step = RecordedStep(backend, optimizer.step, settings.batch_size)

        def validation_loss() -> float:
            row_entries = ENTRIES_PER_VALUE * job.rows.shape[1]
            tile_rows = max(1, backend.budget.tile_entries // row_entries)
            total = model.summed_loss(source.batches(validation_rows, tile_rows))
            return total / len(validation_rows)

        losses = [validation_loss()]
        best_encoder, best_decoder = model.snapshot()
        schedule = PlateauSchedule(losses[0], settings.patience)

        for _ in tracked(range(settings.max_epochs)):
            if schedule.should_stop:
                break
            model.seed_noise(int(settings.generator.integers(1, SEED_LIMIT)))
            epoch_rows = training_rows[_permutation(len(training_rows), settings)[:MAX_EPOCH_ROWS]]
            for batch in source.batches(epoch_rows, settings.batch_size):
                take_step(*model.loss_arguments(batch))

            loss = validation_loss()
            if not math.isfinite(loss):
                raise ValueError("The autoencoder's training diverged. Lower learning_rate.")
            if loss < min(losses):
                best_encoder, best_decoder = model.snapshot()
            losses.append(loss)

            schedule.record_epoch(loss, n_steps=math.ceil(epoch_size / settings.batch_size))
            if schedule.should_halve_rate:
                optimizer.halve_rate()

    if not schedule.should_stop:
        warn(f"The autoencoder did not level off in {len(losses) - 1} epochs. Raise max_epochs.")
    return Trained(encoder=best_encoder, decoder=best_decoder, losses=losses)


def _split_rows(job: TrainingJob) -> tuple[Array, Array]:
    """Return the numbers of the training rows and of the validation rows.

    If none are held out, the validation rows are a sample of the training rows.
    """
    settings = job.settings
    if job.groups is None:
        shuffled = _permutation(job.rows.shape[0], settings)
        return shuffled, shuffled[:MAX_EPOCH_ROWS]
    training, validation = split_by_group(job.groups, settings.held_out_share, settings.generator)
    return settings.backend.asarray(training), settings.backend.asarray(validation)


def _permutation(size: int, settings: Settings) -> Array:
    """Draw a random permutation of ``range(size)`` on the training device."""
    seed = int(settings.generator.integers(SEED_LIMIT))
    return torch.argsort(ops_for(settings.backend).noise(size, 1, seed)[:, 0])


class _TrainableMlp:
    """The fixed linear map of ``start``, plus a trainable network whose output starts at zero.

    ``output_scales``, if given, multiply that network's outputs.
    """

    def __init__(
        self, start: Mlp, widths: list[int], settings: Settings, output_scales: Array | None = None
    ) -> None:
        self._start = start
        self._output_scales = output_scales
        self._activation = getattr(torch, start.activation)
        self._linear = settings.backend.asarray(start.linear, "float32")
        self._offset = settings.backend.asarray(start.offset, "float32")

        n_inputs, n_outputs = start.linear.shape
        *hidden_shapes, last_shape = pairwise([n_inputs, *widths, n_outputs])
        self.layers = [_random_layer(shape, settings, gain=1.0) for shape in hidden_shapes]
        self.layers.append(_random_layer(last_shape, settings, gain=0.0))
        self.averages = [_detached_copy(layer) for layer in self.layers]

    def __call__(self, inputs: Array, averaged: bool) -> Array:
        """Run on a batch, with the current weights or with their moving averages."""
        layers = self.averages if averaged else self.layers
        hidden = inputs
        for depth, layer in enumerate(layers):
            if depth > 0:
                hidden = self._activation(hidden)
            hidden = torch.addmm(layer.bias, hidden, layer.weights)

        if self._output_scales is None:
            shifted = hidden + self._offset
        else:
            shifted = torch.addcmul(self._offset, hidden, self._output_scales)
        return torch.addmm(shifted, inputs, self._linear)

    def snapshot(self) -> Mlp:
        """Copy the averaged weights into an `Mlp`, with the output scales in its last layer."""
        layers = [_detached_copy(layer) for layer in self.averages]
        if self._output_scales is not None:
            weights, bias = layers[-1]
            layers[-1] = Layer(weights * self._output_scales, bias * self._output_scales)
        weights, biases = zip(*layers, strict=True)
        return replace(self._start, weights=weights, biases=biases)


def _random_layer(shape: tuple[int, int], settings: Settings, gain: float) -> Layer:
    """Draw trainable normal weights of deviation ``gain / sqrt(fan_in)``, and their biases."""
    fan_in, fan_out = shape
    weights = settings.generator.normal(0, gain / math.sqrt(fan_in), shape)
    bias = settings.generator.normal(0, gain * BIAS_DEVIATION, fan_out)
    return Layer(
        weights=settings.backend.asarray(weights, "float32").requires_grad_(),
        bias=settings.backend.asarray(bias, "float32").requires_grad_(),
    )


def _detached_copy(layer: Layer) -> Layer:
    return Layer(weights=layer.weights.detach().clone(), bias=layer.bias.detach().clone())


class _Model:
    """The trainable networks, and the loss of ``decode(encode(x + noise))`` against x."""

    def __init__(self, job: TrainingJob) -> None:
        settings = job.settings
        self.encoder = _TrainableMlp(job.encoder, settings.widths, settings)

        # Adam moves all outputs alike, so each is scaled to the deviation of its column.
        output_scales = None
        if not job.output.is_logistic:
            centering = job.output.centering
            deviations = centering.deviation / centering.scale
            output_scales = settings.backend.asarray(deviations, "float32")
        self.decoder = _TrainableMlp(job.decoder, settings.widths[::-1], settings, output_scales)

        self._loss_function = _loss_function(settings.backend, job.output)
        self._noise = settings.noise
        self._noise_generator = torch.Generator(settings.backend.device)

    def seed_noise(self, seed: int) -> None:
        self._noise_generator.manual_seed(seed)

    def loss_arguments(self, batch: Array) -> tuple[Array, ...]:
        """Return the ``batch``, followed for a denoising autoencoder by a noisy copy of it."""
        if not self._noise:
            return (batch,)
        standard_normal = torch.empty_like(batch).normal_(generator=self._noise_generator)
        return batch, batch + self._noise * standard_normal

    def loss(self, batch: Array, noisy: Array | None = None, *, averaged: bool = False) -> Array:
        """Return the mean loss of reconstructing ``batch`` from ``noisy``, or else from itself."""
        codes = self.encoder(batch if noisy is None else noisy, averaged)
        return self._loss_function(self.decoder(codes, averaged), batch)

    @torch.no_grad()
    def summed_loss(self, batches: Iterable[Array]) -> float:
        """Sum the loss of the averaged weights over all rows of ``batches``."""
        self.seed_noise(0)  # the same noise each time, so that epochs are comparable
        total = 0
        for batch in batches:
            total = total + self.loss(*self.loss_arguments(batch), averaged=True) * len(batch)
        return float(total)

    def snapshot(self) -> tuple[Mlp, Mlp]:
        return self.encoder.snapshot(), self.decoder.snapshot()


def _loss_function(backend: Backend, output_layer: OutputLayer) -> Callable[[Array, Array], Array]:
    """Return the mean loss as a function of the decoder's output and a batch of centred rows."""
    centering = output_layer.centering
    if output_layer.is_logistic:
        mean = backend.asarray(centering.mean, "float32")
        scale = backend.asarray(centering.scale, "float32")

        def cross_entropy(output: Array, batch: Array) -> Array:
            return binary_cross_entropy_with_logits(output, batch * scale + mean)

        return cross_entropy

    is_limited = abs(to_host(output_layer.limits)) < math.inf
    if not is_limited.any():
        return mse_loss
    centered_limits = (output_layer.limits - centering.mean) / centering.scale
    floors, ceilings = backend.asarray(centered_limits, "float32")
    has_ceilings = bool(is_limited[1].any())

    def censored_mse(output: Array, batch: Array) -> Array:
        # Outputs will be clipped, so where a value is at a limit, any output beyond it is right.
        target = torch.where(batch <= floors, torch.minimum(output.detach(), batch), batch)
        if has_ceilings:
            target = torch.where(batch >= ceilings, torch.maximum(output.detach(), target), target)
        return mse_loss(output, target)

    return censored_mse


class _Optimizer:
    """Adam on all the layers of ``model``, in groups that share a learning rate."""

    def __init__(self, model: _Model, settings: Settings, epoch_size: int) -> None:
        self._model = model
        self._averaging_rate = min(1, settings.batch_size / epoch_size / AVERAGED_EPOCHS)

        by_rate_factor: dict[float, tuple[list[Array], list[Array]]] = {}
        for network in (model.encoder, model.decoder):
            for layer, average in zip(network.layers, network.averages, strict=True):
                factor = min(1, FULL_RATE_FAN_IN / len(layer.weights))
                parameters, averages = by_rate_factor.setdefault(factor, ([], []))
                parameters.extend(layer)
                averages.extend(average)

        self._groups = []
        self._parameters: list[Array] = []
        for factor, (parameters, averages) in by_rate_factor.items():
            rate = settings.learning_rate * factor
            self._groups.append(_AdamGroup(settings.backend, parameters, averages, rate))
            self._parameters.extend(parameters)

    def step(self, *loss_arguments: Array) -> None:
        """Take one step of Adam on a batch. It never waits for the GPU, so it can be recorded."""
        gradients = iter(torch.autograd.grad(self._model.loss(*loss_arguments), self._parameters))
        for group in self._groups:
            group.step(islice(gradients, group.n_parameters), self._averaging_rate)

    def halve_rate(self) -> None:
        for group in self._groups:
            group.rate /= 2  # in place on the device, where a recorded step reads it


class _AdamGroup:
    """Adam's state for the tensors of one learning rate, and their moving averages.

    On a GPU, torch gives each tensor of up to 65,536 values a single block of threads. So the
    tensors are cut into pieces, which more blocks then share.
    """

    def __init__(
        self, backend: Backend, parameters: list[Array], averages: list[Array], rate: float
    ) -> None:
        self.n_parameters = len(parameters)
        self.rate = backend.full((), rate, "float32")

        n_values = sum(tensor.numel() for tensor in parameters)
        self._piece_size = backend.budget.optimizer_piece(n_values)
        self._parameters = self._pieces(tensor.detach() for tensor in parameters)
        self._averages = self._pieces(averages)
        self._first_moments = [torch.zeros_like(piece) for piece in self._parameters]
        self._second_moments = [torch.zeros_like(piece) for piece in self._parameters]
        self._step_counts = [backend.full((), 0.0, "float32") for _ in self._parameters]

    def step(self, gradients: Iterable[Array], averaging_rate: float) -> None:
        """Update the tensors, then move each average the share ``averaging_rate`` towards them."""
        adam(
            params=self._parameters,
            grads=self._pieces(gradients),
            exp_avgs=self._first_moments,
            exp_avg_sqs=self._second_moments,
            max_exp_avg_sqs=[],
            state_steps=self._step_counts,
            lr=self.rate,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
            fused=True,
        )
        torch._foreach_lerp_(self._averages, self._parameters, averaging_rate)

    def _pieces(self, tensors: Iterable[Array]) -> list[Array]:
        """Cut each tensor that is larger than the piece size into flat views of up to that size."""
        pieces = []
        for tensor in tensors:
            if tensor.numel() <= self._piece_size:
                pieces.append(tensor.contiguous())
            else:
                pieces.extend(tensor.reshape(-1).split(self._piece_size))
        return pieces
