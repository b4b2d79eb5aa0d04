"""Run the GPU tests and benchmarks on a real device: `python -m bench.gpu [DATA]`."""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.runtime.backends import get_backend

ROOT = Path(__file__).parent.parent
TOTAL_SECONDS = 470
PYTEST = [sys.executable, "-m", "pytest", "-q", "-m", "gpu", "-p", "no:cacheprovider"]
# Small tests that between them launch the kernels of a search.
_SANITIZED = [
    *("tests/gpu", "tests/align", "tests/database"),
    *("-k", "every_length or ties or every_edge or via_is or back_ends_agree or size_of_sheet"),
]


def stages(data):
    """Yield each stage's name, the most seconds that it may take, and its command."""
    folder = [str(data)] if data else []
    python = [sys.executable, "-m"]
    yield "tests", 120, PYTEST
    yield "FASTA search", 180, [*python, "bench.gpu_search", *folder]
    yield "structures", 120, [*python, "bench.gpu_structures", *folder]
    yield "propagation", 90, [*python, "bench.gpu_propagate", *folder]
    yield "direct solve", 40, [*python, "bench.direct", *folder, "--full", "--backend", "cupy"]
    yield "Gumbel fits", 30, [*python, "bench.gumbel", "--backend", "cupy"]
    if not (sanitizer := shutil.which("compute-sanitizer")):
        print("compute-sanitizer is not on the path, so its checks are left out.")
        return
    for tool in ("memcheck", "racecheck"):
        # CuPy provokes some API errors on purpose, and raises for the others.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        options += ["--kernel-name-exclude", "kns=cupy_"]  # Racecheck warns of one of CuPy's own.
        yield tool, 60, [sanitizer, *options, *PYTEST, *_SANITIZED]


def run(command, seconds):
    """Return how a command ended. Nothing that it started outlives it."""
    with subprocess.Popen(command, cwd=ROOT, start_new_session=True) as process:
        try:
            return "FAILED" if process.wait(seconds) else "passed"
        except subprocess.TimeoutExpired:
            return "OUT OF TIME"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="?", type=Path, help="the folder of real data")
    data = parser.parse_args().data
    deadline = time.monotonic() + TOTAL_SECONDS
    try:
        print(get_backend("cupy").describe())
    except BackendError as error:
        sys.exit(str(error))
    if data:
        data = data.resolve()
        os.environ["GPU_CMSEARCH_DATA"] = str(data)
    results = []
    for name, seconds, command in stages(data):
        print(f"\n== {name}", flush=True)
        start = time.monotonic()
        outcome = run(command, min(seconds, max(deadline - start, 0)))
        results.append((name, outcome, time.monotonic() - start))
    print()
    for name, outcome, seconds in results:
        print(f"{name:14}{outcome:14}{seconds:5.0f} s")
    sys.exit(any(outcome != "passed" for _, outcome, _ in results))


if __name__ == "__main__":
    main()
