"""Every kernel compiles with NVRTC, which needs no driver."""

import importlib.util
import re

import pytest

from tests.support.backends import gpu_modules, require


@pytest.fixture(scope="module")
def kernels():
    """The `Kernel`s that the back end's modules declare."""
    found = {
        value for module in gpu_modules() for value in vars(module).values() if _is_kernel(value)
    }
    assert found
    return found


def _is_kernel(value):
    from gpu_cmsearch.runtime.cuda.kernel import Kernel

    return isinstance(value, Kernel)


@pytest.fixture(scope="module")
def nvrtc():
    require(importlib.util.find_spec("cuda"), "cuda-bindings (the extra cuda-check)")
    try:
        from cuda.bindings import nvrtc

        nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError):
        require(False, "NVRTC (the extra cuda-check)")
    return nvrtc


def test_every_kernel_is_declared(kernels):
    from gpu_cmsearch.runtime.cuda.kernel import FOLDER, read_source

    pattern = r"__global__\s+void\s+(?:__launch_bounds__\(.*?\)\s+)?(\w+)"
    written = {
        (path.name, name)
        for path in FOLDER.glob("*.cu")
        for name in re.findall(pattern, read_source(path.name))
    }
    assert written == {(kernel.file, kernel.name) for kernel in kernels}


def test_the_sources_are_ascii(kernels):
    """CuPy saves a source in the locale's encoding before it compiles it."""
    from gpu_cmsearch.runtime.cuda.kernel import read_source

    assert [kernel.file for kernel in kernels if not read_source(kernel.file).isascii()] == []


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
def test_every_instantiation_compiles_without_warnings(kernels, nvrtc, architecture):
    from gpu_cmsearch.runtime.cuda.kernel import OPTIONS, read_source

    options = [*OPTIONS, "-ftz=true", f"-arch={architecture}", "--ptxas-options=--warn-on-spills"]
    for file in {kernel.file for kernel in kernels}:
        names = [name.encode() for k in kernels if k.file == file for name in k.instantiations]
        _, program = nvrtc.nvrtcCreateProgram(read_source(file).encode(), file.encode(), 0, [], [])
        for name in names:
            nvrtc.nvrtcAddNameExpression(program, name)
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
        log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        assert not log.strip(b"\0"), log.decode()
        assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS
        assert all(nvrtc.nvrtcGetLoweredName(program, name)[1] for name in names)
        nvrtc.nvrtcDestroyProgram(program)
