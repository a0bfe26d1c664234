"""Landmarks: how many a fit takes, which rows they are, and when it falls back to all rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

from ...backends import Array, Csr
from ...data import Rows, evenly_spaced
from ...data.distinct import Unique, sort_keys, unique_rows
from ...data.parameters import check_count
from ...data.sampling import Sample, systematic_sample
from ...messages import named
from ...plan import Choice, Fallback, Problem, Task
from ...plan.decisions import choose_landmarks, is_remade, least_bytes
from ...primitives.eigen.dense import dense_bytes
from ...progress import note
from .accuracy import MAX_DISPARITY, Attempt, Result, first_accurate

# A checked n_components: a number of axes, a share of the trace, or None for all axes.
Wanted: TypeAlias = int | float | None

DISTINCT_SHARE = 0.25  # the least share of distinct rows in a set of evenly spread landmarks


def check_n_landmarks(n_landmarks: Any, wanted: Wanted) -> int | None:
    """Check the user's ``n_landmarks``. Return it if it is a number, and otherwise None."""
    if n_landmarks is None or (isinstance(n_landmarks, str) and n_landmarks == "auto"):
        return None
    fewest = wanted + 1 if isinstance(wanted, int) else 2
    why = "more than n_components; or 'auto', or None for the exact method"
    return check_count("n_landmarks", n_landmarks, fewest, why=why)


