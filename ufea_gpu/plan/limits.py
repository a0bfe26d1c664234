"""The limits on time and memory that a user may set."""

import math
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from .route import Route

NOTHING_FORCED = Route()


def _limit(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"meaning": meaning})


@dataclass(frozen=True, kw_only=True, repr=False)
class Plan:
    """Limits on a job's time and memory. ``print(Plan())`` lists them with their meanings.

    Pass one as ``plan=`` to a reducer or a primitive. `choose_route` shows what follows from it.

    Examples
    --------
    >>> Plan(exact_rows=100_000, memory_limit=8e9)
    Plan(memory_limit=8000000000.0, exact_rows=100000)
    >>> Plan(route=Route(eigensolver="dense"))
    Plan(route=Route(eigensolver='dense'))
    """

    memory_limit: float = _limit(math.inf, "The most bytes that count as free, on any device")
    exact_rows: float = _limit(20_000, "Up to this many rows, a table in memory is fitted exactly")
    remade_kernel_rows: float = _limit(
        100_000, "Up to this many rows, a kernel that exceeds memory is recomputed"
    )
    approximate_from_rows: float = _limit(
        1e6, "From about this many rows, a CPU may search neighbours approximately"
    )
    dask_sample_rows: int = _limit(100_000, "The size of the first sample of a Dask array")
    gpu_from_flops: float = _limit(3e10, "The work from which backend='auto' takes a GPU")
    gpu_exact_share: float = _limit(0.8, "The share of a GPU's memory that an exact method may use")
    gpu_resident_share: float = _limit(
        0.25, "A table larger than this share of a GPU's memory is streamed from the host"
    )
    cpu_tile_entries: int = _limit(2**20, "The size of a temporary array on a CPU")
    gpu_tile_entries: int = _limit(2**28, "The size of a temporary array on a GPU, at most")
    portable_ops: bool = _limit(False, "Use array code only, with no SciPy, numba or CUDA kernel")
    route: Route = field(default=NOTHING_FORCED, metadata={"meaning": "Choices to force"})

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = getattr(self, limit.name)
            if limit.type is Route:
                requirement = "a ufea_gpu.Route"
                is_valid = isinstance(value, Route)
            elif limit.type is int:
                requirement = "an integer of at least 1"
                is_valid = isinstance(value, int) and value >= 1
            else:
                requirement = "a number of at least 0"
                is_valid = isinstance(value, Real) and float(value) >= 0
            if not is_valid:
                raise ValueError(f"{limit.name} must be {requirement}, not {value!r}.")

    def __repr__(self) -> str:
        changed = [
            f"{limit.name}={getattr(self, limit.name)!r}"
            for limit in fields(self)
            if getattr(self, limit.name) != limit.default
        ]
        return f"Plan({', '.join(changed)})"

    def __str__(self) -> str:
        lines = []
        for limit in fields(self):
            value = getattr(self, limit.name)
            shown = repr(value) if isinstance(value, bool | Route) else f"{value:,.12g}"
            lines.append(f"{limit.name:<22}{shown:>15}  {limit.metadata['meaning']}")
        return "\n".join(lines)


DEFAULT_PLAN = Plan()
