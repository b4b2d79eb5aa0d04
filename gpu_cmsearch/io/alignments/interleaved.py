"""Stockholm and Clustal, whose rows may be continued in later blocks."""

import re
from collections import Counter
from collections.abc import Iterator

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH
from gpu_cmsearch.io.alignments.rows import CONSENSUS, PREDICTION, AlignedRows, cells_of, check_size
from gpu_cmsearch.io.records import Aligned, too_long
from gpu_cmsearch.io.sequence_formats import CLUSTAL, STOCKHOLM
from gpu_cmsearch.io.text import Text

_CLUSTAL_BANNER = re.compile(r"CLUSTAL\b(?!\s+\S+$)|.* multiple sequence alignment", re.IGNORECASE)


class _Alignment:
    """Rows by their name, and by how many before them in their block have that name too."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self.rows: dict[tuple[str, int], tuple[int, bytearray]] = {}
        self.block: Counter[str] = Counter()
        self.fields: dict[str, str] = {}
        self._notes: dict[str, tuple[int, str]] = {}
        self._descriptions: dict[str, str] = {}
        self._cells = self._residues = 0

    def describe(self, name: str, description: str) -> None:
        if len(self._descriptions) < 10:
            self._descriptions.setdefault(name, description)

    def note(self, line: int, name: str, cells: str) -> None:
        line, before = self._notes.get(name, (line, ""))
        self._notes[name] = line, before + cells

    def add(self, line: int, name: str, *words: str) -> None:
        if PREDICTION.match(name):
            return self.note(line, name.lower(), words[0])
        if CONSENSUS.match(name):
            return None
        key, cells = (name, self.block.get(name, 0)), cells_of("".join(words), insertions=False)
        self.block[name] = key[1] + 1
        first, row = self.rows.setdefault(key, (line, bytearray()))
        row += cells
        self._cells += len(cells)
        if key == next(iter(self.rows)):
            self._residues += len(cells) - cells.count(b"-")
            if self._residues > MAX_SEQUENCE_LENGTH:
                raise too_long(self._text, first, name, f"{self._residues:,} residues or more")
        return check_size(self._text, line, len(self.rows), self._cells)

    def record(self) -> Aligned:
        rows, ((name, _), (line, first)) = AlignedRows(self._text), next(iter(self.rows.items()))
        for key in list(self.rows):
            at, cells = self.rows.pop(key)
            rows.add(at, key[0], bytes(cells))
        rows.notes, body = self._notes, first.decode()
        header = f"{name} {self._descriptions.get(name, '')}"
        if "AC" in self.fields and rows.width:  # A published family, whose first row is any member.
            header = f"{self.fields.get('ID', self.fields['AC'])} {self.fields.get('DE', '')}"
            body = rows.filled()[1]
        else:
            rows.check_first(name)
        return (
            line,
            header,
            body,
            [rows.family(body)] if body.strip("-") and ":" not in body else [],
        )


def records(text: Text, form: str) -> Iterator[Aligned]:
    found, started = _Alignment(text), False
    for number, line in enumerate(text.lines(), 1):
        line = line.strip(' \t\n\0"\ufeff').rstrip(",;")
        words = line.split()
        starts = (
            line[:30].upper().replace(" ", "").startswith("#STOCKHOLM")
            if form == STOCKHOLM
            else _CLUSTAL_BANNER.match(line[:200]) and not line.startswith("#")
        )
        if starts and found.rows and form == STOCKHOLM:
            raise text.error(number, "the Stockholm alignment above this one has no '//' line.")
        if starts or line == "//":
            if found.rows:
                yield found.record()
            found, started = _Alignment(text), True
        elif not line.strip("*:. \t") or line.startswith("#=GC"):
            found.block.clear()
            if words[1:2] == ["SS_cons"] and len(words) == 3:
                found.note(number, "ss_dssp", words[2])
        elif line.startswith("#"):
            if words[0] == "#=GS" and words[2:3] == ["DE"]:
                found.describe(words[1], " ".join(words[3:]))
            elif words[0] == "#=GF" and words[2:] and words[1] in ("ID", "AC", "DE"):
                found.fields.setdefault(words[1], " ".join(words[2:]))
        elif started and len(words) > 1:
            found.add(number, *words)
        elif started:
            raise text.error(number, f"this row of a {form} alignment lacks its name or residues.")
    if found.rows and form != CLUSTAL:
        raise text.cut_short("a Stockholm alignment ends with '//', which is missing")
    if found.rows:
        yield found.record()
    if not started:
        raise InputError(f"{text.path} lacks the first line of a {form} alignment.")
