"""Blocks of lines to arrays, with no Python object for a row.

PyArrow imports pandas, where that is installed, as soon as it converts a Python or NumPy value.
That takes longer than a whole small search, so values cross here as bare buffers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.limits import MAX_ID_LENGTH, MAX_PROTEINS, brief
from gpu_cmsearch.io.hits.columns import Value, usable_evalues
from gpu_cmsearch.io.quoting import unguarded, unquoted
from gpu_cmsearch.io.text import Block, Text, id_fault

_PENDING_NAMES = 1 << 20
_NUMBER = r"^(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"


class Layout(NamedTuple):
    """The columns to read, counted from 0. `ranges` has four of them, or none.

    `alignment` is as `columns.find_alignment` returns it.
    """

    query: int
    target: int
    value: Value
    ranges: tuple[int, ...] = ()
    alignment: tuple[int, ...] = ()

    @property
    def used(self) -> list[int]:
        beside = () if self.value.evalue_at is None else (self.value.evalue_at,)
        ids = self.query, self.target
        return sorted({*ids, *self.value.at, *beside, *self.ranges, *self.alignment})


class Part(NamedTuple):
    """A block's rows. `codes` is (2, rows): the query's and the target's index in `names`."""

    names: pa.Array
    codes: NDArray[np.int32]
    value: NDArray[np.float64]
    ranges: NDArray[np.int32] | None
    reported: NDArray[np.float64] | None


