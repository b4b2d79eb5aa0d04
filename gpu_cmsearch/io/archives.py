"""Lists the files of tar and zip archives, which are read in place and never unpacked to disk."""

import tarfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any, NamedTuple

from gpu_cmsearch.io.compression import Stream
from gpu_cmsearch.io.faults import DamagedError, FormatError, UnusableError

_MAX_PADDING = 1 << 22  # More zeros than any tar program writes: the room of a broken download.


class Member(NamedTuple):
    """A file in an archive: its path there, its size, and a function that opens it."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]


def tar_members(stream: Stream) -> Iterator[Member]:
    """Yield the files in one pass. Each can be opened only until the next is asked for."""
    zeros = 0

    class Header(tarfile.TarInfo):
        """Left to itself, `tarfile` takes a cut or damaged header for the archive's end."""

        @classmethod
        def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
            nonlocal zeros
            try:
                header = super().fromtarfile(archive)
            except tarfile.HeaderError as error:
                fault = type(error).__name__
                if fault == "EOFHeaderError" and zeros < _MAX_PADDING:
                    zeros += tarfile.BLOCKSIZE
                elif fault != "EmptyHeaderError" or not zeros:
                    raise tarfile.ReadError("a header or the end marker is missing") from None
                raise
            zeros = 0
            return header

    try:
        # Reading on past the end marker finds archives that were joined, and the checksum.
        with tarfile.open(fileobj=stream, mode="r|", tarinfo=Header, ignore_zeros=True) as archive:
            while (header := archive.next()) is not None:
                archive.members.clear()  # type: ignore[attr-defined]
                if not header.isdir():
                    yield Member(header.name, header.size, partial(_open_tar, archive, header))
    except (tarfile.TarError, ValueError) as error:
        raise DamagedError(f"its tar data is cut or damaged ({error})") from None


def _open_tar(archive: tarfile.TarFile, header: tarfile.TarInfo) -> IO[bytes]:
    if not header.isfile() or (file := archive.extractfile(header)) is None:
        raise UnusableError("it is a link, which is followed only once the archive is unpacked")
    return file


def zip_members(file: IO[bytes]) -> list[Member]:
    """Return the files, which can be opened in any order."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError) as error:
        raise DamagedError(f"its zip data is cut or damaged ({error})") from None
    return [
        Member(info.filename.replace("\\", "/"), info.file_size, partial(_open_zip, archive, info))
        for info in sorted(archive.infolist(), key=lambda info: info.filename)
        if not info.filename.endswith(("/", "\\"))
    ]


def _open_zip(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> IO[bytes]:
    try:
        return archive.open(info)
    except RuntimeError:
        raise FormatError(
            "it is encrypted, or zipped by a method that is not read: unpack the archive first"
        ) from None
    except (zipfile.BadZipFile, ValueError, OSError) as error:
        raise DamagedError(f"its zip data is cut or damaged ({error})") from None
