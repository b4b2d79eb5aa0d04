"""Decompresses a stream as it is read, and tells binary formats by their first bytes."""

import gzip
import io
import re
from collections.abc import Callable
from enum import Enum
from typing import Any

from gpu_cmsearch.io.faults import DamagedError

COMPRESSED_SUFFIX = r"\.(?:gz|bz2|xz|zstd?)"

_HEAD_BYTES = 512  # A tar header.
_LAYERS = 2  # A browser may compress a compressed download again.


class Binary(Enum):
    """A format that is not text. Its value completes "The file is ..."."""

    TAR = "a tar archive"
    ZIP = "a zip archive"
    SEVEN_ZIP = "a 7z archive"
    RAR = "a RAR archive"
    COMPRESS = "packed with Unix compress (.Z)"
    LZ4 = "packed with LZ4"
    BINARY_CIF = "a BinaryCIF structure"
    MMTF = "an MMTF structure"
    FOLDCOMP = "a Foldcomp structure or database"


_SIGNATURES = {
    Binary.TAR: rb".{257}ustar[\0 ][0 ][0\0]|.{99}\0.{48}[0-7 ]{6}\0 ",
    Binary.ZIP: rb"PK(?:\x03\x04|\x05\x06|\x07\x08)",
    Binary.SEVEN_ZIP: rb"7z\xbc\xaf",
    Binary.RAR: rb"Rar!\x1a",
    Binary.COMPRESS: rb"\x1f\x9d",
    Binary.LZ4: rb"\x04\x22\x4d\x18",
    Binary.BINARY_CIF: rb"[\x81-\x8f\xde].*\xaadataBlocks",
    Binary.MMTF: rb"[\x81-\x8f\xde].*\xabmmtfVersion",
    Binary.FOLDCOMP: rb"FCMP.{0,60}\0",
}
_BINARY = b"(?s)" + b"|".join(b"(%s)" % signature for signature in _SIGNATURES.values())


class Stream(io.BufferedIOBase):
    """Bytes that are read once, of which the first can be looked at beforehand.

    Attributes:
        head: The first bytes.
        packing: The codec that the bytes come through, or another word for messages.
        position: The number of bytes read so far.
    """

    def __init__(self, source: Any, packing: str) -> None:
        self._source, self.packing = source, packing
        self._fault: str | None = None
        self.position = 0
        self.head = self._pull(_HEAD_BYTES)

    def readable(self) -> bool:
        return True

    def read(self, size: int | None = -1) -> bytes:
        """Return `size` bytes, or fewer at the end."""
        assert size is not None
        assert size >= 0
        data = self.head[self.position : self.position + size]
        data += self._pull(size - len(data))
        self.position += len(data)
        return data

    def binary(self) -> Binary | None:
        """Return the format, if it is a binary one that is known."""
        match = re.match(_BINARY, self.head)
        return list(_SIGNATURES)[match.lastindex - 1] if match and match.lastindex else None

    def _pull(self, size: int) -> bytes:
        parts = []
        try:
            while not self._fault and size and (part := self._source.read(size)):
                parts.append(part)
                size -= len(part)
        except DamagedError as error:
            self._fault = str(error)
        except Exception as error:  # Each library has errors of its own.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            self._fault = f"its {self.packing} data is cut or damaged ({error})"
        if self._fault:  # Asked again, a library might report a normal end.
            raise DamagedError(self._fault)
        return b"".join(parts)


def decompressed(stream: Stream) -> Stream:
    """Undo gzip, bzip2, xz or zstd, if the stream starts as one of them.

    Raises:
        DamagedError: Now or on reading, if the stream is cut or damaged.
    """
    for _ in range(_LAYERS):
        for name, (signature, opener) in _CODECS.items():
            if re.match(signature, stream.head):
                stream = Stream(opener(stream), name)
                break
    return stream


class _Series:
    """Compressed streams, end to end.

    `bz2.open` and `lzma.open` would take a damaged later stream for the end of the file.
    """

    def __init__(self, source: Stream, decompressor: Callable[[], Any]) -> None:
        self._source, self._new, self._current = source, decompressor, decompressor()

    def read(self, size: int) -> bytes:
        while True:
            data = b""
            if self._current.eof:
                data = self._current.unused_data.lstrip(b"\0")  # Streams may be padded.
                while not data:
                    if not (data := self._source.read(1 << 16)):
                        return b""
                    data = data.lstrip(b"\0")
                self._current = self._new()
            elif self._current.needs_input and not (data := self._source.read(1 << 16)):
                raise EOFError("it stops before its end marker")
            if result := self._current.decompress(data, size):
                return result


def _bzip2(source: Stream) -> _Series:
    import bz2

    return _Series(source, bz2.BZ2Decompressor)


def _xz(source: Stream) -> _Series:
    import lzma

    return _Series(source, lzma.LZMADecompressor)


def _zstd(source: Stream) -> Any:
    import pyarrow as pa

    return pa.CompressedInputStream(pa.PythonFile(source, "r"), "zstd")


_CODECS: dict[str, tuple[bytes, Callable[[Stream], Any]]] = {
    "gzip": (rb"\x1f(?!\x9d)", lambda source: gzip.GzipFile(fileobj=source, mode="rb")),
    "bzip2": (rb"BZh[1-9](?:[1\x17]|\Z)", _bzip2),
    "xz": (rb"\xfd7z", _xz),
    "zstd": (rb"\x28\xb5\x2f|[\x50-\x5f]\x2a\x4d\x18", _zstd),  # pzstd starts with the second.
}
