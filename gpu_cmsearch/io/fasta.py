"""Protein sequences in FASTA."""

import logging
import re
import string
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_PROTEINS, MAX_SEQUENCE_LENGTH
from gpu_cmsearch.io.text import Text, open_text, peek

logger = logging.getLogger(__name__)

# Gaps, stops, and the spaces and numbers of a sequence pasted from a web page.
_NOT_RESIDUES = str.maketrans("", "", "-.*\xa0" + string.whitespace + string.digits)
_COMMENT = re.compile(r"^[;#].*", re.MULTILINE)
_INDENTED_HEADER = re.compile(rb"^[ \t\xef\xbb\xbf]+>", re.MULTILINE)
_TITLE_LINES = 6  # Fewer than stand above the first `>` of an .hhr file.
_SHORTEST_DNA = 100  # A peptide may well be made of A, C, G and T alone.


def is_fasta(path: Path) -> bool:
    """Tell whether `path` is FASTA rather than hits. A pipe can still be read afterwards."""
    if Path(path).is_dir():
        return False
    lines = (line.strip() for line in peek(path))
    start = islice((line for line in lines if line and line[0] not in ";#"), _TITLE_LINES)
    return any(line.startswith(">") for line in start)


def read_fasta(path: Path) -> dict[str, str]:
    """Return each record's residues in upper case, by the first word of its header, in order."""
    return dict(fasta_records(path))


def fasta_records(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the ids and sequences of `read_fasta`. Only the ids are kept in memory.

    Gaps and stops are dropped. Empty records, DNA and exact repeats are skipped with a warning.
    """
    text = open_text(path)
    text.blocks = (
        block._replace(data=_INDENTED_HEADER.sub(b">", block.data))
        if block.data.count(b">") != block.data.count(b"\n>") + block.data.startswith(b">")
        else block
        for block in text.blocks
    )
    if not any(line.lstrip().startswith(">") for line in text.head):
        raise InputError(f"{path} is not FASTA: no line at its start begins with '>'.")
    records = text.records(b">")
    if re.search(r"^[A-Za-z]{20,}$", next(records)[1], re.MULTILINE):
        raise text.error(1, "residues come before the first '>' header.")
    seen: dict[str, int] = {}
    for line, record in records:
        header, _, body = record[1:].partition("\n")
        name = text.check_id(line, "".join(header.split(maxsplit=1)[:1]))
        residues = _residues(text, line, name, body)
        if reason := _reason_to_skip(residues, seen.get(name)):
            logger.warning("%s, line %d: skipped %s: %s.", path, line, name, reason)
        elif name in seen:
            raise text.error(line, f"the id {name} is used twice, for different sequences.")
        elif len(seen) == MAX_PROTEINS:
            raise LimitError(f"{path} has more than {MAX_PROTEINS:,} sequences.")
        else:
            seen[name] = hash(residues)
            yield name, residues
    if not seen:
        raise InputError(f"{path} has no protein sequence.")


def _residues(text: Text, line: int, name: str, body: str) -> str:
    residues = body.replace("\n", "")
    if not (residues.isascii() and residues.isalpha()):
        body = _COMMENT.sub("", body)
        residues = body.translate(_NOT_RESIDUES)
        if bad := re.search(r"[^A-Za-z]", residues):
            line += 1 + body.count("\n", 0, body.index(bad[0]))
            raise text.error(line, f"{bad[0]!r} in {name} is not an amino acid.")
    if len(residues) > MAX_SEQUENCE_LENGTH:
        raise LimitError(
            f"{text.path}, line {line}: {name} has {len(residues):,} residues; "
            f"the limit is {MAX_SEQUENCE_LENGTH:,}."
        )
    return residues.upper()


def _reason_to_skip(residues: str, earlier: int | None) -> str | None:
    if not residues:
        return "it has no residues"
    if hash(residues) == earlier:
        return "it repeats an earlier record"
    if len(residues) >= _SHORTEST_DNA and not residues.strip("ACGTUN") and len(set(residues)) > 3:
        return "it is DNA or RNA, so translate it first"
    return None


def described_records(paths: Sequence[Path]) -> Iterator[tuple[str, str, str]]:
    """Yield each id, sequence and description."""
    return ((*record, "") for path in paths for record in fasta_records(path))