def to_numpy(array: pa.Array, dtype: type) -> NDArray:
    """View an Arrow array of numbers that has no nulls."""
    if not len(array):
        return np.zeros(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def take(array: pa.Array, index: NDArray) -> pa.Array:
    """Return `array[index]`."""
    buffer = pa.py_buffer(np.ascontiguousarray(index, np.int64))
    return array.take(pa.Array.from_buffers(pa.int64(), len(index), [None, buffer]))


def decode(array: pa.Array) -> list[str]:
    """Return an array's text, with U+FFFD for bytes that are not UTF-8."""
    return [cell.decode(errors="replace") for cell in array.view(pa.binary()).to_pylist()]


def where(mask: pa.Array) -> NDArray[np.int64]:
    """Return the places where an Arrow mask is true."""
    return to_numpy(pc.indices_nonzero(mask), np.int64)


@dataclass
class Lines:
    """A block's lines, each with its LF, and their numbers in the file."""

    text: Text
    array: pa.Array
    numbers: NDArray[np.int64]
    dropped: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, text: Text, block: Block) -> "Lines":
        ends = np.flatnonzero(np.frombuffer(block.data, np.uint8) == ord("\n"))
        offsets = np.append(0, ends + 1).astype(np.int32)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(block.data)]
        array = pa.Array.from_buffers(pa.string(), len(ends), buffers)
        return cls(text, array, np.arange(block.line, block.line + len(ends)))

    @property
    def offsets(self) -> NDArray[np.int32]:
        """Where each line starts in the array's data, and where the last one ends."""
        start = self.array.offset
        return np.frombuffer(self.array.buffers()[1], np.int32)[start : start + len(self.array) + 1]

    def after(self, line: int) -> "Lines":
        """Keep the lines below the one with this number."""
        skipped = int(np.searchsorted(self.numbers, line, "right"))
        dropped = [line.strip() for line in decode(self.array[:skipped])]
        return Lines(self.text, self.array[skipped:], self.numbers[skipped:], dropped)

    def any_starts_with(self, characters: bytes) -> bool:
        """Tell, much faster than `without` would, whether a line starts with one of these."""
        firsts = np.frombuffer(self.array.buffers()[2], np.uint8)[self.offsets[:-1]].tobytes()
        return any(character in firsts for character in characters)

    def without(self, pattern: str) -> "Lines":
        """Move the lines whose start matches an RE2 pattern to `dropped`."""
        matched = where(pc.match_substring_regex(self.array.view(pa.binary()), f"^(?:{pattern})"))
        if not len(matched):
            return self
        kept = np.delete(np.arange(len(self.array)), matched)
        dropped = [line.strip() for line in decode(take(self.array, matched))]
        return Lines(self.text, take(self.array, kept), self.numbers[kept], self.dropped + dropped)

    def fail(self, row: int, message: str) -> InputError:
        """Return the error for a row."""
        return self.text.error(int(self.numbers[row]), message)

    def wrong_width(self, row: int, found: int, expected: int) -> InputError:
        """Return the error for a row with too few or too many cells."""
        hint = " Is the file truncated?" if found < expected else ""
        return self.fail(row, f"the row has {found} columns, not {expected}.{hint}")

    def split_on_spaces(
        self, columns: Sequence[int], width: int, *, free_text: bool = False
    ) -> dict[int, pa.Array]:
        """Return the text of `columns`, of rows that have `width` words and perhaps free text.

        Words and the gaps between them are viewed in place as one array, which is several times
        faster than Arrow's splitting, since that copies every word.
        """
        if not len(self.array):
            return dict.fromkeys(columns, self.array)
        offsets, data = self.offsets, self.array.buffers()[2]
        in_word = np.zeros(offsets[-1] + 1, bool)
        np.greater(np.frombuffer(data, np.uint8, offsets[-1]), ord(" "), out=in_word[1:])
        edges = np.flatnonzero(in_word[1:] != in_word[:-1]).astype(np.int32)
        firsts = np.searchsorted(edges, offsets)
        widths = np.diff(firsts) // 2
        if (wrong := np.flatnonzero(widths < width if free_text else widths != width)).size:
            raise self.wrong_width(wrong[0], widths[wrong[0]], width)
        pieces = pa.Array.from_buffers(
            pa.string(), len(edges) - 1, [None, pa.py_buffer(edges), data]
        )
        return {i: take(pieces, firsts[:-1] + 2 * i) for i in columns}

    def to_numbers(self, cells: pa.Array, name: str) -> NDArray[np.float64]:
        """Convert a column, which may have quotes, padding and decimal commas."""
        if (numbers := _cast(cells)) is not None:
            return numbers
        cells = pc.ascii_trim(cells, ' "\t')
        commas = where(pc.match_substring(cells, ","))
        points = where(pc.match_substring(cells, "."))
        grouped = where(pc.match_substring_regex(cells, r"^-?[1-9]\d{0,2},\d{3}$"))
        if len(commas) and (len(points) or len(grouped) == len(commas)):
            raise self.fail(
                commas[0],
                f"{name} is {_shown(take(cells, commas[:1]))}: the comma may mark decimals "
                "or thousands. Write the column with decimal points only.",
            )
        cells = pc.replace_substring(cells, ",", ".")
        if (numbers := _cast(cells)) is not None:
            return numbers
        good, bad = 0, len(cells)  # The first cell that fails is in [good, bad).
        while bad - good > 1:
            middle = (good + bad) // 2
            good, bad = (good, middle) if _cast(cells[good:middle]) is None else (middle, bad)
        raise self.fail(good, f"{name} is {_shown(cells[good:bad])}, which is not a number.")

    def to_part(self, cells: dict[int, pa.Array], layout: Layout, *, csv: bool = False) -> Part:
        """Check and encode the columns that were cut from these lines, by a `csv` reader or not."""
        encoded = pa.concat_arrays([cells[layout.query], cells[layout.target]]).dictionary_encode()
        codes = to_numpy(encoded.indices, np.int32).reshape(2, -1)
        names = _bare_names(encoded.dictionary, csv)
        unusual = where(pc.invert(pc.ascii_is_printable(names)))
        sizes = to_numpy(pc.binary_length(names), np.int32)
        suspects = np.append(np.flatnonzero((sizes == 0) | (sizes > MAX_ID_LENGTH)), unusual)
        for code, name in zip(suspects, decode(take(names, suspects)), strict=True):
            if fault := id_fault(name):
                raise self.fail(int((codes == code).any(axis=0).argmax()), fault)
        value = layout.value
        values = value.compute([self.to_numbers(cells[i], value.name) for i in value.at], self.fail)
        ends = [self._positions(cells[i]) for i in layout.ranges]
        ranges = np.stack(ends, axis=1, dtype=np.int32) if ends else None
        reported = None if value.evalue_at is None else _evalues(cells[value.evalue_at])
        return Part(names, codes, values, ranges, reported)

    def _positions(self, cells: pa.Array) -> NDArray:
        if cells.type == pa.uint16():
            return to_numpy(cells, np.uint16)
        unknown = r'^[\s"]*(-1?|NA|N/A)?[\s"]*$'
        numbers = _cast(cells)
        if numbers is None or (numbers < 0).any():
            cells = pc.replace_substring_regex(cells, unknown, "0", max_replacements=1)
            numbers = self.to_numbers(cells, "an alignment's end")
        if not (good := (numbers >= 0) & (numbers < 2**31) & (numbers == np.floor(numbers))).all():
            row = int(good.argmin())
            raise self.fail(row, f"{numbers[row]:g} is not a position in a protein.")
        return numbers.astype(np.int32)


