"""The hardware and the versions that a run used."""

from __future__ import annotations

import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import psutil

import ufea_gpu

LIBRARIES = "numpy scipy scikit-learn numba torch cupy-cuda12x cupy-cuda13x tapkee torchdr cuml"


def describe() -> dict[str, Any]:
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    versions = {name: installed[name] for name in LIBRARIES.split() if name in installed}
    return {
        "cpu": _cpu_name(),
        "cores": joblib.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "gpu": gpu_name(),
        "versions": {
            "python": platform.python_version(),
            "ufea-gpu": ufea_gpu.__version__,
            **versions,
        },
    }


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return listed.stdout.partition("\n")[0] if listed.returncode == 0 else None


def _cpu_name() -> str:
    listing = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.+)", listing.read_text()) if listing.exists() else None
    return found[1] if found else platform.processor() or platform.machine()
