"""Landmarks: how many a fit takes, and which rows they are."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from ..backends import Array
from ..data import Rows, evenly_spaced
from ..data.distinct import sort_keys, unique_rows
from ..data.parameters import check_count

DISTINCT_SHARE = 0.25  # of landmarks that are picked by frequency


class Landmarks(NamedTuple):
    """A user's ``n_landmarks``, settled for one of the problems that the plan names."""

    count: int | None  # type: ignore[assignment]  # None for the exact method
    is_auto: bool
    problem: str
    rows: Rows
    n_rows: int  # of the problem, which may leave out copies
    is_pairwise: bool  # whether the rows are a precomputed table

    @classmethod
    def planned(cls, model: Any, problem: str, rows: Rows, wanted: Any, n_rows: int = 0) -> Self:
        """Settle a reducer's request, for all the rows or for so many distinct ones."""
        n_landmarks = model.n_landmarks
        k, n_rows = wanted if isinstance(wanted, int) else 1, n_rows or len(rows)
        is_auto, count = isinstance(n_landmarks, str) and n_landmarks == "auto", None
        if is_auto:
            count = rows.backend.plan.landmarks(problem, n_rows, k, rows.dtype)
        elif n_landmarks is not None:
            why = "more than n_components; or 'auto', or None for the exact method"
            count = check_count("n_landmarks", n_landmarks, k + 1, why=why)
        count = count if count and count < n_rows else None
        return cls(count, is_auto, problem, rows, n_rows, model._is_pairwise)

    def exact_if_auto(self) -> Self:
        """Keep "auto" exact, where landmarks would lose information."""
        return self._replace(count=None) if self.is_auto else self

    def require_memory(self, method: str) -> Self:
        """Refuse at once a method whose matrix would not fit."""
        size = self.count or self.n_rows
        remedy = "Pass n_landmarks='auto', or a number of landmarks."
        n_bytes = self.rows.backend.plan.exact_bytes(self.problem, size, self.rows.dtype)
        self.rows.backend.require_memory(n_bytes, f"{method} on {size:,} rows", remedy)
        return self

    def attempts(self) -> Iterator[int | None]:
        """Yield the counts to try until one is accurate. "auto" goes on to more, then all."""
        yield self.count
        if self.is_auto and self.count:
            yield from self.rows.backend.plan.landmark_retries(self.count, self.n_rows)

    def pick(self, count: int) -> Array:
        """Pick evenly among a graph's vertices, or among the rows as they lie along one direction.

        For stress, copies of a row count by their number. Otherwise they count once.
        """
        backend, rows = self.rows.backend, self.rows
        if self.problem in ("geodesics", "sparse"):
            return evenly_spaced(backend, self.n_rows, count)
        if self.problem == "kernel":
            return self._spaced(unique_rows(rows, self.is_pairwise).index, count)
        order = backend.xp.argsort(sort_keys(rows, self.is_pairwise), stable=True)
        chosen, fewest = self._spaced(order, count), max(2, int(DISTINCT_SHARE * count))
        if len(unique_rows(rows.take(chosen)).index) >= fewest:
            return chosen
        # Copies of a few rows would leave the others too little to be placed by.
        rare = self._replace(problem="kernel").pick(fewest)
        is_left = backend.full(len(rows), True, "bool")
        is_left[rare] = False
        return backend.xp.concat([rare, self._spaced(order[is_left[order]], count - len(rare))])

    def _spaced(self, items: Array, count: int) -> Array:
        return items[evenly_spaced(self.rows.backend, len(items), count)]
