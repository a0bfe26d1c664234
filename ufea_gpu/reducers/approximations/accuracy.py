"""The one rule that accepts landmarks, samples and approximate neighbours.

Each approximation estimates its Procrustes disparity from the exact result. It is refined until
that is small, and otherwise the exact method runs. If that does not fit in memory either, the fit
is refused.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from ...backends import Array, backend_of, to_host
from ...plan import Fallback
from ...progress import note, trial

MAX_DISPARITY = 0.01
SAFETY_FACTOR = 1.5  # on the estimated disparity, for the error of the estimate itself

Result = TypeVar("Result", bound=Any)  # anything whose `error` is its estimated disparity


class Attempt(NamedTuple):
    """An approximation that has not run yet."""

    step: str  # the step of the route that it belongs to, such as "landmarks"
    value: int | str  # its choice for that step, such as the number of landmarks
    run: Callable[[], Any]  # computes it, and returns a `Result`


def is_accurate(result: Any) -> bool:
    """Return whether the estimate ``result.error`` is safely within ``MAX_DISPARITY``."""
    return result.error * SAFETY_FACTOR <= MAX_DISPARITY


def first_accurate(attempts: Iterable[Attempt], exact: Callable[[], Result] | str) -> Result:
    """Run ``attempts`` in turn and return the first accurate result, or else ``exact()``.

    If the exact method is out of reach, ``exact`` is instead a string that says why. It then ends
    the message of a ValueError. A rejected attempt's warnings are dropped.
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
    """Return the Procrustes disparity between two embeddings of the same rows, from 0 to 1.

    It is the share of the variance that no shift, rotation, reflection or scaling can match. With A
    and B centred and of unit Frobenius norm, that is ``1 - nuclear_norm(A^T B)**2``. Row i counts
    ``weights[i]`` times.
    """
    backend = backend_of(first)
    if weights is None:
        weights = backend.full(len(first), 1.0)
    row_weights = weights[:, None]

    def standardized(points: Array) -> Array:
        points = backend.asarray(points, "float64") / abs(points).max()  # so no square overflows
        mean = (row_weights * points).sum(axis=0) / row_weights.sum()
        points = (points - mean) * row_weights**0.5
        return points / (points * points).sum() ** 0.5

    cross_products = to_host(standardized(first).T @ standardized(second))
    cross_products = np.nan_to_num(cross_products)  # an embedding without variance matches nothing
    nuclear_norm = float(np.linalg.norm(cross_products, "nuc"))
    return max(0.0, 1 - nuclear_norm**2)
