import pickle
from concurrent.futures import CancelledError

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from steadynet.utils.parallel import CancellationScope, limit_blas_threads, map_with_prefetch


def get_blas_thread_counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_map_with_prefetch_is_ordered_and_consumes_items_lazily():
    items = iter(range(10))
    results = map_with_prefetch(str, items, n_threads=2)
    assert next(results) == "0"
    assert next(items) == 3
    assert list(results) == ["1", "2", "4", "5", "6", "7", "8", "9"]


def test_cancelled_scope_rejects_jobs_but_its_unpickled_copy_runs_them():
    scope = CancellationScope()
    assert scope.run(abs, -1) == 1
    scope.cancel()
    with pytest.raises(CancelledError):
        scope.run(abs, -1)
    assert pickle.loads(pickle.dumps(scope)).run(abs, -1) == 1


def test_blas_limit_is_restored_only_by_the_outermost_exit():
    with threadpool_limits(2, user_api="blas"):
        expected = get_blas_thread_counts()
        with limit_blas_threads():
            with limit_blas_threads():
                pass
            assert get_blas_thread_counts() == {1}
        assert get_blas_thread_counts() == expected
