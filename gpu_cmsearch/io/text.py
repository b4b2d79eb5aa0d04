"""UTF-8 text, plain or compressed, read once from start to end so that a pipe will do."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_ID_LENGTH, MAX_LINE_BYTES, brief
from gpu_cmsearch.io.compression import Binary, Stream, decompressed
from gpu_cmsearch.io.faults import DamagedError, UnusableError

BLOCK_BYTES = 1 << 21  # A thread's share of a table: tens of thousands of rows.
_HEAD_BYTES, _HEAD_LINES = 1 << 16, 200  # Room for any title and header.
_ADVICE = {
    Binary.ZIP: "unpack it and give the file that it holds, or save a spreadsheet as CSV",
    **dict.fromkeys(
        [Binary.BINARY_CIF, Binary.MMTF, Binary.FOLDCOMP],
        "sequences, hits and labels come in text files",
    ),
}
_peeked_pipes: dict[Path, "Text"] = {}


class Block(NamedTuple):
    """Whole lines, each ending in LF, and the number of the first, counted from 1."""

    data: bytes
    line: int


class Text:
    """An open text file.

    Attributes:
        head: The first lines, for telling the format.
        unterminated: The last line had no line end. Known once the blocks have been read.
        retyped: The file has a byte order mark or CR line ends, which no search tool writes.
    """

    def __init__(self, path: Path, opener: Callable[[], IO[bytes]] | None = None) -> None:
        """Take an `opener` for a file that is within an archive."""
        self.path, self._open = path, opener or partial(path.open, "rb")
        self.unterminated = self.retyped = False
        self.blocks = self._read()
        start = self.look_ahead(lambda b: b.line > _HEAD_LINES or len(b.data) > _HEAD_BYTES)
        self.head = [line.decode(errors="replace") for line in start.split(b"\n", _HEAD_LINES)[:-1]]

    def look_ahead(self, until: Callable[[Block], object]) -> bytes:
        """Return the blocks up to the first that passes `until`. They are still to be read."""
        seen = []
        for block in self.blocks:
            seen.append(block)
            if until(block):
                break
        self.blocks = chain(seen, self.blocks)
        return b"".join(block.data for block in seen)

    def error(self, line: int, message: str) -> InputError:
        """Return the error for something wrong on a line."""
        return InputError(f"{self.path}, line {line}: {message}")

    def cut_short(self, evidence: str) -> InputError:
        """Return the error for a truncated file."""
        return InputError(f"{self.path} is truncated: {evidence}. Copy or make it again.")

    def lines(self) -> Iterator[str]:
        """Yield each line with its LF. Bytes that are not UTF-8 become U+FFFD: see `check_id`."""
        for block in self.blocks:
            for line in block.data.splitlines(keepends=True):
                yield line.decode(errors="replace")

    def records(self, marker: bytes) -> Iterator[tuple[int, str]]:
        """Cut the text before each line that starts with `marker`; yield (line, piece).

        The first piece is what comes before the first such line, and may be empty.
        """
        line, parts = 1, []
        for block in self.blocks:
            first, *others = (b"\n" + block.data).split(b"\n" + marker)
            parts.append(first[1:] + (b"\n" if first and others else b""))
            for i, other in enumerate(others, 1):
                piece = b"".join(parts)
                yield line, piece.decode(errors="replace")
                line += piece.count(b"\n")
                parts = [marker, other, b"\n" if i < len(others) else b""]
        yield line, b"".join(parts).decode(errors="replace")

    def check_id(self, line: int, name: str) -> str:
        """Return `name` if it can be a protein's id."""
        if fault := id_fault(name):
            raise self.error(line, fault)
        return name

    def _read(self) -> Iterator[Block]:
        line, rest = 1, b""
        for chunk in self._chunks():
            data = rest + chunk
            if b"\r" in data:
                self.retyped = True
                held = b"\r" if data.endswith(b"\r") else b""  # Its LF may be in the next chunk.
                data = data.removesuffix(held).replace(b"\r\n", b"\n").replace(b"\r", b"\n") + held
            end = data.rfind(b"\n") + 1
            data, rest = data[:end], data[end:]
            if data:
                yield Block(data, line)
                line += int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            if len(rest) > MAX_LINE_BYTES:
                raise LimitError(f"{self.path}, line {line}: longer than {MAX_LINE_BYTES:,} bytes.")
        if rest:
            self.unterminated = not rest.endswith(b"\r")
            yield Block(rest.removesuffix(b"\r") + b"\n", line)

    def _chunks(self) -> Iterator[bytes]:
        try:
            with self._open() as raw:
                stream = decompressed(Stream(raw, "stored"))
                if binary := stream.binary():
                    advice = _ADVICE.get(binary, "unpack it, and give the file that it holds")
                    raise InputError(f"{self.path} is {binary.value}, not text: {advice}.")
                if b"\0" in stream.head[:64]:
                    raise InputError(
                        f"{self.path} is not UTF-8 text: save it so, plain or gzipped."
                    )
                chunk = stream.read(max(BLOCK_BYTES, 64))
                self.retyped = chunk.startswith(BOM_UTF8)
                yield chunk.removeprefix(BOM_UTF8)
                while chunk := stream.read(BLOCK_BYTES):
                    yield chunk
        except DamagedError as error:
            raise self.cut_short(str(error)) from None
        except UnusableError as error:
            raise InputError(f"Cannot read {self.path}: {error}.") from None
        except OSError as error:
            raise InputError(f"Cannot read {self.path}: {error.strerror}.") from None


def id_fault(name: str) -> str | None:
    """Say why `name` cannot be a protein's id, if it cannot."""
    if not name:
        return "an id is empty."
    if len(name) > MAX_ID_LENGTH:
        size = f"{len(name):,} characters; the limit is {MAX_ID_LENGTH:,}"
        return f"the id {brief(repr(name))} has {size}."
    if "\ufffd" in name:
        return f"the id {brief(repr(name))} is not UTF-8: save the file as UTF-8."
    if not name.isprintable():
        return f"the id {brief(repr(name))} has an unprintable character."
    return None


def open_text(path: Path) -> Text:
    """Open a file for its one reading."""
    return _peeked_pipes.pop(Path(path), None) or Text(Path(path))


def can_reopen(path: Path) -> bool:
    """Tell whether a second reading starts afresh. On macOS, one of standard input does not."""
    return path.is_file() and path.parent not in (Path("/dev"), Path("/dev/fd"))


def peek(path: Path) -> list[str]:
    """Return a file's first lines. A pipe is kept open, so `open_text` still gets all of it."""
    text = open_text(path)
    if not can_reopen(text.path):
        _peeked_pipes[text.path] = text
    return text.head
