"""What the ops that launch kernels share. One whose kernel fails its proof stays portable."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from ...plan import costs
from ..base import Array, Backend
from ..ops import Ops
from . import self_tests
from .launch import INSTANCES, Launcher, UnsoundKernelError


def or_portable(op: Callable[..., Any]) -> Callable[..., Any]:
    """Run the portable op if this one meets an unsound kernel, which is before it changes input."""

    @wraps(op)
    def guarded(self: Ops, *args: Any, **options: Any) -> Any:
        try:
            return op(self, *args, **options)
        except UnsoundKernelError:
            if self_tests.is_under_way():
                raise
        return getattr(Ops, op.__name__)(self, *args, **options)

    return guarded


class KernelOps(Ops):
    def __init__(self, backend: Backend, launcher: Launcher) -> None:
        super().__init__(backend)
        self.launcher = launcher
        self._address_tables: dict[tuple[int, ...], Array] = {}

    def launch(self, instance: str, n_threads: int, *args: Any, **shape: int) -> None:
        if instance not in INSTANCES:
            raise TypeError(f"There is no kernel {instance}.")
        if self_tests.problem_with(self, instance):
            raise UnsoundKernelError(instance)
        self.launcher(instance, n_threads, *args, **shape)

    def are_sound(self, *instances: str) -> bool:
        return not any(self_tests.problem_with(self, instance) for instance in instances)

    def address_table(self, arrays: list[Array]) -> Array:
        """List the addresses of row-major arrays on the device, for a kernel to loop over them."""
        addresses = tuple(map(self.launcher.address, arrays))
        if addresses not in self._address_tables:
            self._address_tables[addresses] = self.backend.asarray(np.array(addresses, np.int64))
        return self._address_tables[addresses]

    def _repays(self, n_rows: int) -> bool:
        return n_rows >= costs.GPU_FUSED_FROM_ROWS or self_tests.is_under_way()
