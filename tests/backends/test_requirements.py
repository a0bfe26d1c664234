"""A missing requirement cannot pass unseen in CI, or a missing GPU under --require-gpu."""

from types import SimpleNamespace

import pytest

from tests import conftest
from tests.requirements import require_module


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_missing_module_skips_except_in_ci(monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match="absent") as caught:
        require_module("tests.absent")
    assert caught.type is outcome.Exception


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_require_gpu_needs_both_libraries(monkeypatch, library):
    monkeypatch.setattr(conftest, "gpu_problem", {library: f"{library} is broken"}.get)
    config = SimpleNamespace(getoption={"--require-gpu": True}.get)
    with pytest.raises(pytest.UsageError, match=f"{library} is broken"):
        conftest.pytest_configure(config)
