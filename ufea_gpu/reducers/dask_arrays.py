"""Fitting a Dask array.

A linear method reduces each block to a small R factor on its worker, and merges the factors. Any
other method brings rows to this process: a sample if its estimated error is small, and otherwise
all of them.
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

    # Whether the model stores its training rows. If so, even a linear task gathers a small array.
    _keeps_training_rows = False

    @property
    @abstractmethod
    def _task(self) -> Task:
        """The computation that dominates a fit with these parameters."""

    @abstractmethod
    def _fit_table(self, table: Any, like: Any = None, **options: Any) -> Outcome:
        """Fit a table in this process. The coordinates come in the array type of ``like``."""

    def _fit_linear(self, blocks: Blocks) -> Fit:
        """Fit a ``Task.LINEAR`` without gathering the rows, usually from their `summary`."""
        raise NotImplementedError

    @property
    def _has_stable_axes(self) -> bool:
        """Whether a sample of the rows, or approximate neighbours, can reproduce the axes."""
        return True

    def _fit_blocks(self, blocks: Blocks, **options: Any) -> Outcome:
        """Fit a Dask array. The extra arguments of ``fit``, in ``options``, must all be None."""
        for name, value in options.items():
            if value is not None:
                raise ValueError(f"The {name} argument needs all the rows here. Pass X.compute().")
        samples = Samples(blocks, self.plan or DEFAULT_PLAN)
        is_large = bool(samples.sizes)  # large enough for a sample to save time

        if self._task == Task.LINEAR and (is_large or not self._keeps_training_rows):
            backend_name, device = where_workers_compute(blocks)
            state = State(self._fit_linear(blocks), blocks.dtype)
            return Outcome(state=state, backend_name=backend_name, device=device)

        fit_rows = partial(self._fit_rows_of, blocks)
        if not is_large:
            return fit_rows(None)

        generator = random_generator(self.random_state)
        n_landmarks = getattr(self, "n_landmarks", "auto")
        if not isinstance(n_landmarks, str | None):  # a number accepts the error of a sample
            return fit_rows(samples.draw(samples.sizes[0], generator))
        may_sample = n_landmarks is not None and self._has_stable_axes
        estimate_error = self._sample_error if may_sample else None
        return samples.first_accurate(fit_rows, estimate_error, generator)

    def _fit_rows_of(self, blocks: Blocks, index: np.ndarray | None) -> Outcome:
        """Gather and fit the rows with the sorted numbers ``index``; None means all rows."""
        with stage("sample"):
            table = blocks.take(index)
        return self._fit_table(table)._replace(sample_indices=index)

    def _sample_error(self, fitted: State, table: Any, weights: np.ndarray) -> float:
        """Estimate the error of a model that was ``fitted`` on a sample, from a second sample.

        Return the Procrustes disparity between the model's transform of ``table`` and a new fit on
        ``table``. Row i of the table represents ``weights[i]`` rows of the whole array.
        """
        refitted = self._fit_table(table, like=table).coordinates
        placed = fitted.apply_to_table("transform", table, fitted.fit.n_components)
        return disparity(refitted, placed, weights)


def where_workers_compute(blocks: Blocks) -> tuple[str, str]:
    """Return the names of the backend and the device that the first block's worker chooses.

    The device is noted in the route. An R factor too large for this process is refused first.
    """
    TsqrFactor.require_memory(HOST.planned(blocks.request.plan), *blocks.shape)
    backend_name, device = blocks.where()
    note(Choice("device", device, "The worker of the first block chose it."))
    return backend_name, device


@stage("summary")
def summary(blocks: Blocks) -> TsqrFactor:
    """Return the R factor of the centred rows of ``blocks``, which determines their PCA."""
    merged = blocks.sum(TsqrFactor.of)
    if not merged.factor.any():
        raise no_variance(len(merged))
    return merged
