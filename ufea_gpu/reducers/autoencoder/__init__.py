"""An autoencoder that starts from PCA and learns what PCA misses."""

from __future__ import annotations

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from ...backends import Array, Backend, load_backend
from ...data import Rows
from ...data.centered import CenteredRows, Centering
from ...data.distinct import sort_keys
from ...data.inputs import first_cell
from ...data.parameters import check_count, check_flag, check_number, check_option, random_generator
from ...plan import Plan
from ...primitives.eigen.orientation import axis_signs
from ...primitives.svd import full_rank_axes
from ...progress import stage
from ..base import InvertibleReducer
from ..state import Fit, Fitted
from .layers import ACTIVATIONS, Mlp, OutputLayer, Settings

MAX_HELD_OUT = 10_000


class Autoencoder(InvertibleReducer):
    """Learn a nonlinear code from which the rows can be rebuilt. Training needs torch.

    It minimises the mean of ``|decode(encode(x)) - x|^2`` (Hinton and Salakhutdinov, 2006).
    Encoder and decoder are each PCA's linear map plus a network that starts at zero. So the
    model begins as whitened PCA, and leaves it only where held-out rows are rebuilt better.
    The columns are centred and share one scale; standardise them first if their units differ.

    Parameters
    ----------
    n_components : int
    hidden_layers : tuple of int
        The encoder's hidden widths, which the decoder mirrors.
    activation : {"relu", "tanh", "sigmoid"}
    loss : {"mse", "bce"}
        "bce" needs values from 0 to 1.
    noise : float
        Train to remove Gaussian noise of this size, in units of a typical column's deviation.
    max_epochs : int
        An epoch is a pass over the rows, or over 50,000 that are drawn afresh.
    batch_size : int or None
        None suits it to the number of rows.
    learning_rate : float
        Adam's first rate. It halves whenever the loss levels off.
    early_stopping : bool
        Judge progress on held-out rows. If False, on the training rows, and none are held out.
    validation_fraction : float
        The share of the rows that is held out, up to 10,000 rows.
    n_iter_no_change : int
        Stop after so many epochs without progress. The best epoch is kept.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    loss_curve_ : list of float
        The loss that judges progress, before training and after each epoch. For "mse" it is a
        share of the variance.
    best_loss_ : float
    n_iter_ : int
        The number of epochs run.
    """

    loss_curve_ = Fitted(lambda model: list(model._state.fit.losses))
    best_loss_ = Fitted(lambda model: min(model.loss_curve_))
    n_iter_ = Fitted(lambda model: len(model.loss_curve_) - 1)

    def __init__(
        self,
        n_components: int = 2,
        *,
        hidden_layers: tuple[int, ...] = (256,),
        activation: str = "relu",
        loss: str = "mse",
        noise: float = 0.0,
        max_epochs: int = 500,
        batch_size: int | None = None,
        learning_rate: float = 3e-3,
        early_stopping: bool = True,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 10,
        backend: str = "auto",
        device: Any = None,
        plan: Plan | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, plan, random_state, verbose)
        self.hidden_layers = hidden_layers
        self.activation = activation
        self.loss = loss
        self.noise = noise
        self.max_epochs = max_epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change

    @property
    def _work(self) -> str:
        return "network"

    def _fit(self, rows: Rows) -> tuple[AutoencoderFit, Array]:
        backend, settings, trainer = (
            rows.backend,
            self._settings(rows),
            _training_backend(rows.backend),
        )
        from .training import train

        centering, encoder, decoder = self._linear_start(rows, settings)
        output = OutputLayer(centering, None if self.loss == "bce" else OutputLayer.limits_of(rows))
        with stage("training"), trainer.activate():
            generator = random_generator(self.random_state)
            result = train(
                trainer,
                CenteredRows(rows, centering),
                output,
                encoder,
                decoder,
                settings,
                generator,
            )
        if not result.converged:
            warnings.warn(
                f"The autoencoder did not level off in {self.max_epochs} epochs. Raise max_epochs.",
                ConvergenceWarning,
                stacklevel=2,
            )
        signs = backend.full(len(encoder.offset), 1.0)
        fit = AutoencoderFit(
            result.encoder.to(backend), result.decoder.to(backend), output, signs, result.losses
        )
        codes = fit.transform(rows)
        signs = axis_signs(backend, codes, partial(sort_keys, rows))
        return replace(fit, signs=signs), codes * signs

    def _settings(self, rows: Rows) -> Settings:
        check_option("activation", self.activation, ACTIVATIONS)
        check_option("loss", self.loss, ("mse", "bce"))
        check_flag("early_stopping", self.early_stopping)
        if not isinstance(self.hidden_layers, tuple | list):
            raise ValueError(
                f"hidden_layers must be a tuple of widths, not {self.hidden_layers!r}."
            )
        if not check_number("validation_fraction", self.validation_fraction, 0, above=True) < 1:
            raise ValueError(
                f"validation_fraction must be below 1, not {self.validation_fraction!r}."
            )
        if self.loss == "bce":
            _check_probabilities(rows)
        n_held_out = min(
            max(1, round(self.validation_fraction * len(rows))), len(rows) - 1, MAX_HELD_OUT
        )
        batch_size = (
            min(max(len(rows) // 16, 16), 128) if self.batch_size is None else self.batch_size
        )
        return Settings(
            widths=[check_count("Each of hidden_layers", width) for width in self.hidden_layers],
            noise=check_number("noise", self.noise, 0),
            max_epochs=check_count("max_epochs", self.max_epochs),
            batch_size=check_count("batch_size", batch_size),
            learning_rate=check_number("learning_rate", self.learning_rate, 0, above=True),
            n_held_out=n_held_out if self.early_stopping else 0,
            patience=check_count("n_iter_no_change", self.n_iter_no_change),
        )

    def _linear_start(self, rows: Rows, settings: Settings) -> tuple[Centering, Mlp, Mlp]:
        """Scale the rows to a unit mean square, and make PCA's encoder and decoder for those."""
        backend, xp, (axes, k) = (
            rows.backend,
            rows.backend.xp,
            full_rank_axes(rows, self.n_components),
        )
        typical = math.sqrt(axes.total_squares / math.prod(rows.shape))
        centering = replace(axes.centering, scale=axes.centering.scale * typical)
        variances = (axes.singular_values[:k, None] / typical) ** 2 / len(rows) + settings.noise**2
        encoding, decoding = (
            axes.components[:k] / variances**0.5,
            axes.components[:k] * variances**0.5,
        )
        offset = backend.full(rows.shape[1], 0.0)
        if self.loss == "bce":  # the line that the logistic function follows near each mean
            mean = xp.minimum(xp.maximum(centering.mean, offset + 1e-4), offset + (1 - 1e-4))
            decoding = decoding * centering.scale / xp.maximum(mean * (1 - mean), offset + 0.1)
            offset = xp.log(mean / (1 - mean))
        encoder = Mlp(encoding.T, backend.full(k, 0.0), self.activation)
        return centering, encoder, Mlp(decoding, offset, self.activation)


class AutoencoderFit(Fit, kind="autoencoder-fit"):
    encoder: Mlp
    decoder: Mlp
    output: OutputLayer
    signs: Array
    losses: list[float]

    @property
    def n_components(self) -> int:
        return len(self.signs)

    def transform(self, rows: Rows) -> Array:
        centered = CenteredRows(rows, self.output.centering)
        return self.encoder.apply(rows.backend, centered.block, len(rows)) * self.signs

    def inverse_transform(self, coordinates: Rows) -> Array:
        backend = coordinates.backend
        output = self.decoder.apply(
            backend, lambda span: coordinates.dense(span) * self.signs, len(coordinates)
        )
        return self.output.rebuild(backend, output)


def _training_backend(backend: Backend) -> Backend:
    """Find torch on the rows' device."""
    try:
        return load_backend("torch", backend.label, backend.plan)
    except ImportError as error:
        try:
            on_cpu = load_backend("torch", "cpu")
        except ImportError:
            raise type(error)(f"The autoencoder trains with torch. {error}") from error
        warnings.warn(f"Training the autoencoder on the CPU. {error}", stacklevel=2)
        return on_cpu


def _check_probabilities(rows: Rows) -> None:
    xp, tiles = rows.backend.xp, list(rows.backend.row_spans(*rows.shape))

    def is_outside(span: slice) -> Array:
        return (rows.dense(span) < 0) | (rows.dense(span) > 1)

    if len(
        wrong := rows.backend.flatnonzero(xp.stack([xp.any(is_outside(span)) for span in tiles]))
    ):
        span = tiles[int(wrong[0])]
        row, column = first_cell(rows.backend, is_outside(span))
        raise ValueError(
            f"loss='bce' needs values from 0 to 1, but row {span.start + row}, column {column} is "
            f"{float(rows.dense(span)[row, column]):g}. Rescale X, as MinMaxScaler does, or use 'mse'."
        )
