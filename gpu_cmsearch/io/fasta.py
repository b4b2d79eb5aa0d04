"""Protein sequences: FASTA, and through their own modules PIR, alignments and bare residues."""

import logging
from collections.abc import Container, Iterable, Iterator, Sequence
from pathlib import Path

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import Family, unpack
from gpu_cmsearch.core.limits import MAX_PROTEINS, MAX_SEQUENCE_LENGTH, brief, one_line
from gpu_cmsearch.io.records import NUCLEIC, chains, too_long
from gpu_cmsearch.io.sequence_formats import sequence_format
from gpu_cmsearch.io.sequence_records import records_of
from gpu_cmsearch.io.structure_names import is_collection
from gpu_cmsearch.io.text import Text, can_reopen, open_text, peek

logger = logging.getLogger(__name__)

_SHORTEST_DNA = 100  # A peptide may well be made of A, C, G and T alone.
_EMPTY = "it has no residues"
_REPEAT = "it repeats an earlier record"
_DNA = "it is DNA or RNA, so translate it first"
_MARKED_NUCLEIC = "it is a nucleic acid"
_EXAMPLES = 3
_NO_NAMES = "101", "query"  # What ColabFold and AlphaFold 3 call the first row of every alignment.


def is_fasta(path: Path) -> bool:
    """Tell whether `path` holds sequences rather than hits. A pipe can still be read afterwards."""
    if is_collection(Path(path)):
        from gpu_cmsearch.io.folders import holds_sequence_files

        return holds_sequence_files(Path(path))
    return sequence_format(peek(path)) is not None


def read_fasta(path: Path) -> dict[str, str]:
    """Return each record's residues in upper case, by the first word of its header, in order.

    PIR and a sequence with no header are read too, and folders and archives of files. An
    alignment is its first protein row, and an HMM its consensus, each as a `Family`.
    """
    return {name: residues for name, residues, _ in _sequences(path, _Seen())}


def read_alignments(*paths: Path | str) -> dict[str, str]:
    """Like `read_fasta`, where FASTA with gaps is an alignment, whatever the file's name."""
    return {name: family for name, family, _ in described_records([*map(Path, paths)], True)}


def described_records(
    paths: Sequence[Path], aligned: bool = False
) -> Iterator[tuple[str, str, str]]:
    """Yield the ids and sequences of several files, and the rest of each header as one line.

    Gaps and stops are dropped. Empty records, DNA and exact repeats are skipped with a warning.
    """
    seen = _Seen()
    for path in paths:
        for name, residues, rest in _sequences(path, seen, aligned):
            yield name, residues, rest and one_line(rest)


class _Seen:
    """By id, the hash of each sequence so far, and the depth of each one's deepest alignment."""

    def __init__(self) -> None:
        self.hashes: dict[str, int] = {}
        self.depths: dict[str, float] = {}

    def is_deeper(self, name: str, sequence: str) -> bool:
        """Note an alignment, and tell whether it is the deepest of its id."""
        depth = float(unpack(sequence.columns)[1].mean()) if isinstance(sequence, Family) else 1
        if deeper := depth > self.depths.get(name, 1):
            self.depths[name] = depth
        return deeper


