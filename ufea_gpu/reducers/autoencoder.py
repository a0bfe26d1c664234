"""An autoencoder that starts from PCA and learns what PCA misses."""

from __future__ import annotations

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from ..backends import Array, Backend, load_backend
from ..primitives.centered_rows import CenteredRows
from ..primitives.embeddings import row_priority
from ..primitives.inputs import first_cell
from ..primitives.orientation import axis_signs
from ..primitives.parameters import (
    check_count,
    check_flag,
    check_number,
    check_option,
    random_generator,
)
from ..primitives.principal_axes import full_rank_axes
from ..primitives.rows import Rows
from .autoencoder_layers import ACTIVATIONS, Coder, Head, Recipe
from .base import InvertibleReducer

MOST_HELD_OUT = 10_000


class Autoencoder(InvertibleReducer):
    """Learn a nonlinear code from which the rows can be rebuilt. Training needs torch.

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
    backend, device, random_state, verbose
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
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_components, backend, device, random_state, verbose)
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

    def _flops(self, n_rows: int, n_columns: int, n_training: int) -> float:
        return 1e4 * n_rows * (n_columns + 100)

    def _fit(self, rows: Rows) -> np.ndarray:
        recipe, trainer = self._recipe(rows), _training_backend(rows.backend)
        from .autoencoder_network import train

        with self._stage("principal axes"):
            encoder, decoder = self._linear_start(rows, recipe)
            is_logistic, centering = self.loss == "bce", self._centering
            self._head = Head(centering, None) if is_logistic else Head.with_limits(rows, centering)
        with self._stage("training"), trainer.activate():
            centered, generator = (
                CenteredRows(rows, self._centering),
                random_generator(self.random_state),
            )
            result = train(trainer, centered, self._head, encoder, decoder, recipe, generator)
        if not result.converged:
            warnings.warn(
                f"The autoencoder did not level off in {self.max_epochs} epochs. Raise max_epochs.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._encoder, self._decoder, self.loss_curve_ = (
            result.encoder,
            result.decoder,
            result.losses,
        )
        self.best_loss_, self.n_iter_ = min(result.losses), len(result.losses) - 1

        self._signs = np.ones(self.n_components_)
        codes = rows.backend.to_host(self._transform(rows))
        self._signs = axis_signs(codes, row_priority(rows))
        return codes * self._signs

    def _recipe(self, rows: Rows) -> Recipe:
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
            max(1, round(self.validation_fraction * len(rows))), len(rows) - 1, MOST_HELD_OUT
        )
        batch_size = (
            min(max(len(rows) // 16, 16), 128) if self.batch_size is None else self.batch_size
        )
        return Recipe(
            widths=[check_count("Each of hidden_layers", width) for width in self.hidden_layers],
            noise=check_number("noise", self.noise, 0),
            max_epochs=check_count("max_epochs", self.max_epochs),
            batch_size=check_count("batch_size", batch_size),
            learning_rate=check_number("learning_rate", self.learning_rate, 0, above=True),
            n_held_out=n_held_out if self.early_stopping else 0,
            patience=check_count("n_iter_no_change", self.n_iter_no_change),
        )

    def _linear_start(self, rows: Rows, recipe: Recipe) -> tuple[Coder, Coder]:
        """Settle the centring, and make PCA's encoder and decoder for rows of unit mean square."""
        axes, k = full_rank_axes(rows, self.n_components)
        typical = np.sqrt(axes.total_squares / np.prod(rows.shape))
        self._centering = replace(axes.centering, scale=axes.centering.scale * typical)
        self.n_components_ = k
        deviations = np.hypot(axes.singular_values / typical / np.sqrt(len(rows)), recipe.noise)[
            :, None
        ]
        decoding, offset = axes.components * deviations, np.zeros(rows.shape[1])
        if self.loss == "bce":  # the line that the logistic function follows near each mean
            mean = np.clip(self._centering.mean, 1e-4, 1 - 1e-4)
            decoding = decoding * self._centering.scale / np.maximum(mean * (1 - mean), 0.1)
            offset = np.log(mean / (1 - mean))
        encoder = Coder((axes.components / deviations).T, np.zeros(k), [], self.activation)
        return encoder, Coder(decoding, offset, [], self.activation)

    def _transform(self, rows: Rows) -> Array:
        centered = CenteredRows(rows, self._centering)
        codes = self._encoder.apply(rows.backend, centered.block, len(rows))
        return codes * rows.backend.asarray(self._signs)

    def _inverse_transform(self, coordinates: Rows) -> Array:
        backend, signs = coordinates.backend, coordinates.backend.asarray(self._signs)
        output = self._decoder.apply(
            backend, lambda span: coordinates.dense(span) * signs, len(coordinates)
        )
        return self._head.rebuild(backend, output)


def _training_backend(backend: Backend) -> Backend:
    """Find torch on the rows' device."""
    try:
        return load_backend("torch", backend.label)
    except ImportError as error:
        try:
            on_cpu = load_backend("torch", "cpu")
        except ImportError:
            raise type(error)(f"The autoencoder trains with torch. {error}") from error
        warnings.warn(f"Training the autoencoder on the CPU. {error}", stacklevel=2)
        return on_cpu


def _check_probabilities(rows: Rows) -> None:
    for span in rows.backend.row_spans(*rows.shape):
        block = rows.dense(span)
        if bool(rows.backend.xp.any(outside := (block < 0) | (block > 1))):
            row, column = first_cell(rows.backend, outside)
            raise ValueError(
                f"loss='bce' needs values from 0 to 1, but row {span.start + row}, column {column} "
                f"is {float(block[row, column]):g}. Rescale X, as MinMaxScaler does, or use 'mse'."
            )
