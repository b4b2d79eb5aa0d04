"""PIR (NBRF) entries, Modeller's too: `>P1;id`, a line of title, and residues up to a `*`."""

import re

from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.records import NUCLEIC, Record
from gpu_cmsearch.io.text import Text

_HEADER = re.compile(r"(?:([PF]1|XX)|[DR][LC]|N[13]);\s*(.*)", re.IGNORECASE)
_ANNOTATION = re.compile(r"^[ \t]*[A-Z];.*", re.MULTILINE)
_RESIDUES = re.compile(r"[A-Z./-]{20,}|[a-z./-]{20,}|(?:[A-Z./-]{10} +){2,}[A-Z./-]*")
_WORDS = re.compile(r"[A-Z][a-z]|:")


def as_fasta(text: Text, line: int, header: str, body: str) -> Record:
    """Move an entry's title to its header. A record that is not PIR is returned as it is."""
    if not (match := _HEADER.fullmatch(header.strip())):
        return line, header, body
    lines = _ANNOTATION.sub("", body).split("\n")
    at, *below = [i for i, row in enumerate(lines) if row.strip()] or [0]
    title = lines[at].strip()
    if not below or _RESIDUES.fullmatch(title) or (at and not _WORDS.search(title)):
        title = ""  # It is empty, or left out.
    else:
        lines[at] = ""
    residues, stop, rest = "\n".join(lines).rpartition("*")
    if not stop and not title and not _WORDS.search(rest):
        return line, header, body
    if not stop:
        raise text.error(line, f"the PIR entry {brief(match[2])} does not end with '*'.")
    kind = " " if match[1] else NUCLEIC
    return line, f"{match[2]}{kind}{title}" if match[2] else "", residues.replace("/", ":")
