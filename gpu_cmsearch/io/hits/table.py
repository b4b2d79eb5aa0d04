"""Tables of hits from BLAST, DIAMOND, MMseqs2, Foldseek, US-align and spreadsheets."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import csv

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import SPACES, column_key, split
from gpu_cmsearch.io.hits import aligned
from gpu_cmsearch.io.hits.cells import Lines, Part, collect, decode
from gpu_cmsearch.io.hits.columns import Reading, Request, find
from gpu_cmsearch.io.hits.shape import FIELDS, TableFormat, find_shape
from gpu_cmsearch.io.text import Block, Text, id_fault
from gpu_cmsearch.runtime.threads import thread_map

logger = logging.getLogger(__name__)

_BLAST_BANNER = re.compile(r"# \w*BLAST[PXN]? \d")
_FIELDS_LINE = re.compile(rb'^"?# Fields:.*', re.MULTILINE)
_ROWS_TO_COMPARE = (10, 1000)
# No TM-score or LoL score is this large or, short of being 0, this small.
_ABOVE_SIMILARITY, _BELOW_SIMILARITY = 1.1, 1e-8
_SMALLEST_USUAL_SIMILARITY = 1e-3


def read(text: Text, request: Request) -> Reading:
    """Read a table, a block of lines to a thread."""
    shape = find_shape(text, request, _find_fields(text))
    comments = _Comments(text)
    alignments: list[aligned.Aligned] = []

    def parts() -> Iterator[Part]:
        last = b""
        for part, found, dropped, data in thread_map(lambda b: _parse(text, shape, b), text.blocks):
            comments.read(dropped)
            if found:
                alignments.append(found)
            last = last[-(1 << 16) :] + data if len(data) < 1 << 16 else data
            yield part
        comments.check_end()
        if text.unterminated:
            _check_last_cell(text, shape, last)

    value = shape.layout.value
    hits = collect(text, value.meaning.kind, parts(), comments.hitless)
    if column_key(value.name) == "evalue":
        _check_evalue_column(text, request, shape, hits)
    pieces, bad_lines = aligned.join(alignments, needs_gap=shape.may_be_ungapped)
    return Reading(replace(hits, pieces=pieces), shape.form, str(value), bad_lines)


def _find_fields(text: Text) -> str | None:
    """Return the `# Fields:` line. BLAST writes none until a query has a hit."""
    head = [_bare(line) for line in text.head]
    if not any(map(_BLAST_BANNER.match, head)):
        return next((line for line in head if line.startswith(FIELDS)), None)
    fields = _FIELDS_LINE.search(text.look_ahead(lambda block: _FIELDS_LINE.search(block.data)))
    return _bare(fields[0].decode(errors="replace")) if fields else None


def _bare(comment: str) -> str:
    """Remove the quotes and empty cells that a spreadsheet adds to a comment."""
    return comment.strip('" \t,;')


def _parse(
    text: Text, shape: TableFormat, block: Block
) -> tuple[Part, aligned.Aligned | None, list[str], bytes]:
    """Return a block's rows, their alignments, the lines that are not rows, and its text."""
    layout, lines = shape.layout, Lines.of(text, block).after(shape.start - 1)
    cells = None
    if shape.separator != SPACES and b"#" not in block.data:
        # Nearly every block is nothing but rows, and converts in one pass.
        types = dict.fromkeys(layout.ranges, pa.uint16())
        with suppress(pa.ArrowInvalid, InputError):
            cells = _split(lines, shape, types | dict.fromkeys(layout.value.at, pa.float64()))
    if cells is None:
        lines = lines.without(_not_rows(shape))
        cells = _split(lines, shape, {})
    part = lines.to_part(cells, layout, csv=shape.separator in ",;")
    found = None
    if layout.alignment and part.ranges is not None:
        found = aligned.parse([cells[i] for i in layout.alignment], part.ranges, lines.numbers)
    return part, found, lines.dropped, block.data


def _not_rows(shape: TableFormat) -> str:
    """Match comments, empty rows and repeated headers. `#name` and more cells is a row."""
    mark = shape.separator
    patterns = [
        rf'[\s"]*#+"?[\s{mark}]',
        rf'[\s"{mark}]*$',
        r"Search has CONVERGED!",
        "#Total CPU time",
    ]
    if mark != SPACES:
        patterns.append(rf"#[^{mark}]*[\s{mark}]*$")
    if shape.header:
        header = "".join(f"\\x{byte:02x}" for byte in shape.header.encode())
        patterns.append(rf"(?i:(?:\xef\xbb\xbf)?\s*{header}\s*$)")
    return "|".join(patterns)


