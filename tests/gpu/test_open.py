"""`auto` takes only a GPU that works, and `cupy` says why it cannot run."""

import subprocess
import sys
from pathlib import Path

import pytest

from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.runtime import backends
from gpu_cmsearch.runtime import cuda as gpu
from gpu_cmsearch.runtime.backends import get_backend


def assert_refused(cause):
    with pytest.raises(BackendError, match=rf"{cause}.*cuda13.*cuda12"):
        get_backend("cupy")
    assert get_backend("auto").name == "numpy"


def test_auto_takes_a_working_gpu(cupy):
    backend = get_backend("auto")
    assert (backend.name, backend.xp) == ("cupy", cupy)
    assert backend.describe().endswith("GiB")


def test_no_driver(monkeypatch):
    monkeypatch.setattr(gpu, "has_driver", lambda: False)
    assert_refused("no NVIDIA driver")


def test_no_cupy(monkeypatch):
    monkeypatch.setattr(gpu, "has_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert_refused("CuPy is not installed")


def test_a_full_device(emulated):
    emulated.budget = 0
    assert_refused("OutOfMemoryError")


def test_a_wrong_answer(emulated, monkeypatch):
    monkeypatch.setattr("tests.support.standin_device.RawKernel.__call__", lambda *a, **k: None)
    assert_refused("wrong answer")


def test_without_a_driver_cupy_is_not_imported():
    script = """
import sys
from gpu_cmsearch.runtime import backends
from gpu_cmsearch.runtime import cuda as gpu
gpu.has_driver = lambda: False
try:
    backends.open_gpu()
except RuntimeError:
    print("cupy" in sys.modules)
"""
    root = Path(__file__).parents[2]
    output = subprocess.check_output([sys.executable, "-c", script], cwd=root, text=True)
    assert output == "False\n"


def test_auto_leaves_the_gpu_alone_for_a_small_job(emulated):
    assert get_backend("auto", cpu_seconds=0.1).name == "numpy"
    assert emulated.launches == 0
    assert get_backend("auto", cpu_seconds=60).name == "cupy"
    assert get_backend("cupy", cpu_seconds=0.1).name == "cupy"


def test_auto_counts_the_time_to_compile(emulated, monkeypatch, tmp_path):
    monkeypatch.setenv("CUPY_CACHE_DIR", str(tmp_path / "cache"))
    assert [get_backend("auto", seconds).name for seconds in (10, 60)] == ["numpy", "cupy"]
    (tmp_path / "cache").mkdir()
    for number in range(200):
        (tmp_path / "cache" / f"{number}.cubin").touch()
    assert get_backend("auto", 10).name == "cupy"


def test_auto_says_once_why_it_cannot_use_a_gpu_that_is_there(emulated, monkeypatch, caplog):
    backends._say_once.cache_clear()
    emulated.budget = 0
    assert [get_backend("auto").name for _ in range(2)] == ["numpy"] * 2
    monkeypatch.setattr(gpu, "has_driver", lambda: False)
    get_backend("auto")
    [record] = caplog.records
    assert record.levelname == "WARNING"
    assert "OutOfMemoryError" in record.message


def test_an_old_cupy_and_another_cudas_compiler_are_refused(emulated, monkeypatch):
    import cupy

    monkeypatch.setattr(cupy.cuda.nvrtc, "getVersion", lambda: (12, 8))
    assert_refused("for CUDA 13 but has found the NVRTC of CUDA 12")
    monkeypatch.setattr(cupy, "__version__", "14.1.1")
    assert_refused("14.2 or later")
