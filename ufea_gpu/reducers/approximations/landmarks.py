"""Landmarks: how many a fit takes, and which rows they are."""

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

Wanted: TypeAlias = int | float | None  # a number of axes, a share of the trace, or all

DISTINCT_SHARE = 0.25  # of evenly spread landmarks, that must differ from each other


def check_n_landmarks(n_landmarks: Any, wanted: Wanted) -> int | None:
    """Give the user's number of landmarks; None for "auto" and for None."""
    if n_landmarks is None or (isinstance(n_landmarks, str) and n_landmarks == "auto"):
        return None
    fewest = wanted + 1 if isinstance(wanted, int) else 2
    why = "more than n_components; or 'auto', or None for the exact method"
    return check_count("n_landmarks", n_landmarks, fewest, why=why)


@dataclass(frozen=True)
class Landmarks:
    """A user's ``n_landmarks``, settled for one problem."""

    counts: list[int]  # to try in turn; empty for the exact method
    is_auto: bool
    problem: Problem  # whose number of rows may leave out copies
    rows: Rows

    @classmethod
    def planned(cls, n_landmarks: Any, problem: Problem, rows: Rows) -> Self:
        """Take the user's number, or for "auto" ask the plan; and note the choice."""
        number = check_n_landmarks(n_landmarks, problem.n_components)
        is_auto = number is None and n_landmarks is not None
        exact = cls(counts=[], is_auto=is_auto, problem=problem, rows=rows)
        if is_auto:
            counts, reason = choose_landmarks(problem, rows.backend.budget, exact.can_be_exact)
            counts = counts[:1] + list(filter(exact._has_room_for, counts[1:]))
        else:
            counts = [number] if number is not None and number < problem.n_rows else []
            reason = f"n_landmarks={n_landmarks} was asked for."
        note(Choice("landmarks", min(counts, default=0), reason))
        return replace(exact, counts=counts)

    def given_up(self, reason: str) -> Self:
        """Fit all rows after all."""
        note(Fallback("landmarks", self.counts[0], reason))
        note(Choice("landmarks", 0, "Landmarks could not serve."))
        return replace(self, counts=[])

    def _bytes(self, size: int) -> float:
        """Estimate the least memory in which the exact method can fit so many rows."""
        return least_bytes(self.problem._replace(n_rows=size), self.rows.backend.budget)

    def _has_room_for(self, count: int) -> bool:
        n_bytes = self._bytes(count) if self.problem.is_stress else dense_bytes(count)
        return self.rows.backend.has_room(n_bytes)

    @property
    def can_be_exact(self) -> bool:
        """Whether the whole matrix fits in memory, or may be computed again for each product."""
        backend = self.rows.backend
        if is_remade(self.problem, backend.plan):
            return True
        return backend.has_room(self._bytes(self.problem.n_rows))

    def require_memory(self, method: str) -> None:
        """Refuse at once if not even the first attempt's matrix would fit."""
        size = min(self.counts, default=self.problem.n_rows)
        remedy = "Pass a number as n_landmarks" + ("." if self.is_auto else ", or 'auto'.")
        self.rows.backend.require_memory(self._bytes(size), f"{method} on {size:,} rows", remedy)

    def solve(self, approximate: Callable[[int], Result], exact: Callable[[], Result]) -> Result:
        """Fit on landmarks. Those of "auto" must prove accurate; a number is taken as it is."""
        if not self.is_auto:
            return approximate(self.counts[0])
        fewest_needed = 0.0

        def attempt(count: int) -> Result:
            nonlocal fewest_needed
            note(Choice("landmarks", count, "Fewer were not accurate enough."))
            result = approximate(count)
            if self.problem.is_stress:  # whose error falls no faster than one over the count
                fewest_needed = count * result.error / MAX_DISPARITY
            return result

        def attempts() -> Iterator[Attempt]:
            for count in self.counts:
                if count >= fewest_needed:
                    yield Attempt("landmarks", count, partial(attempt, count))

        def on_all_rows() -> Result:
            note(Choice("landmarks", 0, "No landmarks were accurate enough."))
            return exact()

        return first_accurate(attempts(), on_all_rows if self.can_be_exact else self._refusal())

    def _refusal(self) -> str:
        n_rows = self.problem.n_rows
        return (
            f"the exact method needs {self._bytes(n_rows) / 1e9:,.1f} GB for {n_rows:,} rows. "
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
        """Draw distinct rows with chances by their importance, summed over each row's copies."""
        backend = self.rows.backend
        everyone = backend.arange(0, len(importance))
        if self.problem.task == Task.GEODESICS:  # whose vertices are distinct, and in order already
            return systematic_sample(backend, importance, count, everyone)
        index, inverse = self._distinct
        shape = len(index), len(importance)
        copies = Csr.from_entries(backend, (inverse, everyone, importance), shape)
        order = backend.arange(0, len(index))
        places, weights = systematic_sample(backend, copies.row_sums(), count, order)
        return Sample(index[places], weights * copies.degrees[places])

    def spread(self, count: int, n_sets: int = 1) -> list[Array]:
        """Pick interleaved sets of rows, evenly spaced along a fixed direction. Copies count."""
        backend = self.rows.backend
        order = backend.xp.argsort(sort_keys(self.rows, self._is_pairwise), stable=True)
        chosen = self._spaced(order, n_sets * count)
        sets = [backend.copy(chosen[turn::n_sets]) for turn in range(n_sets)]
        return [self._with_enough_distinct(members, order) for members in sets]

    def _with_enough_distinct(self, chosen: Array, order: Array) -> Array:
        """Swap in distinct rows if the set is mostly copies, which could not place the others."""
        backend = self.rows.backend
        fewest = max(2, int(DISTINCT_SHARE * len(chosen)))
        if len(unique_rows(self.rows.take(chosen)).index) >= fewest:
            return chosen
        distinct = self._spaced(self._distinct.index, fewest)
        is_left = backend.full(len(order), True, "bool")
        is_left[distinct] = False
        others = self._spaced(order[is_left[order]], len(chosen) - len(distinct))
        return backend.xp.concat([distinct, others])

    def _spaced(self, items: Array, count: int) -> Array:
        return items[evenly_spaced(self.rows.backend, len(items), count)]
