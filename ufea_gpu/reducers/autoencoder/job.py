"""What a training run of the autoencoder is given, and what it returns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...backends import Backend
from ...data.centered import CenteredRows
from .layers import Mlp, OutputLayer


@dataclass(frozen=True)
class Settings:
    """The checked parameters of `Autoencoder`."""

    widths: list[int]  # of the encoder's hidden layers
    noise: float
    max_epochs: int
    batch_size: int
    learning_rate: float
    held_out_share: float
    patience: int  # epochs without progress, after which training stops
    generator: np.random.Generator
    backend: Backend  # torch, which need not be the backend of the rows


@dataclass(frozen=True)
class TrainingJob:
    """The rows to reconstruct, the model to start from, and the settings."""

    rows: CenteredRows
    groups: np.ndarray | None  # each row's group of replicates; None if no rows are held out
    encoder: Mlp  # with only its linear part, which stays fixed
    decoder: Mlp  # likewise
    output: OutputLayer
    settings: Settings


class Trained(NamedTuple):
    """The networks of the best epoch."""

    encoder: Mlp
    decoder: Mlp
    losses: list[float]  # the validation loss before training, and after each epoch
