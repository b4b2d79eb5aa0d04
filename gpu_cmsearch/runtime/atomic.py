"""Files that appear whole or not at all, and have one writer at a time."""

import errno
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from gpu_cmsearch.core.errors import InputError

logger = logging.getLogger(__name__)

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)  # Some network file systems.


def check_output(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is an input.

    A link to an input counts as that input, and so does each file inside a folder.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder: name a file to write.")
    if not _is_stream(path):
        folder = Path(os.path.realpath(path)).parent
        if not folder.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {folder}.")
        for needed in (folder, path):
            if needed.exists() and not os.access(needed, os.W_OK):
                raise InputError(f"Cannot write {path}: {needed} is read-only.")
    if path.is_file():
        for source in filter(None, inputs):
            for file in source.rglob("*") if source.is_dir() else [source]:
                if file.exists() and path.samefile(file):
                    raise InputError(
                        f"{path} is also an input: choose another name for the output."
                    )


@contextmanager
def atomic_path(path: Path, afterwards: Callable[[], None] = lambda: None) -> Iterator[Path]:
    """Yield a hidden file to write, which becomes `path` if the block succeeds.

    Any other writer of `path` waits until then, and until `afterwards` has run. A pipe or a device
    cannot be replaced, so it is sent the finished file.
    """
    if _is_stream(path):
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder, path.name)
            with Path(folder, path.name).open("rb") as finished, _open_stream(path) as stream:
                shutil.copyfileobj(finished, stream)
        afterwards()
        return
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".{target.name}.{os.urandom(4).hex()}.partial")
    with _only_writer(target):
        try:
            partial.touch()
            if target.exists():  # First, so that a private file's new contents are never public.
                shutil.copymode(target, partial)
            yield partial
            with partial.open("rb+") as written:
                os.fsync(written.fileno())
            partial.replace(target)
        except OSError as error:
            if error.errno in _NO_ROOM and error.filename in (None, str(partial)):
                error.filename = str(path)
            raise
        finally:
            partial.unlink(missing_ok=True)
        afterwards()


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Like `atomic_path`, but open, and a pipe or a device gets the bytes as they come."""
    if _is_stream(path):
        with _open_stream(path) as stream:
            yield stream
    else:
        with atomic_path(path) as partial, partial.open("wb") as file:
            yield file


@contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    """Hold the lock of `path`. A lock file that is found free was left by a killed writer."""
    import filelock

    name = path.with_name(f".{path.name}.lock")
    path.parent.stat()  # filelock would make a missing folder.
    lock, found = filelock.FileLock(name, fallback_to_soft=False), name.exists()
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        logger.info("Waiting for another process to finish writing %s.", path)
        lock.acquire()
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        if found and lock.is_locked:
            _remove_partials(path)
        yield
    finally:
        with suppress(OSError):  # Windows refuses, and there filelock removes it on release.
            name.unlink()
        lock.release()


def _remove_partials(path: Path) -> None:
    for other in path.parent.iterdir():
        if re.fullmatch(rf"\.{re.escape(path.name)}\.[0-9a-f]{{8}}\.partial", other.name):
            other.unlink(missing_ok=True)


def _descriptor(path: Path) -> int | None:
    """Return the open descriptor that a path such as /dev/stdout stands for."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    return int(numbered[1]) if numbered else {"/dev/stdout": 1, "/dev/stderr": 2}.get(str(path))


def _is_stream(path: Path) -> bool:
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _open_stream(path: Path) -> BinaryIO:
    """Write through a descriptor itself: opening its name would empty a file that `>>` extends."""
    if (descriptor := _descriptor(path)) is None:
        return path.open("wb")
    sys.stdout.flush()
    return open(descriptor, "wb", closefd=False)