class _Notes:
    """What there is to say about a file, gathered so that it is said once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.skipped: dict[str, int] = {}
        self._examples: dict[str, list[str]] = {}
        self.gapped = self.complexes = 0

    def skip(self, name: str, reason: str) -> None:
        count = self.skipped[reason] = self.skipped.get(reason, 0) + 1
        if count <= _EXAMPLES:
            self._examples.setdefault(reason, []).append(brief(name))

    def skips(self) -> str:
        parts = []
        for reason, count in self.skipped.items():
            more = f" and {count - _EXAMPLES:,} more" if count > _EXAMPLES else ""
            parts.append(f"skipped {', '.join(self._examples[reason])}{more}: {reason}")
        return "; ".join(parts)

    def tell(self, records: int) -> None:
        if self.skipped:
            logger.warning("%s: %s.", self._path, self.skips())
        if self.gapped and records > 1:
            logger.info(
                "%s has rows with gaps: read each as a separate sequence, without them. To search "
                "with them as one alignment, end the file's name in .afa.",
                self._path,
            )
        if self.complexes:
            logger.info("%s: the chains of a complex are read as ID_1, ID_2 and so on.", self._path)


def _count_ahead(path: Path, count: int) -> None:
    """Refuse too many records before any is kept. Counting is far faster than reading."""
    for block in Text(path).blocks:
        count += block.data.count(b"\n>") + block.data.startswith(b">")
        if count > MAX_PROTEINS:
            raise _too_many(path)


def _too_many(path: Path) -> LimitError:
    return LimitError(f"{path} has more than {MAX_PROTEINS:,} sequences.")


def _sequences(path: Path, seen: _Seen, aligned: bool = False) -> Iterator[tuple[str, str, str]]:
    """Yield each id, sequence and rest of a header.

    Of one sequence's alignments in a folder or an archive, the deepest is taken. With `aligned`,
    one that is deeper than an earlier file's comes under the same id again.
    """
    records: Iterable[tuple[str, str, str]]
    if is_collection(Path(path)):
        from gpu_cmsearch.io.folders import texts_in

        found = dict[str, tuple[str, str, str]]()
        for text, name in texts_in(Path(path)):
            for record in _of_file(text, seen, name, seen.hashes if aligned else found):
                found[record[0]] = record
        records = found.values()
    elif aligned:
        from gpu_cmsearch.io.bare import file_id

        records = _of_file(open_text(path), seen, file_id(Path(path)), seen.hashes)
    else:
        records = _of_file(open_text(path), seen, "", ())
    count, some = 0, ""
    for record in records:
        if isinstance(record[1], Family):
            count, some = count + 1, some or brief(record[0])
        yield record
    if count:
        what = f"one alignment or HMM, {some}" if count == 1 else f"{count:,} alignments or HMMs"
        logger.info("%s holds %s.", path, what)


def _of_file(
    text: Text, met: _Seen, own_id: str, replaceable: Container[str]
) -> Iterator[tuple[str, str, str]]:
    """Read one file. If it has an `own_id`, gaps make an alignment, which may take that id."""
    seen, aligned, again = met.hashes, bool(own_id), False
    path, notes, before = text.path, _Notes(text.path), len(seen)
    records, is_alignment = records_of(text, aligned)
    if not is_alignment and can_reopen(path) and path.stat().st_size > MAX_PROTEINS:
        _count_ahead(path, before)
    for line, header, body, families in records:
        if header[2:3] == ";":
            from gpu_cmsearch.io.pir import as_fasta

            line, header, body = as_fasta(text, line, header, body)
        words = header.split(None, 1)
        name = text.check_id(line, words[0] if words else "")
        rest = words[1] if len(words) > 1 else ""
        if NUCLEIC in header:
            notes.skip(name, _MARKED_NUCLEIC)
            continue
        residues = body.replace("\n", "")
        if is_alignment and name.lower() in _NO_NAMES and own_id:
            name = text.check_id(line, own_id)
        if (
            is_alignment
            and not own_id
            and name.isdecimal()
            and (name in seen or f"{name}_1" in seen)
        ):
            name = _renamed(text, name)
        found: Iterable[tuple[str, str]] = ((name, residues),)
        if not (residues.isascii() and residues.encode().isalpha()):
            found = _chains(text, line, name, body, notes)
            notes.gapped += not is_alignment and "-" in residues
        for name, residues in found:
            if (size := len(residues)) > MAX_SEQUENCE_LENGTH:
                raise too_long(text, line, name, f"{size:,} residues")
            residues = residues.upper()
            if families:
                residues = next((family for family in families if family == residues), residues)
            if not size:
                notes.skip(name, _EMPTY)
            elif size >= _SHORTEST_DNA and not residues.strip("ACGTUN") and len(set(residues)) > 3:
                notes.skip(name, _DNA)
            elif name not in seen:
                if len(seen) == MAX_PROTEINS:
                    raise _too_many(path)
                seen[name] = hash(residues)
                met.is_deeper(name, residues)
                yield name, residues, rest
            elif seen[name] == hash(residues):
                again, deeper = True, met.is_deeper(name, residues)
                if deeper and name in replaceable:
                    yield name, residues, rest
                elif deeper:
                    raise text.error(
                        line,
                        f"{brief(name)} came earlier, with a shallower alignment or none: give "
                        "only one of the two.",
                    )
                elif name not in met.depths or name not in replaceable:
                    notes.skip(name, _REPEAT)
            else:
                also = ", here or in an earlier file" if before else ""
                raise text.error(
                    line, f"the id {brief(name)} is used twice{also}, for different sequences."
                )
    if len(seen) == before and not again:
        why = f" ({notes.skips()})" if notes.skipped else ""
        raise InputError(f"{path} has no protein sequence{why}.")
    notes.tell(len(seen) - before)


def _chains(text: Text, line: int, name: str, body: str, notes: _Notes) -> list[tuple[str, str]]:
    found = chains(text, line, name, body)
    if len(found) == 1:
        return [(name, found[0])]
    notes.complexes += 1
    return [(text.check_id(line, f"{name}_{i}"), chain) for i, chain in enumerate(found, 1)]


def _renamed(text: Text, number: str) -> str:
    """ColabFold calls the query of every alignment 101."""
    from gpu_cmsearch.io.bare import file_id

    name = f"{file_id(text.path)}_{number}"
    logger.warning("%s: the id %s is taken, so its query is %s.", text.path, number, brief(name))
    return text.check_id(1, name)
