"""Samples of a Dask array, and the rows that check them."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

from ...backends import HOST
from ...data.blocks import Blocks
from ...plan import Choice, Plan
from ...plan.decisions import dask_sample_sizes
from ...progress import note, stage, trial
from ..state import Outcome, State
from .accuracy import Attempt, first_accurate

OUTLIERS = 32
CENTER_ROWS = 1000

FitRows: TypeAlias = Callable[[np.ndarray | None], Outcome]  # the listed rows, or with None all
# The error of a fit on a table of other rows, each of which stands for so many.
ErrorOn: TypeAlias = Callable[[State, Any, np.ndarray], float]


class Samples:
    """Uniform samples of a Dask array. ``sizes`` is empty if sampling would save little."""

    def __init__(self, blocks: Blocks, plan: Plan) -> None:
        self._blocks = blocks
        self._host = HOST.planned(plan)
        self.sizes = dask_sample_sizes(blocks.shape, plan)

    def draw(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Choose the rows to fit, and note that in the route."""
        n_rows = len(self._blocks)
        note(Choice("landmarks", size, f"They are a sample of the Dask array's {n_rows:,} rows."))
        return self._numbers(size, generator)

    def first_accurate(
        self, fit_rows: FitRows, error_on: ErrorOn | None, generator: np.random.Generator
    ) -> Outcome:
        """Fit ever larger samples until one is accurate; without ``error_on``, all rows at once.

        A sample is checked on a quarter as many other rows, so that any drift with the size shows.
        Those include the farthest rows of all, which a sample lacks though they may hold an axis.
        """
        n_rows = len(self._blocks)
        outliers = cache(partial(self._outliers, generator))

        def by_sample(size: int, error_on: ErrorOn) -> Outcome:
            outcome = fit_rows(self.draw(size, generator))
            with stage("check of the sample"), trial():
                usual = self._numbers(max(size // 4, 2), generator)
                index = np.union1d(usual, outliers())
                weights = np.where(np.isin(index, outliers()), 1.0, n_rows / len(usual))
                table = self._blocks.take(index)
                try:
                    error = error_on(outcome.state, table, weights)
                except ValueError:  # the rows that check it are too few for this fit
                    error = 1.0
            return outcome.with_more_error(error)

        attempts = []
        if error_on is not None:
            for size in filter(self._fit_in_memory, self.sizes):
                attempts.append(Attempt("landmarks", size, partial(by_sample, size, error_on)))
        if self._fit_in_memory(n_rows):
            return first_accurate(attempts, exact=partial(fit_rows, None))
        gigabytes = self._blocks.gathered_bytes(n_rows) / 1e9
        refusal = (
            f"all {n_rows:,} rows of the Dask array need {gigabytes:,.1f} GB in this process. Fit "
            "on rows of your own choice, such as X[::100].compute(), and transform the rest."
        )
        return first_accurate(attempts, exact=refusal)

    def _numbers(self, size: int, generator: np.random.Generator) -> np.ndarray:
        return np.sort(generator.choice(len(self._blocks), size, replace=False))

    def _outliers(self, generator: np.random.Generator) -> np.ndarray:
        """Number the rows that lie farthest from the mean of a small sample."""
        sample = self._blocks.take(self._numbers(min(CENTER_ROWS, self.sizes[0]), generator))
        center = np.asarray(sample.mean(axis=0), float)
        return self._blocks.farthest(center, OUTLIERS)

    def _fit_in_memory(self, size: int) -> bool:
        return self._blocks.gathered_bytes(size) <= self._host.free_memory()
