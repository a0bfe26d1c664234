"""The checked parameters of MDS."""

from typing import NamedTuple, TypeAlias

import numpy as np

from ...backends import Array
from ...data import Rows
from ...data.inputs import read_rows
from ...primitives.pairwise import Table, check_not_negative, check_symmetric
from .stress import PairWeights

Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None


class Settings(NamedTuple):
    """The parameters of `MDS`, as its docstring describes them."""

    n_components: int
    is_metric: bool
    weights: PairWeights
    init: str | Array
    n_init: int | str
    max_iter: int
    eps: float
    normalized_stress: str | bool
    random_state: Seed

    @property
    def is_sammon(self) -> bool:
        return isinstance(self.weights, str)

    @property
    def has_classical_init(self) -> bool:
        return isinstance(self.init, str) and self.init == "classical_mds"


def checked_pair_weights(weights: str | Array | None, rows: Rows) -> PairWeights:
    """Check an n x n array of weights and wrap it as a `Pairwise`. None and "sammon" pass as is."""
    if isinstance(weights, str | None):
        return weights

    table = read_rows(weights, rows.backend, "weights")
    shape = (len(rows), len(rows))
    if table.shape != shape:
        raise ValueError(f"weights must have the shape {shape}, not {table.shape}.")
    check_not_negative(table, "weight")
    check_symmetric(table, "weights")
    return Table(table, symmetric=True, of_distances=True)
