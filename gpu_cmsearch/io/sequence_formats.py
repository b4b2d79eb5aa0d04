"""Tells from a file's first lines which format of sequences it is in, if any."""

import re
from collections.abc import Sequence
from itertools import islice

FASTA, BARE, STOCKHOLM, CLUSTAL = "FASTA", "bare", "Stockholm", "Clustal"
HMMER = "HMMER3"

_TO_FASTA = "save its proteins as FASTA"
UNREAD = {
    "GenBank or GenPept": _TO_FASTA,
    "EMBL or UniProt text": _TO_FASTA,
    "FASTQ": "translate its reads, and save the proteins as FASTA",
    "a HMMER2 profile": "convert it with `hmmconvert`",
    "an HH-suite profile": "give its A3M alignment, or the .hhr report of a search with it",
    "an MSF alignment": _TO_FASTA,
    "a NEXUS file": _TO_FASTA,
    "a PHYLIP alignment": _TO_FASTA,
}
"""The formats that are only named, and what to do about each."""

_FIRST_LINES = {
    STOCKHOLM: r"(?i)# ?STOCKHOLM\s+\d",
    CLUSTAL: r"(?i)CLUSTAL ?(?:[WXO2]\b|format|multiple|$)"
    r"|(?:MUSCLE|PROBCONS|MSAPROBS|Kalign)\b.* multiple sequence alignment",
    "GenBank or GenPept": r"LOCUS {2,}\S.* (?:aa|bp)\b",
    "EMBL or UniProt text": r"ID   \S.* (?:AA|BP)\.$",
    HMMER: r"HMMER3/",
    "a HMMER2 profile": r"HMMER2\.",
    "an HH-suite profile": r"HHsearch \d\.\d$",
    "an MSF alignment": r"!!(?:AA|NA)_MULTIPLE|PileUp$|.{0,200}\bMSF: +\d+ +Type:",
    "a NEXUS file": r"(?i)#NEXUS$",
}
_TITLE_LINES = 6  # Fewer than stand above the first `>` of an .hhr file.
_SHORTEST_BARE = 10
# Letters in one word or in tens, with the position numbers that web pages add.
_RESIDUE_LINE = r"(?:\d+\s+)?(?:(?:[A-Za-z]{10} +)*[A-Za-z*:.-]+)(?:\s+\d+)?|[\d ]+|//"


def sequence_format(head: Sequence[str]) -> str | None:
    """Name the format. `FASTA` stands for all that have `>` headers: A3M, A2M and PIR too."""
    lines = [line for line in (line.strip(' \t"\ufeff') for line in head) if line.strip(",; \t")]
    if not lines:
        return None
    if lines[0][0] == ">":
        return FASTA
    start = list(islice((line for line in lines if line[0] not in ";#"), _TITLE_LINES))
    if any(line[0] == ">" for line in start) and not lines[0].startswith("HHsearch "):
        if len(start) > 2 and start[0][0] == "@" and start[2][0] == "+":
            return "FASTQ"
        return FASTA
    for line in lines[:_TITLE_LINES]:
        for name, pattern in _FIRST_LINES.items():
            if re.match(pattern, line.rstrip(',;\t"')):
                return name
    if len(start) > 2 and start[0][0] == "@" and start[1].isalpha() and start[2][0] == "+":
        return "FASTQ"
    if re.fullmatch(r"\d+ +\d+", lines[0]) and re.search(r"[A-Za-z-]{10}", "".join(lines[1:2])):
        return "a PHYLIP alignment"
    return BARE if _is_bare([line for line in lines if line[0] not in ";#"]) else None


def is_residue_line(line: str) -> bool:
    """Tell whether a line can be part of a sequence that has no header."""
    return re.fullmatch(_RESIDUE_LINE, line.strip()) is not None


def _is_bare(lines: Sequence[str]) -> bool:
    """One line may be something else: a header that has lost its `>`."""
    lines = [line.rstrip(',;\t"') for line in lines]
    if lines and not is_residue_line(lines[0]):
        lines = lines[1:]
    if not all(map(is_residue_line, lines)):
        return False
    words = (word for line in lines for word in re.findall(r"[A-Z]+|[a-z]+", line))
    return any(len(word) >= _SHORTEST_BARE for word in words)
