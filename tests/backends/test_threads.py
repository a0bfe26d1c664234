"""The pool of threads: how many it uses, and how it handles errors, nesting and forks."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import joblib
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from ufea_gpu.backends.cpu import threads
from ufea_gpu.backends.cpu.threads import in_parallel, parallel_map
from ufea_gpu.plan import costs

MUCH_WORK = 100 * costs.WORK_PER_TASK
PATIENCE = 60  # seconds; reached only if a test is about to fail


@pytest.fixture
def three_cores(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 3)
    monkeypatch.setattr(threads, "_blas_libraries", lambda: [SimpleNamespace(num_threads=8)])
    threads._pool.cache_clear()
    yield
    threads._pool.cache_clear()


def visits(n_items, work):
    """Return, sorted, every item that ``in_parallel`` passes to a kernel."""
    seen = []
    in_parallel(lambda log, start, stop: log.extend(range(start, stop)), (seen,), n_items, work)
    return sorted(seen)


def threads_used(n_items, work, meet=1):
    """Return the threads that ran chunks, each of which waits until ``meet`` run at once."""
    barrier = threading.Barrier(meet, timeout=PATIENCE)
    used = set()

    def kernel(start, stop):
        used.add(threading.current_thread())
        barrier.wait()

    in_parallel(kernel, (), n_items, work)
    return used


@pytest.mark.parametrize("work", [0, 10**6, MUCH_WORK])
@pytest.mark.parametrize("n_items", [0, 1, 2, 1001])
def test_each_item_is_visited_once(three_cores, n_items, work):
    assert visits(n_items, work) == list(range(n_items))


def test_a_big_job_uses_every_core_at_once(three_cores):
    assert len(threads_used(3, MUCH_WORK, meet=3)) == threads.thread_count() == 3


def test_a_small_job_wakes_no_thread(three_cores, monkeypatch):
    monkeypatch.delattr(ThreadPoolExecutor, "submit")
    assert threads_used(100, costs.WORK_PER_THREAD) == {threading.current_thread()}


def test_a_limit_on_blas_is_respected(monkeypatch):
    if not threads._blas_libraries():
        pytest.skip("threadpoolctl cannot control this BLAS")
    monkeypatch.delattr(ThreadPoolExecutor, "submit")
    with threadpool_limits(1):
        assert threads.thread_count() == 1
        assert threads_used(100, MUCH_WORK) == {threading.current_thread()}


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"])
@pytest.mark.parametrize(("value", "count"), [("1", 1), ("2,1", 2), ("9", 3), ("0", 3), ("", 3)])
def test_the_environment_holds_where_blas_is_unseen(three_cores, monkeypatch, name, value, count):
    monkeypatch.setattr(threads, "_blas_libraries", list)
    monkeypatch.setattr(threads, "_openmp_libraries", list)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv(name, value)
    assert threads.thread_count() == count


def test_threadpoolctl_holds_where_blas_is_unseen(three_cores, monkeypatch):
    monkeypatch.setattr(threads, "_blas_libraries", list)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    for limit in (1, 2):
        with threadpool_limits(limit):
            assert threads.thread_count() == limit


def test_joblibs_limit_holds_where_blas_is_unseen():
    def count_on_many_cores():
        from ufea_gpu.backends.cpu import threads

        with (
            mock.patch.object(threads, "_blas_libraries", list),
            mock.patch.object(threads, "_pool", return_value=SimpleNamespace(n_cores=64)),
        ):
            return threads.thread_count()

    with joblib.parallel_config("loky", inner_max_num_threads=3):
        assert joblib.Parallel(2)([joblib.delayed(count_on_many_cores)()]) == [3]


def test_an_error_in_a_worker_reaches_the_caller_and_the_pool_survives(three_cores):
    caller = threading.current_thread()
    barrier = threading.Barrier(3, timeout=PATIENCE)

    def kernel(start, stop):
        barrier.wait()
        if threading.current_thread() is not caller:
            raise ZeroDivisionError("planted")

    with pytest.raises(ZeroDivisionError, match="planted"):
        in_parallel(kernel, (), 3, MUCH_WORK)
    assert len(threads_used(3, MUCH_WORK, meet=3)) == 3


def test_an_interrupt_drops_waiting_chunks_and_awaits_running_ones(three_cores, monkeypatch):
    caller = threading.current_thread()
    barrier = threading.Barrier(3, timeout=PATIENCE)
    is_awaited = threading.Event()
    finished = []
    monkeypatch.setattr("concurrent.futures.Future.cancel", lambda future: is_awaited.set())

    def kernel(start, stop):
        if not is_awaited.is_set():
            barrier.wait()
        if threading.current_thread() is caller:
            raise KeyboardInterrupt
        is_awaited.wait(PATIENCE)
        finished.append(start)

    with pytest.raises(KeyboardInterrupt):
        in_parallel(kernel, (), 100, MUCH_WORK)
    assert len(finished) == 2


def test_many_callers_can_share_the_pool(three_cores):
    with ThreadPoolExecutor(5) as callers:
        results = list(callers.map(visits, [500] * 5, [MUCH_WORK] * 5))
    np.testing.assert_array_equal(results, [np.arange(500)] * 5)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded:DeprecationWarning")
def test_a_forked_child_gets_threads_of_its_own(three_cores):
    assert len(threads_used(3, MUCH_WORK, meet=3)) == 3
    child = multiprocessing.get_context("fork").Process(
        target=threads_used, args=(3, MUCH_WORK, 3), daemon=True
    )
    child.start()
    child.join(2 * PATIENCE)
    assert child.exitcode == 0


@pytest.mark.parametrize("work", [0, MUCH_WORK])
@pytest.mark.parametrize("n_items", [0, 1, 50])
def test_results_keep_the_order_of_their_items(three_cores, n_items, work):
    assert parallel_map(str, range(n_items), work) == [str(item) for item in range(n_items)]


def test_a_map_inside_a_map_does_not_wait_for_a_free_thread(three_cores):
    def total(count):
        return sum(parallel_map(abs, range(count), MUCH_WORK))

    assert parallel_map(total, range(9), MUCH_WORK) == [sum(range(count)) for count in range(9)]


def test_a_map_inside_a_map_takes_only_the_threads_left_over(three_cores):
    def inner_threads(item):
        return threads.threads_for(MUCH_WORK, 100)

    assert parallel_map(inner_threads, range(1), MUCH_WORK) == [3]
    assert parallel_map(inner_threads, range(9), MUCH_WORK) == [1] * 9
    assert inner_threads(None) == 3


def test_every_thread_has_the_error_state_of_the_caller(three_cores):
    barrier = threading.Barrier(3, timeout=PATIENCE)

    def state(item):
        barrier.wait()
        return np.geterr()["divide"]

    with np.errstate(divide="ignore"):
        assert parallel_map(state, range(3), MUCH_WORK) == ["ignore"] * 3