def _bare_names(cells: pa.Array, csv: bool) -> pa.Array:
    """Take padding and quotes off ids, and undo `quoting.quoted`."""
    buffer = cells.buffers()[2]
    data = buffer.to_pybytes() if buffer is not None else b""
    if b'"' in data or b"'" in data:
        simple = r"""^[^"']*$""" if csv else r"""^(?:[^"']*|[ \t]*"[^"']*"[ \t]*)$"""
        if not pc.all(pc.match_substring_regex(cells.view(pa.binary()), simple)).as_py():
            # A CSV reader leaves the quotes of a cell that starts with a space.
            names = [
                (unguarded if csv and not name.startswith(" ") else unquoted)(name).encode()
                for name in decode(cells)
            ]
            offsets = np.cumsum([0, *map(len, names)], dtype=np.int32)
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(names))]
            return pa.Array.from_buffers(pa.string(), len(names), buffers)
    return pc.ascii_trim(cells, ' "\t')


def _evalues(cells: pa.Array) -> NDArray[np.float64]:
    """Convert the E-values beside a value. A cell that holds none is no error."""
    if (numbers := _cast(cells)) is None:
        cells = pc.replace_substring(pc.ascii_trim(cells, ' "\t'), ",", ".")
        good = where(pc.match_substring_regex(cells.view(pa.binary()), _NUMBER))
        numbers = np.full(len(cells), np.inf)
        numbers[good] = _cast(take(cells, good))
    return usable_evalues(numbers)


def _shown(cells: pa.Array) -> str:
    return repr(brief(decode(cells)[0]))


def _cast(cells: pa.Array) -> NDArray[np.float64] | None:
    try:
        return to_numpy(cells.cast(pa.float64()), np.float64)
    except pa.ArrowInvalid:
        return None


def collect(text: Text, kind: Kind, parts: Iterable[Part], hitless: Sequence[str] = ()) -> Hits:
    """Join a file's parts. `hitless`, the queries with no row, is read after the last of them."""
    known = pa.nulls(0, pa.string())
    pending: list[Part] = []
    codes, values, ranges = [np.zeros((2, 0), np.int32)], [np.zeros(0)], []
    reported = []

    def share_names() -> None:
        # Names are numbered in order of appearance, so the known ones keep their codes.
        nonlocal known
        encoded = pa.concat_arrays([known, *(part.names for part in pending)]).dictionary_encode()
        shared, start = to_numpy(encoded.indices, np.int32), len(known)
        for part in pending:
            codes.append(shared[start:].take(part.codes))
            start += len(part.names)
        known = encoded.dictionary
        pending.clear()
        if len(known) > MAX_PROTEINS:
            raise LimitError(f"{text.path} names more than {MAX_PROTEINS:,} proteins.")

    for part in parts:
        pending.append(part)
        values.append(part.value)
        if part.ranges is not None:
            ranges.append(part.ranges)
        if part.reported is not None:
            reported.append(part.reported)
        if sum(len(part.names) for part in pending) > max(_PENDING_NAMES, 4 * len(known)):
            share_names()
    share_names()
    names = [*known.to_pylist(), *hitless]
    query, target = _drain(codes, axis=1)
    return Hits.from_codes(
        kind,
        names,
        query,
        target,
        _drain(values),
        searched=np.arange(len(known), len(names)),
        ranges=_drain(ranges) if ranges else None,
        reported=_drain(reported) if reported else None,
    )


def _drain(arrays: list[NDArray], axis: int = 0) -> NDArray:
    """Concatenate, and free the pieces before the next column needs the room."""
    whole = np.concatenate(arrays, axis)
    arrays.clear()
    return whole
