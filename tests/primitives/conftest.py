import pytest


@pytest.fixture
def on(backend):
    """The keywords that run a public primitive on each backend in turn."""
    return {"backend": backend.name, "device": backend.label, "plan": backend.plan}


@pytest.fixture
def plan_little_memory(plan_small_tiles):
    return {"memory_limit": 10_000}
