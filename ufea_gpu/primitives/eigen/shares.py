"""The largest eigenpairs, chosen by their number or by the share of the trace that they explain."""

import numpy as np

from ...plan import Fallback
from ...plan.decisions import choose_eigensolver
from ...progress import note
from ..operators import DenseSymmetric, Operator
from .solve import Eigenpairs, find_eigenpairs

FIRST_COUNT = 24  # of eigenpairs, in the first attempt to reach a share
MIN_GROWTH = 3  # of that count, from one attempt to the next


def leading_eigenpairs(operator: Operator, wanted: int | float, trace: float) -> Eigenpairs:
    """Find the largest eigenpairs of an operator whose trace is ``trace``.

    An integer ``wanted`` is their number. A float asks for the fewest whose eigenvalues add up to
    more than ``wanted * trace``; ever more pairs are then computed until they suffice.
    """
    if isinstance(wanted, int):
        return find_eigenpairs(operator, wanted)

    k = FIRST_COUNT
    if _is_solved_densely(operator, MIN_GROWTH * k):  # a second attempt would be dense anyway
        k = operator.dimension

    while True:
        found = find_eigenpairs(operator, k)
        count = count_for_share(found.values, wanted, trace)
        is_exhausted = k == operator.dimension or found.values[-1] <= 0
        if count <= k or is_exhausted:
            return found._replace(
                values=found.values[:count],
                vectors=found.vectors[:, :count],
                residuals=found.residuals[:count],
            )

        note(Fallback("eigensolver", found.solver, f"{k:,} eigenpairs held too small a share."))
        # No later eigenvalue exceeds the last one found, so at least this many more are needed.
        n_missing = int((wanted * trace - found.values.sum()) / found.values[-1])
        k = max(MIN_GROWTH * k, k + 2 * n_missing)
        if _is_solved_densely(operator, k):
            k = operator.dimension


def count_for_share(values: np.ndarray, share: float, trace: float) -> int:
    """Count the fewest leading ``values`` whose sum exceeds ``share * trace``.

    Negative values count as zero. If even all of them fall short, return ``len(values) + 1``.
    """
    sums = np.cumsum(np.maximum(values, 0))
    return int(np.searchsorted(sums, share * trace, side="right")) + 1


def _is_solved_densely(operator: Operator, k: int) -> bool:
    """Say if the plan would choose the dense solver for ``k`` eigenpairs."""
    is_formed = isinstance(operator, DenseSymmetric)
    choice = choose_eigensolver(operator.dimension, k, operator.backend.budget, is_formed=is_formed)
    return choice.value == "dense"
