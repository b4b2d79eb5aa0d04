import numpy as np  # noqa: F401 (It loads BLAS.)
from threadpoolctl import threadpool_info, threadpool_limits

from gpu_cmsearch.runtime import threads


def test_blas_gets_its_threads_back_when_the_last_user_leaves_in_any_order():
    def counts():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    threads._blas.cache_clear()
    with threadpool_limits(2, "blas"):
        before, first, second = counts(), threads.one_blas_thread(), threads.one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert counts() <= {1}
        second.__exit__(None, None, None)
        assert counts() == before
