"""Chooses the reader for a file of sequences, by its content and its name."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.records import Aligned, headed
from gpu_cmsearch.io.sequence_formats import BARE, FASTA, HMMER, UNREAD, sequence_format
from gpu_cmsearch.io.text import Text

_A3M_ENDINGS, _ALIGNED_ENDINGS = (".a3m", ".a2m"), (".afa", ".afasta", ".aln", ".msa")


def records_of(text: Text, aligned: bool) -> tuple[Iterable[Aligned], bool]:
    """Return a file's records, and whether each stands for an alignment.

    Args:
        aligned: FASTA with gaps is an alignment, whatever the file's name.
    """
    form = sequence_format(text.head)
    if form is None and any(line.lstrip().startswith(">") for line in text.head):
        form = FASTA
    if form is None:
        raise InputError(f"{text.path} is not FASTA: no line at its start begins with '>'.")
    if form in UNREAD:
        raise InputError(f"{text.path} is {form}, which is not read: {UNREAD[form]}.")
    if form == BARE:
        from gpu_cmsearch.io import bare

        return ((*record, []) for record in bare.records(text)), False
    is_a3m, by_name = (_ends_in(text.path, ends) for ends in (_A3M_ENDINGS, _ALIGNED_ENDINGS))
    if form == FASTA and all(map(_is_plain, text.head)) and not (is_a3m or by_name or aligned):
        return _fasta(text), False
    from gpu_cmsearch.io.alignments import a3m, hmms, interleaved

    if form != FASTA:
        return hmms.records(text) if form == HMMER else interleaved.records(text, form), True
    _restore(text)
    if is_a3m or a3m.is_a3m(text):
        return a3m.records(text, insertions=True), True
    if by_name or (aligned and a3m.has_gaps(text)):
        return a3m.records(text, insertions=False), True
    return _fasta(text), False


def _fasta(text: Text) -> Iterator[Aligned]:
    for line, record in headed(text)[1]:
        header, _, body = record.partition("\n")
        yield line, header[1:], body, []


def _is_plain(line: str) -> bool:
    if line.startswith(">"):
        return not line.lower().startswith((">ss_", ">sa_", ">aa_"))
    return not line or (line.isalpha() and (line.isupper() or line.islower()))


def _ends_in(path: Path, endings: tuple[str, ...]) -> bool:
    return any(suffix.lower() in endings for suffix in path.suffixes[-2:]) and (
        path.suffix.lower() not in (".fasta", ".fa", ".faa", ".fas")
    )


def _restore(text: Text) -> None:
    """Take off the quotes and empty cells that a spreadsheet has added to the lines."""
    first = next(i for i, line in enumerate(text.head) if ">" in line)
    lines = [line.strip() for line in text.head[first:]]
    padded = (re.fullmatch(r'"?[A-Za-z*:.-]++"?([,;])+|"*(,)[",]*', line) for line in lines)
    separator = next((match[1] or match[2] for match in padded if match), None)
    if separator or any(line.startswith('"') for line in lines):
        from gpu_cmsearch.io import resaved

        separator = separator or ("\t" if any('"\t' in line for line in text.head) else ",")
        repair = partial(resaved.from_cells, separator=separator)
        resaved.apply(text, lambda line: repair(line.lstrip()))