def _split(lines: Lines, shape: TableFormat, types: dict[int, pa.DataType]) -> dict[int, pa.Array]:
    """Cut out the columns in use, as text unless `types` has another type for them."""
    used = shape.layout.used
    if shape.separator == SPACES or not len(lines.array):
        return lines.split_on_spaces(used, shape.width)
    # Arrow's reader may free its input on a thread of its own, and freeing Python's memory there
    # aborts an interpreter that is exiting. So it gets a copy.
    begin, end = lines.offsets[[0, -1]].tolist()
    data = pa.allocate_buffer(end - begin)
    np.frombuffer(data, np.uint8)[:] = np.frombuffer(lines.array.buffers()[2], np.uint8)[begin:end]
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                use_threads=False,
                block_size=data.size + 1,
                column_names=[str(i) for i in range(shape.width)],
            ),
            csv.ParseOptions(
                delimiter=shape.separator,
                quote_char=shape.separator != "\t" and '"',
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={str(i): types.get(i, pa.string()) for i in used},
                null_values=[],
                include_columns=[str(i) for i in used],
            ),
        )
    except pa.ArrowInvalid:
        if types:
            raise
        raise _first_ragged_row(lines, shape) from None
    if table.num_rows != len(lines.array):
        raise _first_ragged_row(lines, shape)
    return {i: pa.concat_arrays(table[str(i)].chunks) for i in used}


def _first_ragged_row(lines: Lines, shape: TableFormat) -> InputError:
    for row, line in enumerate(decode(lines.array)):
        if line.count('"') % 2 and shape.separator != "\t":
            return lines.fail(row, "a quoted cell does not end on its line.")
        if (width := len(split(line, shape.separator))) != shape.width:
            return lines.wrong_width(row, width, shape.width)
    return lines.fail(0, "a row from here on has a misplaced quote.")


class _Comments:
    """What BLAST's `-outfmt 7` says between the rows."""

    def __init__(self, text: Text) -> None:
        self.hitless: list[str] = []
        self._text = text
        self._query = self._fields = ""
        self._running = False

    def read(self, lines: list[str]) -> None:
        for line in map(_bare, lines):
            if line.startswith("# Query:"):
                self._query = "".join(line.split()[2:3])
                if self._query and (fault := id_fault(self._query)):
                    raise InputError(f"{self._text.path}: {fault}")
            elif line.startswith("# 0 hits found") and self._query:
                self.hitless.append(self._query)
            elif line.startswith(FIELDS):
                if self._fields not in ("", line):
                    raise InputError(f"{self._text.path} joins tables whose {FIELDS} lines differ.")
                self._fields = line
            elif line.startswith("# BLAST processed") and line.endswith("queries"):
                self._running = False
            elif _BLAST_BANNER.match(line):
                self._running = True

    def check_end(self) -> None:
        if self._running:
            raise self._text.cut_short("BLAST's last line, '# BLAST processed', is missing")


def _check_last_cell(text: Text, shape: TableFormat, data: bytes) -> None:
    """Judge a last row that has all its cells and no line end.

    Spreadsheets save files so. In a file that is otherwise as a tool writes it, a last number
    that stops short of the form of all the numbers above it (`8.4E-0`, `0.75` of `0.7560`) is cut.
    An alignment has no such form, and its ranges show whether it is whole.
    """
    if shape.width - 1 in shape.layout.alignment:
        return
    fewest, most = _ROWS_TO_COMPARE
    rows = [line.split(b"\t") for line in data.rsplit(b"\n", most + 1)[1:-1]]
    if text.retyped or shape.separator != "\t" or not rows or len(rows[-1]) != shape.width:
        return
    *above, last = (
        re.sub(rb"\d", b"0", re.sub(rb"^-?\d+", b"0", row[-1]))
        for row in rows
        if len(row) == shape.width
    )
    if len(above) >= fewest and last not in above and any(f.startswith(last) for f in above):
        cell = rows[-1][-1].decode(errors="replace")
        raise InputError(
            f"{text.path} seems truncated: it stops in the middle of a row, at {brief(cell)!r}. "
            "If that row is whole, end it with a newline."
        )
    logger.warning("%s has no newline at its end: check that it is not truncated.", text.path)


def _check_evalue_column(text: Text, request: Request, shape: TableFormat, hits: Hits) -> None:
    """Foldseek may write a TM-score or LoL score as `evalue`, and nothing in the file says so.

    The column passes for E-values only where its values rule that out.
    """
    if not len(hits):
        return
    value = hits.value
    tiny = ((value > 0) & (value < _BELOW_SIMILARITY)).any()
    if hits.kind != Kind.EVALUE and tiny:
        raise InputError(
            f"{text.path}: --score {request.score} does not fit its evalue column, which has "
            f"values below {_BELOW_SIMILARITY:g}. Give --score evalue."
        )
    if request.score or tiny or value.max() > _ABOVE_SIMILARITY:
        return
    own = value[hits.query == hits.target]
    steps = np.sign(np.diff(value)[np.diff(hits.query) == 0])
    has_bits = find([column_key(name) for name in shape.names], "score") is not None
    if (
        (request.side == "structure" and value.min() >= _SMALLEST_USUAL_SIMILARITY)
        or (own > 0.5).sum() > len(own) / 2
        or (has_bits and steps.sum() < -len(steps) / 2)  # Tools list a query's best hit first.
    ):
        raise InputError(
            f"{text.path}: the evalue column may hold similarities, which rank the other way: "
            "Foldseek puts a TM-score there with --alignment-type 1, and a LoL score with 3. "
            f"Say which with {request.option('score')}: evalue, tmscore or lol."
        )
