"""Ctrl-C reaches the main thread while a long call into a library is still running."""

import _thread
import gc
import threading
import weakref

import numpy as np
import pytest

from tests.promises.catalogue import embed, gauss
from ufea_gpu import Plan, Route
from ufea_gpu.backends import interrupts
from ufea_gpu.primitives.eigen import factorization

PATIENCE = 20  # seconds, after which a test has failed


@pytest.mark.parametrize(
    ("module", "name", "variant", "options"),
    [
        (np.linalg, "eigh", "kernel-pca", {"k": None}),
        (np.linalg, "solve", "kernel-pca", {"fit_inverse_transform": True}),
        (factorization, "splu", "lle", {"plan": Plan(route=Route(eigensolver="shift-invert"))}),
    ],
)
def test_a_fit_is_interrupted_before_its_long_call_ends(
    monkeypatch, module, name, variant, options
):
    is_released = threading.Event()
    ended = []

    def long_call(*args, **options):
        _thread.interrupt_main()
        try:
            is_released.wait(PATIENCE)
        finally:
            ended.append(True)

    real_call = getattr(module, name)

    def long_if_large(matrix, *args, **keywords):
        call = long_call if matrix.shape[0] > 300 else real_call
        return call(matrix, *args, **keywords)

    monkeypatch.setattr(interrupts, "LONG_FLOPS", 5e7)
    monkeypatch.setattr(module, name, long_if_large)
    with pytest.raises(KeyboardInterrupt):
        embed(variant, gauss(400), **options)
    assert not ended
    is_released.set()


def test_results_and_errors_come_back():
    assert interrupts.interruptibly(1e20, divmod, 7, 2) == (3, 1)
    with pytest.raises(ZeroDivisionError):
        interrupts.interruptibly(1e20, divmod, 7, 0)


def test_a_result_is_freed_on_the_thread_that_made_it():
    threads = []
    is_freed = threading.Event()

    def note_freed():
        threads.append(threading.current_thread())
        is_freed.set()

    def make():
        threads.append(threading.current_thread())
        result = np.ones(3)
        weakref.finalize(result, note_freed)
        return result

    held = interrupts.Held(make)
    assert held.value.sum() == 3
    del held
    gc.collect()
    assert is_freed.wait(PATIENCE)
    assert threads[0] is threads[1] is not threading.current_thread()
