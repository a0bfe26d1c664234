"""When ``backend="auto"`` starts a GPU, which takes a new process some seconds."""

import sys
from typing import NamedTuple

from ..plan import Plan

_started = False
_forgone_flops = 0.0  # of the jobs that stayed on the CPU only because no GPU had been started


class Job(NamedTuple):
    """What the choice of a backend needs to know of a job."""

    flops: float = 0.0  # on the CPU
    uses_numba: bool = False
    is_small: bool = False  # if so, it fits on any GPU, which need not be asked for its free memory


def note_start() -> None:
    global _started
    _started = True


def repays_start(job: Job, plan: Plan) -> bool:
    """Say if a job that a running GPU would speed up is worth starting one. If not, count it.

    It is if this job costs the CPU as much as the start, or if those before it together have. So no
    sequence of jobs takes over about twice its time on the better device (the ski-rental rule).
    """
    global _forgone_flops
    if _started or _torch_uses_cuda():
        return True
    if max(job.flops, _forgone_flops) >= plan.gpu_start_cost * plan.gpu_from_flops:
        return True
    if job.uses_numba and not _numba_has_compiled():  # which takes as long as the start
        return True
    _forgone_flops += job.flops
    return False


def _torch_uses_cuda() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_initialized()


def _numba_has_compiled() -> bool:
    from .cpu.jit import has_cached_kernels

    return has_cached_kernels()
