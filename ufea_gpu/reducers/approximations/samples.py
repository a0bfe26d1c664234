"""Fitting a uniform sample of a Dask array, and checking the fit on a second sample."""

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

CHECK_DIVISOR = 4  # the second sample is smaller by this factor, so that drift with size shows
N_OUTLIERS = 32  # rows, the farthest from the mean, that are added to the second sample
MEAN_SAMPLE_ROWS = 1000  # from which that mean is estimated

# Fits the rows with the given sorted numbers; None means all rows.
FitRows: TypeAlias = Callable[[np.ndarray | None], Outcome]
# Estimates a fitted state's error from a table of other rows, and the weights of those rows.
EstimateError: TypeAlias = Callable[[State, Any, np.ndarray], float]


class Samples:
    """Uniform samples of a Dask array.

    ``sizes`` lists the sample sizes to try, in rising order. It is empty if the array is too small
    for a sample to save much time.
    """

    def __init__(self, blocks: Blocks, plan: Plan) -> None:
        self._blocks = blocks
        self._host = HOST.planned(plan)
        self.sizes = dask_sample_sizes(blocks.shape, plan)

    def draw(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Return the sorted numbers of ``size`` random rows to fit, and note that in the route."""
        n_rows = len(self._blocks)
        note(Choice("landmarks", size, f"They are a sample of the Dask array's {n_rows:,} rows."))
        return self._random_rows(size, generator)

    def first_accurate(
        self,
        fit_rows: FitRows,
        estimate_error: EstimateError | None,
        generator: np.random.Generator,
    ) -> Outcome:
        """Fit ever larger samples until one is accurate, and otherwise all rows.

        Without ``estimate_error``, no sample is tried. If none is accurate and the whole array does
        not fit in memory, raise a ValueError.
        """
        outliers = cache(partial(self._outliers, generator))  # one pass, when first needed

        def fit_sample(size: int, estimate_error: EstimateError) -> Outcome:
            outcome = fit_rows(self.draw(size, generator))
            with stage("check of the sample"), trial():
                uniform = self._random_rows(max(size // CHECK_DIVISOR, 2), generator)
                error = self._error(outcome.state, estimate_error, uniform, outliers())
            return outcome.with_more_error(error)

        attempts = []
        if estimate_error is not None:
            for size in self.sizes:
                if self._has_room_for(size):
                    run = partial(fit_sample, size, estimate_error)
                    attempts.append(Attempt(step="landmarks", value=size, run=run))

        n_rows = len(self._blocks)
        if self._has_room_for(n_rows):
            return first_accurate(attempts, exact=partial(fit_rows, None))
        gigabytes = self._blocks.gathered_bytes(n_rows) / 1e9
        refusal = (
            f"all {n_rows:,} rows of the Dask array need {gigabytes:,.1f} GB in this process. Fit "
            "on rows of your own choice, such as X[::100].compute(), and transform the rest."
        )
        return first_accurate(attempts, exact=refusal)

    def _error(
        self,
        fitted: State,
        estimate_error: EstimateError,
        uniform: np.ndarray,
        outliers: np.ndarray,
    ) -> float:
        """Estimate the error of ``fitted`` on the rows numbered in ``uniform`` and ``outliers``.

        A few outliers can hold an axis of the exact result, yet a uniform sample would miss them.
        Each outlier represents only itself, and each other row an equal part of the array.
        """
        index = np.union1d(uniform, outliers)
        weights = np.where(np.isin(index, outliers), 1.0, len(self._blocks) / len(uniform))
        table = self._blocks.take(index)
        try:
            return estimate_error(fitted, table, weights)
        except ValueError:  # these rows are too few for the method, so assume the worst
            return 1.0

    def _random_rows(self, size: int, generator: np.random.Generator) -> np.ndarray:
        """Draw ``size`` row numbers without replacement, and sort them."""
        return np.sort(generator.choice(len(self._blocks), size, replace=False))

    def _outliers(self, generator: np.random.Generator) -> np.ndarray:
        """Return the numbers of the rows that lie farthest from the mean of a small sample."""
        index = self._random_rows(min(MEAN_SAMPLE_ROWS, self.sizes[0]), generator)
        sample = self._blocks.take(index)
        mean = np.asarray(sample.mean(axis=0), float)
        return self._blocks.farthest(mean, N_OUTLIERS)

    def _has_room_for(self, n_rows: int) -> bool:
        """Return whether this process has the memory to gather and fit ``n_rows`` rows."""
        return self._blocks.gathered_bytes(n_rows) <= self._host.free_memory()
