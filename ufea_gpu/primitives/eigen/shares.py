"""As many top eigenpairs as hold a share of the trace."""

import numpy as np

from ...plan import Fallback
from ...plan.decisions import choose_eigensolver
from ...progress import note
from ..operators import DenseSymmetric, Operator
from .solve import Eigenpairs, find_eigenpairs

FIRST_COUNT = 24
GROWTH = 3  # at least, from one attempt's count to the next


def leading_eigenpairs(operator: Operator, wanted: int | float, trace: float) -> Eigenpairs:
    """Find so many top eigenpairs, or the fewest whose values exceed that share of the trace."""
    if isinstance(wanted, int):
        return find_eigenpairs(operator, wanted)
    most = operator.dimension

    def is_solved_whole(k: int) -> bool:
        is_formed = isinstance(operator, DenseSymmetric)
        solver = choose_eigensolver(most, k, operator.backend.budget, is_formed=is_formed)
        return solver.value == "dense"

    k = most if is_solved_whole(GROWTH * FIRST_COUNT) else FIRST_COUNT
    while True:
        found = find_eigenpairs(operator, k)
        count = count_for_share(found.values, wanted, trace)
        if count <= k or k == most or found.values[-1] <= 0:
            return found._replace(
                values=found.values[:count],
                vectors=found.vectors[:, :count],
                residuals=found.residuals[:count],
            )
        note(Fallback("eigensolver", found.solver, f"{k:,} eigenpairs held too small a share."))
        # No later value exceeds the last, so at least this many more are needed.
        n_missing = int((wanted * trace - found.values.sum()) / found.values[-1])
        k = max(GROWTH * k, k + 2 * n_missing)
        if is_solved_whole(k):
            k = most


def count_for_share(values: np.ndarray, share: float, trace: float) -> int:
    """Count the first values whose sum exceeds a share of the trace; one more if all do not."""
    sums = np.cumsum(np.maximum(values, 0))
    return int(np.searchsorted(sums, share * trace, side="right")) + 1
