"""The package, installed away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
CHECK = """
import sys
from pathlib import Path
from unittest.mock import Mock
import gpu_cmsearch
sys.modules["cupy"] = Mock()
from gpu_cmsearch.runtime.cuda.kernel import FOLDER
for path in (gpu_cmsearch.__file__, FOLDER):
    assert Path(path).is_relative_to(sys.argv[1]), path
print(*sorted(file.name for file in FOLDER.iterdir()))
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_installs_with_its_kernels(tmp_path, route):
    source, site, pip = tmp_path / "source", tmp_path / "site", (sys.executable, "-m", "pip", "-q")
    for folder in ("gpu_cmsearch", "kernels"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / file, source)
    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    if route == "wheel":
        run(*pip, "wheel", *offline, "--wheel-dir", tmp_path, source)
        [package] = tmp_path.glob("*.whl")
    else:
        git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
        for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
            run(*git, *step)
        package = f"git+{source.as_uri()}"
    run(*pip, "install", *offline, "--target", site, package)
    shutil.rmtree(source)

    elsewhere = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(site)}}
    kernels = run(sys.executable, "-c", CHECK, site, **elsewhere).split()
    assert kernels == sorted(file.name for file in (ROOT / "kernels").iterdir())
    assert "search" in run(site / "bin" / "gpu-cmsearch", "--help", **elsewhere)
