"""The checksums by which a database remembers its inputs."""

import hashlib
from pathlib import Path

from gpu_cmsearch.core.record import InputFile


def fingerprint(role: str, path: Path) -> InputFile:
    """Take a file's SHA-256, or that of the sorted SHA-256s of a folder's visible files."""
    if path.is_dir():
        digests = sorted(_digest(file) for file in path.rglob("[!.]*") if file.is_file())
        digest = hashlib.sha256("".join(digests).encode()).hexdigest()
        return InputFile(role, path.resolve().name, digest)
    return InputFile(role, path.name, _digest(path) if path.is_file() else None)


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
