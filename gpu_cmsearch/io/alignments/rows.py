"""The rows of one alignment, whatever its format, and the family that they make."""

import logging
import re
import string

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import COIL, HELIX, STATES, STRAND, Family
from gpu_cmsearch.core.limits import MAX_ALIGNMENT_CELLS, MAX_ALIGNMENT_ROWS, brief
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.io.text import Text
from gpu_cmsearch.profiles.counting import count

PREDICTION = re.compile(r"(?:ss|sa|aa)_(?:pred|conf|dssp|cons)(?:\s|$)", re.IGNORECASE)
CONSENSUS = re.compile(r"(?:\S*[_-])?consensus(?:[/_]\S*)?(?:\s|$)", re.IGNORECASE)
SURE = 0.95
"""The chance of a state that was read off a structure."""

logger = logging.getLogger(__name__)

_SAMPLED_ROWS, _LEAST_COVERED = 2000, 0.7
_SPACING = (string.whitespace + string.digits + "*\0").encode() + b"\xc2\xa0"
_INSERTIONS = string.ascii_lowercase.encode() + b"."
_GAPS = bytes.maketrans(b".~_", b"---")
_ALLOWED = string.ascii_uppercase.encode() + b"-:"
_CODES = Sequences.of([bytes(range(128)).decode()]).codes.tobytes().ljust(256)
_STATES = {HELIX: "HGI", STRAND: "EB", COIL: "CTSLP~"}
_USUAL_CONFIDENCE, _LEAST_CHANCE, _CHANCE_A_POINT = 6, 0.42, 0.06  # Of PSIPRED's 0 to 9.


def cells_of(row: str, insertions: bool) -> bytes:
    """Return a row's cells, in upper case. With `insertions`, lower case is in no column."""
    if insertions:
        return row.encode().translate(None, _SPACING + _INSERTIONS)
    return row.encode().translate(_GAPS, _SPACING).upper()


def states_of(letters: str, chances: NDArray | float) -> NDArray[np.float64]:
    """Return (letters, `STATES`) from DSSP's or PSIPRED's letters, with zeros for any other."""
    codes = np.frombuffer(letters.upper().encode("ascii", "replace"), np.uint8)
    named = np.stack([np.isin(codes, list(_STATES[s].encode())) for s in range(STATES)], axis=1)
    chances = np.reshape(chances, (-1, 1))
    return np.where(named, chances, (1 - chances) / 2) * named.any(axis=1, keepdims=True)


class AlignedRows:
    """Rows of one width.

    Attributes:
        notes: The line and the cells of `ss_pred`, `ss_conf` and `ss_dssp`, if it has them.
    """

    def __init__(self, text: Text) -> None:
        self._text, self._cells = text, bytearray()
        self.count = self.width = self._line = 0
        self.notes: dict[str, tuple[int, str]] = {}

    def add(self, line: int, name: str, cells: bytes) -> None:
        if not self.count:
            self.width, self._line = len(cells), line
        elif len(cells) != self.width:
            raise self.ragged(line, name, len(cells))
        if others := cells.translate(None, _ALLOWED):
            sign = others.decode(errors="replace")[0]
            raise self._text.error(line, f"{sign!r} in {_first_word(name)} is not an amino acid.")
        self._cells += cells
        self.count += 1
        check_size(self._text, line, self.count, len(self._cells))

    def ragged(self, line: int, name: str, width: int, advice: str = "") -> InputError:
        return self._text.error(
            line,
            f"the alignment is ragged: the row {_first_word(name)} has {width:,} columns, and the "
            f"first, on line {self._line}, has {self.width:,}.{advice}",
        )

    def first_with_residues(self, start: int, end: int) -> str:
        """Return the cells of the first row that has a residue between two columns, or ""."""
        rows = (self._cells[at + start : at + end] for at in range(0, len(self._cells), self.width))
        return next((row.decode() for row in rows if row.strip(b"-")), "")

    def filled(self) -> tuple[float, str]:
        """Return the share of the well-filled columns in which the first row has a residue.

        Also return the cells of the row that has the most of them.
        """
        cells = np.frombuffer(self._cells, np.uint8).reshape(self.count, self.width)[:_SAMPLED_ROWS]
        present = cells != ord("-")
        counts = present[:, present.mean(axis=0) >= 0.5].sum(axis=1)
        return counts[0] / max(counts.max(), 1), cells[counts.argmax()].tobytes().decode()

    def check_first(self, name: str) -> None:
        """Warn if the first row is a fragment."""
        if self.count > 2 and self.width and (share := self.filled()[0]) < _LEAST_COVERED:
            logger.warning(
                "%s: the first row, %s, has only %s of the well-filled columns, and the "
                "others are left out. To use them, put a whole sequence first.",
                *(self._text.path, _first_word(name), f"{share:.0%}"),
            )

    def family(self, first: str, start: int = 0) -> Family:
        """Return the family of the residues of `first`, whose cells begin at the column `start`.

        Args:
            first: With its gaps. Lower case is in no column.
        """
        signs = np.frombuffer(first.encode(), np.uint8)
        inserted, is_residue = signs >= ord("a"), signs != ord("-")
        columns = (start + np.cumsum(~inserted) - 1)[is_residue].clip(0)
        inserted, sequence = inserted[is_residue], first.replace("-", "").upper()
        cells = np.frombuffer(self._cells, np.uint8).reshape(self.count, self.width)
        rows = np.empty((self.count, len(columns)), np.uint8)
        for at in range(0, self.count, 4096):
            some = cells[at : at + 4096].take(columns, axis=1).tobytes().translate(_CODES)
            rows[at : at + 4096] = np.frombuffer(some, np.uint8).reshape(-1, len(columns))
        rows[:, inserted] = UNKNOWN
        rows[0, inserted] = Sequences.of([sequence]).codes[inserted]
        return Family.of(sequence, *count(rows), self._states()[columns] * ~inserted[:, None])

    def _states(self) -> NDArray[np.float64]:
        for name, (line, cells) in self.notes.items():
            if len(cells) != self.width:
                raise self.ragged(line, name, len(cells))
        blank = 0, "-" * self.width
        digits = self.notes.get("ss_conf", blank)[1]
        points = np.array([int(d) if d.isdecimal() else _USUAL_CONFIDENCE for d in digits])
        chances = _LEAST_CHANCE + _CHANCE_A_POINT * points
        predicted = states_of(self.notes.get("ss_pred", blank)[1], chances)
        seen = states_of(self.notes.get("ss_dssp", blank)[1], SURE)
        return np.where(seen.any(axis=1, keepdims=True), seen, predicted)


def check_size(text: Text, line: int, rows: int, cells: int) -> None:
    if rows > MAX_ALIGNMENT_ROWS or cells > MAX_ALIGNMENT_CELLS:
        raise LimitError(
            f"{text.path}, line {line}: an alignment may have {MAX_ALIGNMENT_ROWS:,} rows and "
            f"{MAX_ALIGNMENT_CELLS:,} cells. Keep fewer rows, as hhfilter does."
        )


def _first_word(name: str) -> str:
    return brief("".join(name.split()[:1]))
