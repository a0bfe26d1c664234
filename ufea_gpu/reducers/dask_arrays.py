"""Fitting a Dask array.

A linear method reduces each block on its worker, and merges the summaries. Any other method brings
rows to this process: a sample if that proves accurate, and otherwise all.
"""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any

import numpy as np

from ..backends import HOST
from ..data.blocks import Blocks
from ..data.distinct import no_variance
from ..data.parameters import random_generator
from ..plan import DEFAULT_PLAN, Choice, Task
from ..primitives.tsqr import TsqrFactor
from ..progress import note, stage
from .approximations.accuracy import disparity
from .approximations.samples import Samples
from .parameters import CommonParameters
from .state import Fit, Outcome, State


class FitsDaskArrays(CommonParameters, ABC):
    """The part of a reducer that handles ``Blocks``. A linear method overrides ``_fit_linear``."""

    _keeps_training_rows = False  # if so, a small array is gathered even for a linear task

    @property
    @abstractmethod
    def _task(self) -> Task:
        """The computation that dominates a fit with these parameters."""

    @abstractmethod
    def _fit_table(self, table: Any, like: Any = None, **options: Any) -> Outcome:
        """Fit a table in this process. The coordinates come in the array type of ``like``."""

    def _fit_linear(self, blocks: Blocks) -> Fit:
        """Fit a ``Task.LINEAR`` without gathering the rows, mostly from their `summary`."""
        raise NotImplementedError

    @property
    def _has_stable_axes(self) -> bool:
        """Whether nearly the same rows, or neighbours, can give nearly the same axes."""
        return True

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> Outcome:
        for name, value in options.items():
            if value is not None:
                raise ValueError(f"The {name} argument needs all the rows here. Pass X.compute().")
        samples = Samples(blocks, self.plan or DEFAULT_PLAN)
        is_large = bool(samples.sizes)

        if self._task == Task.LINEAR and (is_large or not self._keeps_training_rows):
            backend_name, device = where_workers_compute(blocks)
            state = State(self._fit_linear(blocks), blocks.dtype)
            return Outcome(state, backend_name, device)

        fit_rows = partial(self._fit_rows_of, blocks)
        if not is_large:
            return fit_rows(None)
        generator = random_generator(self.random_state)
        n_landmarks = getattr(self, "n_landmarks", "auto")
        if not isinstance(n_landmarks, str | None):  # the user accepts the error of a sample
            return fit_rows(samples.draw(samples.sizes[0], generator))
        may_sample = n_landmarks is not None and self._has_stable_axes
        return samples.first_accurate(
            fit_rows, self._sample_error if may_sample else None, generator
        )

    def _fit_rows_of(self, blocks: Blocks, index: np.ndarray | None) -> Outcome:
        """Bring the listed rows, or with None all, to this process and fit them."""
        with stage("sample"):
            table = blocks.take(index)
        return self._fit_table(table)._replace(sample_indices=index)

    def _sample_error(self, fitted: State, table: Any, weights: np.ndarray) -> float:
        """Compare a fit with one on another table, each of whose rows stands for so many."""
        refitted = self._fit_table(table, like=table).coordinates
        placed = fitted.apply_to_table("transform", table, fitted.fit.n_components)
        return disparity(refitted, placed, weights)


def where_workers_compute(blocks: Blocks) -> tuple[str, str]:
    """Name the backend and the device that the workers choose, and note that in the route."""
    TsqrFactor.require_memory(HOST.planned(blocks.request.plan), *blocks.shape)
    backend_name, device = blocks.where()
    note(Choice("device", device, "The worker of the first block chose it."))
    return backend_name, device


@stage("summary")
def summary(blocks: Blocks) -> TsqrFactor:
    """Reduce the blocks to the one small matrix that their principal axes follow from."""
    factor = blocks.sum(TsqrFactor.of)
    if not factor.factor.any():
        raise no_variance(len(factor))
    return factor
