"""Time whole commands, start-up included."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from functools import partial

from gpu_cmsearch.runtime.timing import timed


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
        # Through GNU time, because a child that is forked from here inherits our own peak.
        line = ["time", "-f", "%M", "-o", report.name, *map(str, command)]
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        start = partial(subprocess.run, line, env=os.environ | environment, **streams)
        seconds, result = timed(start)
        if result.returncode:
            sys.exit(result.stderr)
        return Cost(seconds, int(report.read()) * 1024 / 1e6)
