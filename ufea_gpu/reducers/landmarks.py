"""Landmarks: how many a fit takes, and which rows they are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..backends import Array, Backend
from ..data import Rows, evenly_spaced
from ..data.distinct import sort_keys, unique_rows
from ..data.parameters import check_count

DISTINCT_SHARE = 0.25  # of landmarks that are picked by frequency


class Landmarks(NamedTuple):
    """A user's ``n_landmarks``, settled for one of the problems that the plan names."""

    count: int | None  # type: ignore[assignment]  # None for the exact method
    is_auto: bool
    problem: str
    backend: Backend
    n_rows: int
    dtype: str

    @classmethod
    def planned(
        cls,
        n_landmarks: Any,
        problem: str,
        rows: Rows,
        n_components: Any,
        n_rows: int | None = None,
    ) -> Landmarks:
        """Settle the request for all the rows, or for so many distinct ones."""
        k, n_rows = n_components if isinstance(n_components, int) else 1, n_rows or len(rows)
        is_auto, count = isinstance(n_landmarks, str) and n_landmarks == "auto", None
        if is_auto:
            count = rows.backend.plan.landmarks(problem, n_rows, k, rows.dtype)
        elif n_landmarks is not None:
            why = "more than n_components; or 'auto', or None for the exact method"
            count = check_count("n_landmarks", n_landmarks, k + 1, why=why)
        count = count if count and count < n_rows else None
        return cls(count, is_auto, problem, rows.backend, n_rows, rows.dtype)

    def only_if_asked(self) -> Landmarks:
        """Keep "auto" exact, where landmarks would lose information."""
        return self._replace(count=None) if self.is_auto else self

    def within_memory(self, method: str) -> Landmarks:
        """Refuse at once a method whose matrix would not fit."""
        size = self.count or self.n_rows
        self.backend.require_memory(
            self.backend.plan.exact_bytes(self.problem, size, self.dtype),
            f"{method} on {size:,} rows",
            "Pass n_landmarks='auto', or a number of landmarks.",
        )
        return self

    def attempts(self) -> Iterator[int | None]:
        """Yield the counts to try until one is accurate. "auto" goes on to more, and to all rows."""
        yield self.count
        if self.is_auto and self.count:
            yield from self.backend.plan.landmark_retries(self.count, self.n_rows)


def distinct_landmarks(rows: Rows, is_pairwise: bool, count: int) -> Array:
    """Pick distinct rows evenly along one direction, whatever their order."""
    return _spaced(rows.backend, unique_rows(rows, is_pairwise).index, count)


def frequent_landmarks(rows: Rows, is_pairwise: bool, count: int) -> Array:
    """Pick rows evenly along one direction, so that copies count by their number."""
    backend, order = (
        rows.backend,
        rows.backend.xp.argsort(sort_keys(rows, is_pairwise), stable=True),
    )
    chosen, fewest = _spaced(backend, order, count), max(2, int(DISTINCT_SHARE * count))
    if len(unique_rows(rows.take(chosen)).index) >= fewest:
        return chosen
    # Copies of a few rows would leave the others too little to be placed by.
    rare, is_left = (
        distinct_landmarks(rows, is_pairwise, fewest),
        backend.full(len(rows), True, "bool"),
    )
    is_left[rare] = False
    return backend.xp.concat([rare, _spaced(backend, order[is_left[order]], count - len(rare))])


def _spaced(backend: Backend, items: Array, count: int) -> Array:
    return items[evenly_spaced(backend, len(items), count)]
