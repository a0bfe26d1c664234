"""The check on approximate neighbours under "auto": a better search must not move the axes."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from ...primitives.neighbors import Search
from ...primitives.neighbors.approximate import WIDENINGS
from .accuracy import Attempt, disparity, first_accurate

GraphFit: TypeAlias = Any  # a `Fit` that has a `neighborhood` and an `embedding`


def refit_until_axes_settle(
    first: GraphFit, fit_with: Callable[[Search], GraphFit], search: Search
) -> GraphFit:
    """Refit with ever wider approximate searches until two fits agree, or else with an exact one.

    ``first`` is the result of ``fit_with(search)``. The error of each later fit is estimated by its
    Procrustes disparity from the fit before it.
    """
    latest = first

    def refit(effort: int) -> GraphFit:
        nonlocal latest
        previous = latest
        latest = fit_with(search._replace(effort=effort))
        is_exact = latest.neighborhood.recall is None  # the search itself may have fallen back
        change = 0.0 if is_exact else disparity(previous.embedding, latest.embedding)
        return latest.with_more_error(change)

    attempts = [
        Attempt(step="search", value="approximate", run=partial(refit, effort))
        for effort in range(1, len(WIDENINGS))
    ]
    exact_search = search._replace(method="exact")
    return first_accurate(attempts, exact=partial(fit_with, exact_search))
