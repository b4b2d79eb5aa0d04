"""HH-suite's `.hhr` reports, from hhsearch, hhblits and hhalign, alone or joined."""

import re
from collections.abc import Iterable, Iterator, Sequence

from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.hits.columns import Reading, Request, choose_value
from gpu_cmsearch.io.hits.report import ToolReport
from gpu_cmsearch.io.text import Text

_COLUMNS = ("Probab", "E-value", "Score")
_NAME_WIDTH = 30
_DEFAULT_ALIGNMENTS = 500
_SUMMARY = re.compile(r"^ No Hit .*\n((?:.+\n)*)\n", re.MULTILINE)
# Wide numbers leave no space between fields, as in `1-1223(1223)`.
_SUMMARY_ROW = re.compile(
    r" *\d+ (.{30}) +(\S+) +(\S+) +\S+ +(-?\d+\.\d) *\S+ +\d+ +(\d+)-(\d+) +(\d+)-(\d+) *\(\d+\)"
)
ALIGNMENT = re.compile(r"\nNo (\d+) *\n>\s*(\S*).*\nProbab=(\S+) +E-value=(\S+) +Score=(\S+)")
_TEMPLATE_ROW = re.compile(r"^(T .*\S) +(\d+) \(\d+\) *$", re.MULTILINE)
_BLANK_END = re.compile(r"\n\n\s*(Done!\s*)?\Z")
_OWN_LIMITS = re.compile(r"^Command .* -[BbZz] ", re.MULTILINE)


def recognises(head: Sequence[str]) -> bool:
    """Tell whether a file that starts with these lines is an `.hhr` report."""
    return any(line.startswith("Match_columns ") for line in head)


def read(text: Text, request: Request) -> Reading:
    """Read one row for each alignment. The default value is the probability."""
    return read_queries(text, request, queries(text))


def queries(text: Text) -> Iterator[tuple[int, str, str]]:
    """Yield the first line, the query's id and the text of each query's report."""
    # HH-suite's own databases of results end each report with a NUL.
    text.blocks = (block._replace(data=block.data.replace(b"\0", b"")) for block in text.blocks)
    records = text.records(b"Query ")
    if "Match_columns " in next(records)[1]:
        raise text.error(1, "the report has no Query line.")
    for line, record in records:
        yield line, "".join(record.partition("\n")[0].split()[1:2]), record


def read_queries(text: Text, request: Request, found: Iterable[tuple[int, str, str]]) -> Reading:
    """Like `read`, given what `queries` found."""
    value = choose_value(text, _COLUMNS, request, native="percent")
    report = ToolReport(text, value)
    for line, query, record in found:
        _read_query(text, report, line, query, record)
    return Reading(report.hits(), "HH-suite .hhr", str(value))


def _read_query(text: Text, report: ToolReport, line: int, query: str, record: str) -> None:
    report.add_query(line, query)
    if not (summary := _SUMMARY.search(record)):
        raise text.cut_short(f"the list of hits of {brief(query)} (line {line}) is incomplete")
    rows = summary[1].splitlines()
    aligned = {int(match[1]): match for match in ALIGNMENT.finditer(record, summary.end() - 1)}
    # -Z and -B limit the summary and the alignments separately.
    limited = len(aligned) == _DEFAULT_ALIGNMENTS or _OWN_LIMITS.search(record, 0, summary.start())
    incomplete = f"the alignments of {brief(query)} (line {line}) are incomplete"
    if (len(aligned) < len(rows) and not limited) or record.count("\nNo ") > len(aligned):
        raise text.cut_short(incomplete)
    ends = {}
    first_line = line + record.count("\n", 0, summary.start(1))
    for rank, row in enumerate(rows, 1):
        line = first_line + rank - 1
        if not (fields := _SUMMARY_ROW.match(row)):
            raise text.error(line, "this is not a row of an .hhr list of hits.")
        ranges = [int(end) for end in fields.groups()[4:]]
        ends[rank] = ranges[3]
        if match := aligned.get(rank):  # It has the whole name, and more digits.
            report.add(line, query, match[2], match.groups()[2:], ranges)
            continue
        target = "".join(fields[1].split()[:1])
        if len(target) == _NAME_WIDTH:
            raise text.error(
                line,
                f"the name {target} may be cut, and has no alignment to give it in full. "
                "Search again with -B as large as -Z.",
            )
        report.add(line, query, target, fields.groups()[1:4], ranges)
    for rank, match in aligned.items():
        if rank > len(rows):
            report.add(line, query, match[2], match.groups()[2:], (0, 0, 0, 0))
    if aligned:
        last = max(aligned)
        if not _is_whole(record[aligned[last].end() :], ends.get(last, 1)):
            raise text.cut_short(incomplete)
    elif record[summary.end() :].strip() not in ("", "Done!"):
        raise text.cut_short(incomplete)


def _is_whole(alignment: str, end: int) -> bool:
    """Tell whether a report's last alignment gets to residue `end`, and to its own last line."""
    last = alignment.rstrip().removesuffix("Done!").rstrip().rpartition("\n")[2]
    rows = _TEMPLATE_ROW.findall(alignment)
    if not rows:  # An alignment of one column may be printed with no residues.
        return "Aligned_cols=1 " in last and bool(re.search(r"(Neff=\d+\.\d{3}|\n)\n", alignment))
    start, reached = rows[-1]
    has_all_digits = last.startswith("Confidence") and len(last) == len(start)
    return int(reached) >= end and (has_all_digits or bool(_BLANK_END.search(alignment[-80:])))
