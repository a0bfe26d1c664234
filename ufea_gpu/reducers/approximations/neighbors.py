"""The check on approximate neighbours that the plan chose: better ones must not move the axes."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ...primitives.neighbors import Search
from ...primitives.neighbors.approximate import WIDENINGS
from .accuracy import Attempt, disparity, first_accurate


def refit_until_axes_settle(first: Any, fit_with: Callable[[Search], Any], search: Search) -> Any:
    """Refit on ever wider searches, and at last on an exact one.

    A fit's error is taken to be its disparity from the fit before it.
    """
    latest = first

    def refit(effort: int) -> Any:
        nonlocal latest
        previous = latest
        latest = fit_with(search._replace(effort=effort))
        is_exact = latest.neighborhood.recall is None
        change = 0.0 if is_exact else disparity(previous.embedding, latest.embedding)
        return latest.with_more_error(change)

    efforts = range(1, len(WIDENINGS))
    attempts = [Attempt("search", "approximate", partial(refit, effort)) for effort in efforts]
    return first_accurate(attempts, exact=partial(fit_with, search._replace(method="exact")))
