"""Time whole commands, start-up included."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.{2 if self.seconds < 10 else 0}f} s, {self.megabytes:,.0f} MB"


def run(*arguments: object, **environment: str) -> Cost:
    """Run one of our commands in a new process. See `run_program`."""
    return run_program(sys.executable, "-m", "gpu_cmsearch", *arguments, **environment)


def run_program(*command: object, **environment: str) -> Cost:
    """Run a program, and return its wall time and its peak resident memory."""
    with tempfile.NamedTemporaryFile("r") as report:
        started = time.perf_counter()
        result = subprocess.run(
            # Through GNU time, because a child that is forked from here inherits our own peak.
            ["time", "-f", "%M", "-o", report.name, *map(str, command)],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | environment,
        )
        seconds = time.perf_counter() - started
        if result.returncode:
            sys.exit(result.stderr)
        return Cost(seconds, int(report.read()) * 1024 / 1e6)
