"""When ``backend="auto"`` starts a GPU, which takes seconds in a new process."""

import sys

from ..plan import Plan, Problem, Task, costs, estimates

_started = False
_forgone_flops = 0.0  # total of the jobs that stayed on the CPU only because no GPU was running


def note_start() -> None:
    """Record that this process has started a GPU."""
    global _started
    _started = True


def repays_start(problem: Problem, plan: Plan) -> bool:
    """Say if it pays to start a GPU for a job that would be faster on a running one.

    This is the ski-rental rule: start once this job, or all the jobs refused before it, cost the
    CPU as much as the start. No sequence of jobs then takes more than about twice its time on the
    better device. A job that is refused is added to that total.
    """
    global _forgone_flops
    if _started or _torch_uses_cuda():
        return True

    flops = estimates.flops(problem)
    start_flops = costs.GPU_START_COST * plan.gpu_from_flops
    if max(flops, _forgone_flops) >= start_flops:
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
    from .cpu.jit import has_cached_kernels  # imported late, because it loads numba

    return has_cached_kernels()
