"""The floors that the primitives are shown against: this machine's own rates, measured here."""

from __future__ import annotations

import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import joblib
import numpy as np
import pytest

_lines: list[str] = []


@cache
def flops_per_second(dtype: str) -> float:
    square = np.ones((2000, 2000), dtype)
    other = square.copy()
    return 2 * 2000**3 / min(timeit.repeat(lambda: square @ other, number=1, repeat=5))


@cache
def bytes_per_second() -> float:
    """Read 400 MB on all cores."""
    parts = np.array_split(np.ones(50_000_000), joblib.cpu_count())
    with ThreadPoolExecutor(len(parts)) as pool:
        return 4e8 / min(timeit.repeat(lambda: list(pool.map(np.max, parts)), number=1, repeat=5))


@pytest.fixture
def against_floor(benchmark: Any, request: Any) -> Callable[..., Any]:
    """Time a call, beside the least time that its products, or its memory traffic, could take."""

    def run(
        call: Callable[[], Any], flops: float = 0, dtype: str = "float64", n_bytes: float = 0
    ) -> Any:
        result = benchmark.pedantic(call, rounds=5, warmup_rounds=1)
        floor = max(flops / flops_per_second(dtype), n_bytes / bytes_per_second())
        median, benchmark.extra_info["floor_seconds"] = benchmark.stats.stats.median, floor
        _lines.append(
            f"{request.node.name:<28}{median:8.3f} s, floor {floor:.3f} s, {median / floor:.1f}x"
        )
        return result

    return run


def pytest_terminal_summary(terminalreporter: Any) -> None:
    if _lines:
        rates = (
            f"{flops_per_second('float64') / 1e9:.0f} GFLOP/s, {bytes_per_second() / 1e9:.0f} GB/s"
        )
        terminalreporter.write_line("\n".join([f"Floors at {rates}:", *_lines]))
