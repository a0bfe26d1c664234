"""Check the kernels, run the tests and time the GPU suite on this card, and write one report."""

from __future__ import annotations

import argparse
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path

from . import machine
from .measure import timed

ROOT = Path(__file__).parents[1]
STEPS = {
    "Kernels": "ufea_gpu info",
    "Tests": "pytest -q -n 4 -m '' --require-gpu tests/backends tests/primitives tests/promises",
    "Benchmark": "bench --suite gpu",
}


def write_report(path: Path, steps: dict[str, str]) -> bool:
    """Run every step, whatever the others did, and say if all passed."""
    has_passed = True
    with path.open("w", encoding="utf-8") as report:
        report.write("# ufea-gpu on a GPU\n")
        for title, command in steps.items():
            print(f"{title}: python -m {command}", flush=True)
            seconds, (status, output) = timed(partial(_run, command))
            report.write(f"\n## {title}\n\n`python -m {command}` took {seconds:.0f} s, ")
            report.write(f"with status {status}.\n\n````\n{output}````\n")
            report.flush()
            has_passed &= not status
    return has_passed


def _run(command: str) -> tuple[int, str]:
    """Give a module's status and output, without the paths that name the user."""
    line = [sys.executable, "-m", *shlex.split(command)]
    done = subprocess.run(
        line, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    return done.returncode, done.stdout.replace(str(ROOT), ".").replace(str(Path.home()), "~")


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench.gpu_report", description=__doc__)
    parser.add_argument("path", nargs="?", type=Path, default=Path("gpu-report.md"))
    path = parser.parse_args().path
    if not machine.gpu_name():
        parser.error("nvidia-smi finds no GPU")
    has_passed = write_report(path, STEPS)
    print(f"{'All passed' if has_passed else 'Something failed'}. The report is {path}.")
    return int(not has_passed)


if __name__ == "__main__":
    sys.exit(main())
