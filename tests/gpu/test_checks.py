"""The launcher and the test aids catch the mistakes that they are there to catch."""

import numpy as np
import pytest

SOURCE = """
template <typename T, bool BARRIER>
__global__ void reverse(T* x, int n) {
    extern __shared__ T copy[];
    copy[threadIdx.x] = x[threadIdx.x];
    if (BARRIER && threadIdx.x < n) __syncthreads();
    x[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}

template <typename T>
__global__ void collect(T* out) {
    const T x = threadIdx.x;
    out += 5 * threadIdx.x;
    out[0] = __shfl_sync(~0u, x, 3, 8);
    out[1] = __shfl_down_sync(~0u, x, 2);
    out[2] = __shfl_up_sync(~0u, x, 1, 16);
    out[3] = __shfl_xor_sync(~0u, x, 5);
    out[4] = __ballot_sync(~0u, threadIdx.x % 32 < 3);
}
"""


@pytest.fixture
def declare(monkeypatch, tmp_path):
    def declare(name, signature, variant):
        from gpu_cmsearch.runtime.cuda import kernel

        (tmp_path / "checks.cuh").write_text(SOURCE)
        (tmp_path / "checks.cu").write_text('#include "checks.cuh"\n')
        monkeypatch.setattr(kernel, "FOLDER", tmp_path)
        return kernel.Kernel("checks.cu", name, signature, [variant])[variant]

    return declare


@pytest.fixture
def xp(emulated):
    import cupy

    return cupy


def test_warp_collectives(cupy, declare):
    out = cupy.empty((64, 5), np.float64)
    declare("collect", "T*", np.float64)(1, 64, out)
    t = np.arange(64)
    expected = [t // 8 * 8 + 3, t + 2 * (t % 32 < 30), t - (t % 16 > 0), t ^ 5, np.full(64, 7)]
    np.testing.assert_array_equal(out.get().T, expected)


def test_the_launcher_checks_its_arguments(cupy, declare):
    reverse = declare("reverse", "T* int32", (np.float32, True))
    x = cupy.arange(64, dtype=np.float32)
    for wrong in (x.get(), x.astype(np.float64), x[::2]):
        with pytest.raises(TypeError, match="contiguous float32 device array"):
            reverse(1, 32, wrong, 32, shared=256)
    with pytest.raises(OverflowError):
        reverse(1, 64, x, np.int64(2**31), shared=256)
    reverse(0, 64, x, 64, shared=256)
    reverse(1, 64, x, 64, shared=60_000)
    assert x.get().tolist() == list(range(64))[::-1]


def test_a_signature_that_differs_from_the_source(xp, declare):
    reverse = declare("reverse", "T* int64", (np.float32, True))
    with pytest.raises(TypeError, match="takes i4 at 1, not i8"):
        reverse(1, 64, xp.zeros(64, np.float32), 64, shared=256)


def test_missing_and_divergent_barriers(xp, declare):
    x = xp.arange(64, dtype=np.float32)
    declare("reverse", "T* int32", (np.float32, False))(1, 64, x, 64, shared=256)
    assert np.isnan(x.get()).any()
    declare("reverse", "T* int32", (np.float32, True))(1, 64, x, 40, shared=256)
    with pytest.raises(RuntimeError, match="skipped a barrier"):
        x.get()


def test_host_and_device_arrays_do_not_mix(xp):
    device, host = xp.ones(3), np.ones(3)
    mistakes = [
        lambda: device + host,
        lambda: host @ device,
        lambda: xp.exp(host),
        lambda: np.asarray(device),
        lambda: device[host.astype(int)],
    ]
    for mistake in mistakes:
        with pytest.raises(TypeError):
            mistake()


def test_a_copy_is_not_done_until_it_is_waited_for(xp):
    import cupyx

    host, device = cupyx.empty_pinned(3), xp.ones(3)
    host[:] = 0
    first, second = (xp.cuda.Stream(non_blocking=True) for _ in range(2))
    device.get(stream=first, out=host, blocking=False)
    second.synchronize()
    assert not host.any()
    second.wait_event(first.record())
    second.synchronize()
    assert host.all()


def test_the_stand_in_has_no_name_that_cupy_lacks(emulated):
    from tests.support import standin

    with pytest.raises(AttributeError):
        standin._module(standin.real_cupy.linalg, schur=print)