@dataclass(frozen=True)
class Landmarks:
    """The plan for the landmarks of one fit, made from the user's ``n_landmarks``."""

    counts: list[int]  # the numbers of landmarks to try, in rising order; empty if the fit is exact
    is_auto: bool  # if so, a count is accepted only if its estimated error is small
    problem: Problem  # its n_rows may leave out duplicates
    rows: Rows

    @classmethod
    def planned(cls, n_landmarks: Any, problem: Problem, rows: Rows) -> Self:
        """Take the user's number, or for "auto" the plan's counts. Note the choice in the route."""
        number = check_n_landmarks(n_landmarks, problem.n_components)
        is_auto = number is None and n_landmarks is not None
        exact = cls(counts=[], is_auto=is_auto, problem=problem, rows=rows)
        if is_auto:
            proposed, reason = choose_landmarks(problem, rows.backend.budget, exact.can_be_exact)
            # The first count stays even without room, so that `require_memory` can report it.
            counts = proposed[:1] + [count for count in proposed[1:] if exact._has_room_for(count)]
        elif number is not None and number >= problem.n_rows:
            counts = []
            reason = f"The table has no more rows than n_landmarks={number}."
        else:
            counts = [] if number is None else [number]
            reason = f"n_landmarks={number} was asked for."
        note(Choice("landmarks", min(counts, default=0), reason))
        return replace(exact, counts=counts)

    def fall_back_to_exact(self, reason: str) -> Self:
        """Return the plan to fit all rows instead, and note the ``reason`` in the route."""
        note(Fallback("landmarks", self.counts[0], reason))
        note(Choice("landmarks", 0, "Landmarks could not serve."))
        return replace(self, counts=[])

    def _exact_bytes(self, n_rows: int) -> float:
        """Estimate the least memory in which the exact method can fit ``n_rows`` rows."""
        return least_bytes(self.problem._replace(n_rows=n_rows), self.rows.backend.budget)

    def _has_room_for(self, count: int) -> bool:
        """Return whether a fit on ``count`` landmarks fits in memory.

        MDS runs its exact method on them, and Nyström's method decomposes their matrix in full.
        """
        n_bytes = self._exact_bytes(count) if self.problem.is_stress else dense_bytes(count)
        return self.rows.backend.has_room(n_bytes)

    @property
    def can_be_exact(self) -> bool:
        """Whether the whole matrix fits in memory, or may be computed again for each product."""
        backend = self.rows.backend
        if is_remade(self.problem, backend.plan):
            return True
        return backend.has_room(self._exact_bytes(self.problem.n_rows))

    def require_memory(self, method: str) -> None:
        """Raise a MemoryError that names ``method`` if even the first attempt would not fit."""
        if self.is_auto and not self.counts and self.can_be_exact:
            return
        n_rows = min(self.counts, default=self.problem.n_rows)
        purpose = f"{method} on {n_rows:,} rows"
        if self.is_auto:
            remedy = "Pass a number as n_landmarks."
        else:
            remedy = "Pass a number as n_landmarks, or 'auto'."
        self.rows.backend.require_memory(self._exact_bytes(n_rows), purpose, remedy)

    def solve(self, approximate: Callable[[int], Result], exact: Callable[[], Result]) -> Result:
        """Return ``approximate(count)`` for the first acceptable count, or else ``exact()``.

        The user's own number is always acceptable. A count of "auto" must have a small error.
        """
        if not self.is_auto:
            return approximate(self.counts[0])
        fewest_needed = 0.0

        def fit_on_landmarks(count: int) -> Result:
            nonlocal fewest_needed
            note(Choice("landmarks", count, "Fewer were not accurate enough."))
            result = approximate(count)
            if self.problem.is_stress:  # the error of MDS falls no faster than 1 / count
                fewest_needed = count * result.error / MAX_DISPARITY
            return result

        def attempts() -> Iterator[Attempt]:
            # This is lazy, so that each attempt's error can rule out the counts after it.
            for count in self.counts:
                if count >= fewest_needed:
                    run = partial(fit_on_landmarks, count)
                    yield Attempt(step="landmarks", value=count, run=run)

        def fit_on_all_rows() -> Result:
            note(Choice("landmarks", 0, "No landmarks were accurate enough."))
            return exact()

        if self.can_be_exact:
            return first_accurate(attempts(), exact=fit_on_all_rows)
        return first_accurate(attempts(), exact=self._refusal())

    def _refusal(self) -> str:
        """Say that the exact method does not fit in memory, as the end of an error message."""
        n_rows = self.problem.n_rows
        gigabytes = self._exact_bytes(n_rows) / 1e9
        return (
            f"the exact method needs {gigabytes:,.1f} GB for {n_rows:,} rows. "
            "Either the rows vary in too many directions, or the last axis nearly ties with the "
            "next. Fit on fewer rows and transform the rest, change "
            + named("n_components")
            + ", reduce the table with PCA first, or accept the error with "
            + named("n_landmarks", self.counts[-1])
            + "."
        )

    @property
    def _is_pairwise(self) -> bool:
        return self.problem.metric == "precomputed"

    @cached_property
    def _distinct(self) -> Unique:
        return unique_rows(self.rows, self._is_pairwise)

    def drawn(self, count: int, importance: Array) -> Sample:
        """Draw ``count`` distinct rows, with probabilities in proportion to ``importance``.

        ``importance`` has an entry for each row, and a row's duplicates add theirs to its own. The
        weight of a landmark in the result is the number of rows that it represents.
        """
        backend = self.rows.backend
        all_rows = backend.arange(0, len(importance))
        if self.problem.task == Task.GEODESICS:  # whose vertices are distinct and ordered
            return systematic_sample(backend, importance, count, all_rows)

        # Row v of this sparse matrix holds the importance of each duplicate of distinct row v.
        index, inverse = self._distinct
        shape = (len(index), len(importance))
        duplicates = Csr.from_entries(backend, (inverse, all_rows, importance), shape)
        order = backend.arange(0, len(index))
        chosen, weights = systematic_sample(backend, duplicates.row_sums(), count, order)
        return Sample(index=index[chosen], weights=weights * duplicates.degrees[chosen])

    def spread(self, count: int, n_sets: int = 1) -> list[Array]:
        """Return ``n_sets`` interleaved sets of ``count`` row numbers each.

        They are evenly spaced in the order of the rows' projections on a fixed direction.
        Duplicates take part like other rows, so that each set follows the density of the data.
        """
        backend = self.rows.backend
        order = backend.xp.argsort(sort_keys(self.rows, self._is_pairwise), stable=True)
        chosen = self._evenly_spaced(order, n_sets * count)
        sets = [backend.copy(chosen[start::n_sets]) for start in range(n_sets)]
        return [self._with_enough_distinct(members, order) for members in sets]

    def _with_enough_distinct(self, chosen: Array, order: Array) -> Array:
        """Return the row numbers ``chosen``, or as many others if too few of them are distinct.

        Landmarks that are nearly all duplicates could not place the other rows. The replacement
        begins with distinct rows, and is filled up evenly along ``order``, which lists all rows.
        """
        backend = self.rows.backend
        fewest = max(2, int(DISTINCT_SHARE * len(chosen)))
        n_distinct = len(unique_rows(self.rows.take(chosen)).index)
        if n_distinct >= fewest:
            return chosen

        distinct = self._evenly_spaced(self._distinct.index, fewest)
        is_unused = backend.full(len(order), True, "bool")
        is_unused[distinct] = False
        others = self._evenly_spaced(order[is_unused[order]], len(chosen) - len(distinct))
        return backend.xp.concat([distinct, others])

    def _evenly_spaced(self, items: Array, count: int) -> Array:
        """Return ``count`` evenly spaced entries of ``items``, or all if there are no more."""
        return items[evenly_spaced(self.rows.backend, len(items), count)]
