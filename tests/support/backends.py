"""Fixtures that run a test on each back end: the CPU, the CuPy stand-in and a real device."""

import importlib
import importlib.util
import os
import re
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import gpu_cmsearch
from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.runtime import cuda as gpu
from gpu_cmsearch.runtime.backends import open_gpu

ON_GPU = ["emulated", pytest.param("device", marks=pytest.mark.gpu)]


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """Let `-m gpu` run from a bare source tree, where only other tests' packages are missing."""
    report = yield
    if report.failed and collector.config.option.markexpr == "gpu":
        missing = re.search(
            r"No module named '(?!gpu_cmsearch|tests|bench)[\w.]+'", report.longreprtext
        )
        if missing:
            report.outcome, report.longrepr = "skipped", (str(collector.path), 1, missing[0])
    return report


def require(found, what):
    """Skip where a tool is missing, except in CI, which must run every check."""
    if not found:
        (pytest.fail if os.environ.get("GPU_CMSEARCH_ALL_CHECKS") else pytest.skip)(
            f"{what} is not installed"
        )


def gpu_modules():
    """Import every module of the CuPy back end."""
    require(importlib.util.find_spec("cupy"), "CuPy (the extra cuda-check)")
    package = Path(gpu_cmsearch.__file__).parent
    files = [*package.rglob("cuda/*.py"), *package.rglob("cuda.py")]
    names = (
        ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        for file in files
    )
    return list(map(importlib.import_module, names))


def _clear_caches(modules):
    for module in modules:
        for value in vars(module).values():
            if hasattr(value, "cache_clear"):
                value.cache_clear()


@contextmanager
def emulating():
    """Put the stand-in in CuPy's place. Gives the `standin_device.Gpu`, whose sizes can be set."""
    require(shutil.which("g++"), "g++")
    modules = gpu_modules()
    from tests.support import standin

    with pytest.MonkeyPatch.context() as patch:
        for name in ("cupy", "cupyx"):
            patch.setitem(sys.modules, name, getattr(standin, name))
            for module in modules:
                if hasattr(module, name):
                    patch.setattr(module, name, getattr(standin, name))
        patch.setattr(gpu, "has_driver", lambda: True)
        standin.gpu.reset()
        _clear_caches(modules)
        yield standin.gpu
        _clear_caches(modules)


@pytest.fixture
def emulated(monkeypatch):
    """See `emulating`."""
    with emulating() as device:
        yield device
        monkeypatch.undo()  # It may have patched over the stand-in.


@pytest.fixture
def device():
    """Skip unless a real GPU works."""
    try:
        open_gpu()
    except BackendError as error:
        pytest.skip(str(error).partition(". ")[0])


@pytest.fixture(params=ON_GPU)
def cupy(request):
    """The module CuPy: the stand-in, and the real one on a device."""
    request.getfixturevalue(request.param)
    return importlib.import_module("cupy")


@pytest.fixture(params=["numpy", *ON_GPU])
def backend(request):
    """The name of a back end to test."""
    if request.param == "numpy":
        return "numpy"
    request.getfixturevalue(request.param)
    return "cupy"
