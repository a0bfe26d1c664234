"""The one rule for landmarks, samples and approximate neighbours.

An approximation estimates its Procrustes disparity from the exact result. It is refined until that
is small, or gives way to the exact method. If neither can be had, the fit is refused.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...backends import Array, backend_of, to_host
from ...plan import Fallback
from ...progress import note, trial

MAX_DISPARITY = 0.01
MARGIN = 1.5  # for the error of the estimate itself

Result = TypeVar("Result", bound=Any)  # with the estimate as its `error`


class Attempt(NamedTuple):
    """One approximation, and the step and the value by which a route names it."""

    step: str
    value: Any
    run: Callable[[], Any]


def is_accurate(result: Any) -> bool:
    return result.error * MARGIN <= MAX_DISPARITY


def first_accurate(attempts: Iterable[Attempt], exact: Callable[[], Result] | str) -> Result:
    """Make ever finer approximations until one is accurate, and at last the exact result.

    If the exact method is out of reach, ``exact`` is the end of an error message that says why.
    """
    least_error = math.inf
    for attempt in attempts:
        with trial() as held:
            result = attempt.run()
        if is_accurate(result):
            held.accept()
            return result
        reason = f"The estimated disparity from the exact result was {result.error:.2g}."
        note(Fallback(attempt.step, attempt.value, reason))
        least_error = min(least_error, result.error)
    if callable(exact):
        return exact()
    best = f" (the best was {least_error:.2g}, by estimate)" if least_error < math.inf else ""
    raise ValueError(
        f"No approximation is surely within a Procrustes disparity of {MAX_DISPARITY} of the exact "
        f"result{best}, and {exact}"
    )


def disparity(first: Array, second: Array, weights: Array | None = None) -> float:
    """Find the share of the variance that no shift, rotation, reflection or scaling can match."""
    backend = backend_of(first)
    weights = (backend.full(len(first), 1.0) if weights is None else weights)[:, None]

    def standardized(points: Array) -> Array:
        points = backend.asarray(points, "float64") / abs(points).max()
        points = (points - (weights * points).sum(axis=0) / weights.sum()) * weights**0.5
        return points / (points * points).sum() ** 0.5

    overlap = to_host(standardized(first).T @ standardized(second))
    return max(0.0, 1 - float(np.linalg.norm(np.nan_to_num(overlap), "nuc")) ** 2)
