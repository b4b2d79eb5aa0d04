"""Compiled code follows its source, and needs no folder to be cached in."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gpu_cmsearch

KERNEL = """
from gpu_cmsearch.helping import step
from gpu_cmsearch.runtime.jit import kernel

@kernel
def answer(x):
    return step(x)
"""
HELPER = "from gpu_cmsearch.runtime.jit import helper\n@helper()\ndef step(x):\n    return x + {}\n"
CALL = "from gpu_cmsearch.calling import answer as f; print(f(1), len(f.stats.cache_hits))"


@pytest.fixture
def package(tmp_path):
    """A copy of the package, with a kernel whose helper is in another file."""
    source, ignore = Path(gpu_cmsearch.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "gpu_cmsearch", ignore=ignore)
    (package / "calling.py").write_text(KERNEL)
    (package / "helping.py").write_text(HELPER.format(1))
    return package


def call(package, **env):
    env = {k: v for k, v in os.environ.items() if k not in ("NUMBA_CACHE_DIR", "PYTHONPATH")} | env
    command = [sys.executable, "-B", "-c", CALL]
    return subprocess.run(command, cwd=package.parent, env=env, capture_output=True, text=True)


def test_editing_a_helper_leaves_no_stale_code(package):
    assert [call(package).stdout for _ in range(2)] == ["2 0\n", "2 1\n"]
    (package / "helping.py").write_text(HELPER.format(5))
    assert call(package).stdout == "6 0\n"


def test_a_read_only_install_works_and_caches_where_it_can(package, tmp_path):
    """A file stands where each folder would be made, which stops even root."""
    (package / "__pycache__").touch()
    (tmp_path / "file").touch()
    result = call(package, HOME=str(tmp_path / "file"), XDG_CACHE_HOME=str(tmp_path / "file"))
    assert result.stdout == "2 0\n", result.stderr
    assert "NUMBA_CACHE_DIR" in result.stderr
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    assert [call(package, **home).stdout for _ in range(2)] == ["2 0\n", "2 1\n"]
