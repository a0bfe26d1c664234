"""When ``backend="auto"`` starts a GPU, which takes a new process some seconds."""

import sys

from ..plan import Plan, Problem, Task, costs, estimates

_started = False
_forgone_flops = 0.0  # of the jobs that stayed on the CPU only because no GPU had been started


def note_start() -> None:
    global _started
    _started = True


def repays_start(problem: Problem, plan: Plan) -> bool:
    """Say if a job that a running GPU would speed up is worth starting one. If not, count it.

    It is if this job costs the CPU as much as the start, or if those before it together have. So no
    sequence of jobs takes over about twice its time on the better device (the ski-rental rule).
    """
    global _forgone_flops
    if _started or _torch_uses_cuda():
        return True
    flops = estimates.flops(problem)
    if max(flops, _forgone_flops) >= costs.GPU_START_COST * plan.gpu_from_flops:
        return True
    uses_numba = problem.task not in (Task.LINEAR, Task.NETWORK)
    if uses_numba and not _numba_has_compiled():  # compiling takes as long as starting the GPU
        return True
    _forgone_flops += flops
    return False


def _torch_uses_cuda() -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and torch.cuda.is_initialized()


def _numba_has_compiled() -> bool:
    from .cpu.jit import has_cached_kernels

    return has_cached_kernels()
