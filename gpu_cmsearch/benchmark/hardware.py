"""The devices that are timed: their names, and the bandwidth of their memory."""

import platform
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gpu_cmsearch.core.choices import BackendName
from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.runtime.arrays import to_host
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.threads import thread_count, thread_map
from gpu_cmsearch.runtime.timing import best_time

_COPY_BYTES = 512 << 20  # Well past any cache.


@dataclass(frozen=True)
class Device:
    """A back end's hardware. `bandwidth` is the bytes read and written a second by a long copy."""

    backend: str
    name: str
    bandwidth: float

    @classmethod
    def of(cls, backend: Backend) -> "Device":
        name = backend.describe()
        if backend.name == BackendName.NUMPY:
            name = name.replace("CPU", _processor(), 1)
        return cls(backend.name, name, _bandwidth(backend))


def open_backends(names: Sequence[str]) -> tuple[list[Backend], list[str]]:
    """Return the back ends named, or for none or `auto` all that work and why others do not."""
    if names and BackendName.AUTO not in names:
        return [get_backend(name) for name in dict.fromkeys(names)], []
    cpu = get_backend(BackendName.NUMPY)
    try:
        return [cpu, get_backend(BackendName.CUPY)], []
    except BackendError as error:
        return [cpu], [f"There is no working GPU, so these are the CPU's figures alone. {error}"]


def _processor() -> str:
    facts = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", facts.read_text()) if facts.exists() else None
    return model[1].strip() if model else platform.processor() or platform.machine()


def _bandwidth(backend: Backend) -> float:
    size = min(_COPY_BYTES, backend.free_bytes() // 4) // 8
    source, target = backend.xp.ones(size, np.float64), backend.xp.ones(size, np.float64)
    parts, mapper = (thread_count(), thread_map) if backend.xp is np else (1, map)

    def copy_part(part: int) -> None:
        span = slice(part * size // parts, (part + 1) * size // parts)
        target[span] = source[span]

    def copy() -> None:
        list(mapper(copy_part, range(parts)))
        to_host(target[:1])

    return 2 * source.nbytes / best_time(copy, 0.5)
