"""Text cut at its `>` headers, and the residues in it: what FASTA, A3M and PIR have in common."""

import re
import string
from collections.abc import Iterator

from gpu_cmsearch.core.errors import LimitError
from gpu_cmsearch.core.families import Family
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH, brief
from gpu_cmsearch.io.text import Block, Text

Record = tuple[int, str, str]
"""A record's line, its header without the `>`, and the text of its sequence."""

Aligned = tuple[int, str, str, list[Family]]
"""The same for an alignment's first row, and then the family of each of its chains."""

NUCLEIC = " mol:na "  # In the headers of the PDB's pdb_seqres.txt.
MAX_RECORD_BYTES = 4 << 20  # Room for the longest sequence, however it is spaced and numbered.

# Gaps, stops, and the spaces and numbers of a sequence pasted from a web page.
_NOT_RESIDUES = str.maketrans("", "", "-.~*\xa0" + string.whitespace + string.digits)
# Plain FASTA needs none of these, so they are not compiled on import.
_COMMENT = r"(?m)^[ \t]*[;#].*"
_INDENTED_HEADER = rb"(?m)^[ \t\xef\xbb\xbf]+>"
_PROSE = r"[A-Z][a-z]+:\s|[a-z]: +[A-Z\d]"


def headed(text: Text) -> tuple[str, Iterator[tuple[int, str]]]:
    """Return what stands above the first header, and then each record's line and whole text."""
    text.blocks = _bounded(text, text.blocks)
    records = text.records(b">")
    above = next(records)[1]
    if above and re.search(r"^[A-Za-z]{20,}$", above, re.MULTILINE):
        raise text.error(1, "residues come before the first '>' header.")
    return above, records


def chains(text: Text, line: int, name: str, body: str) -> list[str]:
    """Return a record's residues: several sequences if it joins chains with `:`, like ColabFold."""
    if ";" in body or "#" in body:
        body = re.sub(_COMMENT, "", body)
    residues = body.translate(_NOT_RESIDUES)
    others = "[^A-Za-z]" if ":" in residues and re.search(_PROSE, body) else "[^A-Za-z:]"
    if bad := re.search(others, residues):
        line += 1 + body.count("\n", 0, body.index(bad[0]))
        raise text.error(line, f"{bad[0]!r} in {brief(name)} is not an amino acid.")
    return [chain for chain in residues.split(":") if chain] or [""]


def too_long(text: Text, line: int, name: str, size: str) -> LimitError:
    """Return the error for a sequence past the limit."""
    return LimitError(
        f"{text.path}, line {line}: {brief(name)} has {size}; "
        f"the limit is {MAX_SEQUENCE_LENGTH:,} residues."
    )


def _bounded(text: Text, blocks: Iterator[Block]) -> Iterator[Block]:
    """Unindent headers, and stop at a record that is far too long, while little of it is held."""
    last, start, size = Block(b"", 1), 0, 0  # The latest header is in `last`, at `start`.
    for block in blocks:
        data = block.data
        if data.count(b">") != data.count(b"\n>") + data.startswith(b">"):
            data = re.sub(_INDENTED_HEADER, b">", data)
        at = data.rfind(b"\n>") + 1
        if at or data.startswith(b">"):
            last, start, size = Block(data, block.line), at, len(data) - at
        elif (size := size + len(data)) > MAX_RECORD_BYTES:
            header = last.data[start + 1 :].partition(b"\n")[0].decode(errors="replace")
            if NUCLEIC not in header:
                line = last.line + last.data.count(b"\n", 0, start)
                name = "".join(header.split()[:1]) or "the record"
                raise too_long(text, line, name, f"over {MAX_RECORD_BYTES:,} characters")
            data = b"\n" * data.count(b"\n")
        yield Block(data, block.line)
