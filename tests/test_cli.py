"""The ``ufea`` command."""

import subprocess
import sys

import pytest

from tests.requirements import gpu_problem, require_module
from ufea_gpu import REDUCERS
from ufea_gpu.backends.cuda_loops import CudaLoops
from ufea_gpu.cli import main


def test_the_demo_scores_every_reducer():
    require_module("torch")
    command = [sys.executable, "-m", "ufea_gpu", "demo", "wine"]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    table = {line.split()[0]: line.split() for line in output.splitlines()[3:12]}
    assert list(table) == list(REDUCERS)
    for _, backend, device, seconds, kept, trustworthiness in table.values():
        assert (backend, device) == ("numpy", "cpu")
        assert float(seconds) >= 0
        assert int(kept.rstrip("%")) > 25  # chance is 6
        assert float(trustworthiness) > 0.8


def test_without_torch_the_rest_of_the_demo_runs(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ufea_gpu.backends.torch_backend", None)
    assert main(["demo", "wine"]) == 1
    output = capsys.readouterr().out
    assert output.count("numpy cpu") == len(REDUCERS) - 1
    assert "pip install torch" in output

    assert main(["demo", "--backend", "torch"]) == 1
    assert capsys.readouterr().err.startswith("ufea: The torch backend cannot be imported")


def test_info_says_why_a_backend_is_unusable(capsys):
    if not gpu_problem("cupy"):
        pytest.skip("needs a machine with no GPU")
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert "numpy on cpu: version" in output
    assert "cupy on cuda: unusable." in output
    assert "pip install 'cupy-cuda13x[ctk]'" in output


def test_info_checks_each_kernel(stand_in, capsys, monkeypatch):
    assert main(["info"]) == 0
    assert "  shortest_paths: ok" in capsys.readouterr().out
    assert len(set(stand_in.launched)) == 5

    monkeypatch.setattr(CudaLoops, "keep_smallest", lambda *_: None)
    assert main(["info"]) == 1
    assert "  keep_smallest: FAILED" in capsys.readouterr().out
