"""``ufea info``."""

import pytest

from tests.requirements import gpu_problem
from ufea_gpu.backends.cuda import self_tests
from ufea_gpu.backends.cuda.launch import INSTANCES
from ufea_gpu.backends.cuda.ops import CudaOps
from ufea_gpu.cli import main


def test_info_says_why_a_backend_is_unusable(capsys):
    if not gpu_problem("cupy"):
        pytest.skip("needs a machine with no GPU")
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert "numpy on cpu: version" in output
    assert "cupy on cuda: unusable." in output
    assert 'pip install "cupy-cuda13x[ctk]>=14"' in output


def test_info_checks_each_kernel(stand_in, capsys, monkeypatch):
    monkeypatch.setattr(self_tests, "VERDICTS", {})
    assert main(["info"]) == 0
    assert "  relax: ok" in capsys.readouterr().out
    assert {launch.instance for launch in stand_in.launched} == set(INSTANCES)

    monkeypatch.setattr(CudaOps, "keep_smallest", lambda *_: None)
    self_tests.VERDICTS.clear()
    assert main(["info"]) == 1
    assert "  keep_smallest: FAILED" in capsys.readouterr().out
