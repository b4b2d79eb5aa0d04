"""One sequence with no header, as pasted from a web page."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.io.records import MAX_RECORD_BYTES, Record, too_long
from gpu_cmsearch.io.sequence_formats import is_residue_line
from gpu_cmsearch.io.text import Text

logger = logging.getLogger(__name__)

_WRAPPED_AT = range(30, 101)


def file_id(path: Path) -> str:
    """Name a sequence by its file, or `query` if it comes from a pipe."""
    if not path.is_file() or path.parts[1:2] in (("dev",), ("proc",)):
        return "query"
    return stem_id(path)


def stem_id(path: Path) -> str:
    name = re.sub(r"(?i)(\.[a-z][a-z\d]*)?(\.(gz|bz2|xz|zstd?))?$", "", path.name, count=1)
    return "_".join(name.split()) or "query"


def records(text: Text) -> Iterator[Record]:
    """Yield the file's one record. Lines that are not wrapped evenly may be several: an error."""
    name, rows, size = file_id(text.path), [], 0
    for number, line in enumerate(text.lines(), 1):
        size += len(line)
        if size > MAX_RECORD_BYTES:
            raise too_long(text, 1, name, f"over {MAX_RECORD_BYTES:,} characters")
        line = line.strip().rstrip(",;").strip('"')
        if line[:1] in ("", "#", ";"):
            continue
        if not is_residue_line(line):
            raise text.error(number, "a sequence's header must begin with '>', on the first line.")
        if row := re.sub(r"[\d\s/]", "", line):
            rows.append(row)
        if len(rows) > MAX_SEQUENCE_LENGTH:
            raise too_long(text, 1, name, f"over {MAX_SEQUENCE_LENGTH:,} lines")
    *widths, last = (len(row.rstrip("*")) for row in rows)
    if widths and not _is_wrapped(widths, last):
        raise InputError(
            f"{text.path} has no '>' line, and its lines may be several sequences: "
            "put a header such as '>name' above each sequence."
        )
    logger.info("%s has no '>' line: read it as one sequence, %s.", text.path, name)
    yield 1, name, "".join(rows)


def _is_wrapped(widths: list[int], last: int) -> bool:
    width = widths[0]
    if set(widths) != {width} or last > width:
        return False
    is_usual = width in _WRAPPED_AT or (width > _WRAPPED_AT[-1] and width % 10 == 0)
    return is_usual or (len(widths) > 1 and last < width)
