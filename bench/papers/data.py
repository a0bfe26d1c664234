"""The papers' data sets with their labels, from the folder named by ``UFEA_DATA``."""

from __future__ import annotations

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd

Labelled = tuple[np.ndarray, np.ndarray]


def _path(relative: str) -> Path:
    path = Path(os.environ.get("UFEA_DATA", ""), relative)
    if not path.exists():
        sys.exit(f"Set UFEA_DATA to a folder that holds {relative}.")
    return path


def ecg200() -> Labelled:
    parts = [np.loadtxt(_path(f"ecg200/ECG200_{part}.txt")) for part in ("TRAIN", "TEST")]
    table = np.concatenate(parts)
    return table[:, 1:], table[:, 0]


def leukemia() -> Labelled:
    with np.load(_path("genes/leukemia_golub.npz")) as stored:
        return stored["X"].astype(float), stored["y"]


def auto_mpg() -> Labelled:
    """The 392 complete rows; the label is miles per gallon."""
    table = pd.read_csv(_path("autompg/auto-mpg.data"), sep=r"\s+", header=None, na_values="?")
    numbers = table.dropna().iloc[:, :8].to_numpy(float)
    return numbers[:, 1:], numbers[:, 0]


def mnist(n_rows: int) -> Labelled:
    """The first training images, with pixels from 0 to 1."""
    with np.load(_path("mnist.npz")) as stored:
        return stored["X_train"][:n_rows] / 255, stored["y_train"][:n_rows]
