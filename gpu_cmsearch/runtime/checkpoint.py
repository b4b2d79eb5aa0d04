"""The finished blocks of a long job, kept on disk so that it can resume."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.version import __version__
from gpu_cmsearch.runtime.atomic import atomic_path


class Checkpoint:
    """One array for each finished block, in a folder named by a digest of the job's inputs.

    A job with other inputs, or run by another version, has another folder, so it never sees these
    results. A block appears whole or not at all, whenever the process is killed.
    """

    def __init__(self, root: Path, inputs: Iterable[str | NDArray]) -> None:
        digest = hashlib.sha256(__version__.encode())
        for part in inputs:
            data = part.encode() if isinstance(part, str) else part.tobytes()
            digest.update(len(data).to_bytes(8, "little"))
            digest.update(data)
        self.folder = root / digest.hexdigest()[:32]
        self.folder.mkdir(parents=True, exist_ok=True)

    def load(self, block: int) -> NDArray | None:
        """Return a block's result, or None if it has to be computed."""
        try:
            return np.load(self.folder / f"{block}.npy")
        except (FileNotFoundError, EOFError, ValueError):
            return None

    def save(self, block: int, result: NDArray) -> None:
        """Keep a block's result."""
        with atomic_path(self.folder / f"{block}.npy") as path, path.open("wb") as file:
            np.save(file, result)
