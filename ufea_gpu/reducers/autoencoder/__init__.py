"""An autoencoder that starts from PCA and learns what PCA misses."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...backends import Array
from ...backends.selection import torch_beside
from ...data import Rows
from ...data.centered import CenteredRows, Centering
from ...data.distinct import sort_keys
from ...data.parameters import check_count, check_flag, check_number, check_option, random_generator
from ...plan import Task, tuning
from ...plan.decisions import choose_dtype
from ...primitives.eigen.orientation import axis_signs
from ...primitives.rank import axes_to_whiten
from ...progress import note, recording
from ..base import InvertibleReducer
from ..parameters import with_init
from ..state import Fit, Fitted, State
from .held_out import copy_groups
from .layers import ACTIVATIONS, Mlp, OutputLayer, Settings

USUAL_BATCH = 128


@with_init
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
        None suits it to the number of rows, from 16 to 128. On a GPU it goes on to 512, and
        raises the rate by the root of that growth.
    learning_rate : float
        Adam's first rate. It halves whenever the loss levels off.
    early_stopping : bool
        Judge progress on held-out rows. If False, on the training rows, and none are held out.
    validation_fraction : float
        The share of the rows that is held out, up to 10,000 rows. Copies and close replicates
        count as one row, and stay on one side.
    n_iter_no_change : int
        Stop after so many epochs without progress, but not for a level loss within the first 600
        steps. The best epoch is kept, with its weights averaged over its last steps.
    backend, device, plan, random_state, verbose
        As for every reducer; see docs/reducers.md.

    Attributes
    ----------
    loss_curve_ : list of float
        The loss that judges progress, before training and after each epoch. For "mse" it is a
        share of the variance, and for "bce" a mean over the columns that vary.
    best_loss_ : float
    n_iter_ : int
        The number of epochs run.
    """

    n_components: int | float = 2
    hidden_layers: tuple[int, ...] = (256,)
    activation: str = "relu"
    loss: str = "mse"
    noise: float = 0.0
    max_epochs: int = 500
    batch_size: int | None = None
    learning_rate: float = 3e-3
    early_stopping: bool = True
    validation_fraction: float = 0.1
    n_iter_no_change: int = 10

    loss_curve_ = Fitted(lambda model: list(model._state.fit.losses))
    best_loss_ = Fitted(lambda model: min(model.loss_curve_))
    n_iter_ = Fitted(lambda model: len(model.loss_curve_) - 1)

    @property
    def _task(self) -> Task:
        return Task.NETWORK

    def _fit(self, rows: Rows) -> tuple[AutoencoderFit, Array]:
        settings = self._settings(rows)
        from .subspaces import train_in_columns, train_in_span  # which imports torch

        note(choose_dtype(self._problem(rows.shape), rows.backend.budget))
        centering, encoder, decoder = self._pca_start(rows, settings)
        output = OutputLayer(centering, None if self.loss == "bce" else OutputLayer.limits_of(rows))
        # Minimise the loss between x and output(decoder(encoder(x + noise))), by minibatch Adam.
        learn = train_in_span if self._can_keep_to_span(rows, centering) else train_in_columns
        with recording():  # the search for replicates is no step of the route
            groups = copy_groups(rows, centering) if self.early_stopping else None
        encoder, decoder, losses = learn(rows, groups, encoder, decoder, output, settings)
        return AutoencoderFit(encoder, decoder, output, signs=1.0, losses=losses).oriented(rows)

    def _can_keep_to_span(self, rows: Rows, centering: Centering) -> bool:
        """Say if the rows span far fewer directions than columns, and only those count."""
        shape = len(rows), len(centering.varying)
        return self.loss == "mse" and not self.noise and tuning.trains_in_span(*shape)

    def _sample_error(self, fitted: State, table: Any, weights: np.ndarray) -> float:
        """Measure what the farthest rows add to the loss, since axes differ from fit to fit."""
        codes = fitted.apply_to_table("transform", table, fitted.fit.n_components)
        rebuilt = fitted.apply_to_table("inverse_transform", codes, table.shape[1])
        misfits = np.square(rebuilt - table, dtype=float).sum(axis=1)
        squares = np.square(table - np.average(rebuilt, 0, weights), dtype=float).sum(axis=1)
        is_usual = weights == weights.max()
        usual = misfits[is_usual].sum() / squares[is_usual].sum()
        return max(0.0, float(weights @ misfits / (weights @ squares) - usual))

    def _settings(self, rows: Rows) -> Settings:
        check_option("activation", self.activation, ACTIVATIONS)
        check_option("loss", self.loss, ("mse", "bce"))
        check_flag("early_stopping", self.early_stopping)
        widths = self.hidden_layers
        share = self.validation_fraction
        if not isinstance(widths, tuple | list):
            raise ValueError(f"hidden_layers must be a tuple of widths, not {widths!r}.")
        if not check_number("validation_fraction", share, 0, above=True) < 1:
            raise ValueError(f"validation_fraction must be below 1, not {share!r}.")
        if self.loss == "bce" and (cell := rows.first_cell(lambda x: (x < 0) | (x > 1))):
            raise ValueError(
                f"loss='bce' needs values from 0 to 1, but row {cell[0]}, column {cell[1]} is "
                f"{cell[2]:g}. Rescale X, as MinMaxScaler does, or use 'mse'."
            )
        size = self.batch_size
        rate = check_number("learning_rate", self.learning_rate, 0, above=True)
        backend = torch_beside(rows.backend)
        if size is None:
            largest = min(len(rows) // 100, backend.budget.largest_batch)
            size = max(16, min(len(rows) // 16, USUAL_BATCH), largest)
            rate *= math.sqrt(max(1, size / USUAL_BATCH))
        return Settings(
            widths=[check_count("Each of hidden_layers", width) for width in widths],
            noise=check_number("noise", self.noise, 0),
            max_epochs=check_count("max_epochs", self.max_epochs),
            batch_size=check_count("batch_size", size),
            learning_rate=rate,
            held_out_share=share if self.early_stopping else 0.0,
            patience=check_count("n_iter_no_change", self.n_iter_no_change),
            generator=random_generator(self.random_state),
            backend=backend,
        )

    def _pca_start(self, rows: Rows, settings: Settings) -> tuple[Centering, Mlp, Mlp]:
        """Scale the varying columns to a unit mean square, and make PCA's encoder and decoder."""
        backend = rows.backend
        xp = rows.backend.xp
        axes = axes_to_whiten(rows, self.n_components)
        k = axes.rank
        n_varying = len(axes.centering.varying)
        typical = math.sqrt(axes.total_squares / (len(rows) * n_varying))
        centering = replace(axes.centering, scale=axes.centering.scale * typical)
        variances = (axes.singular_values[:k, None] / typical) ** 2 / len(rows) + settings.noise**2
        encoding = axes.components[:k] / variances**0.5
        decoding = axes.components[:k] * variances**0.5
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

    def oriented(self, rows: Rows) -> tuple[AutoencoderFit, Array]:
        """Encode the training rows, and make the largest value of each axis positive."""
        codes = (fit := self.to(rows.backend)).transform(rows)
        signs = axis_signs(rows.backend, codes, partial(sort_keys, rows))
        return replace(fit, signs=signs), codes * signs

    def transform(self, rows: Rows) -> Array:
        centered = CenteredRows(rows, self.output.centering)
        return self.encoder.apply(rows.backend, centered.block, len(rows)) * self.signs

    def inverse_transform(self, coordinates: Rows) -> Array:
        backend = coordinates.backend
        block = coordinates.dense
        output = self.decoder.apply(backend, lambda s: block(s) * self.signs, len(coordinates))
        return self.output.rebuild(backend, output)
