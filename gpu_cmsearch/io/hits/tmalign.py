"""The text output of TM-align and US-align, for one pair or many."""

import re
from collections.abc import Sequence

from gpu_cmsearch.core.spellings import plain_name
from gpu_cmsearch.io.hits.columns import Reading, Request, choose_value
from gpu_cmsearch.io.hits.report import ToolReport
from gpu_cmsearch.io.text import Text

_COLUMNS = ("TM1", "TM2")
_FORTRAN_NAME_WIDTH = 50
_BANNER = re.compile(r"^ *\* +(?:TM|US)-align \(Version", re.MULTILINE)
_NAME = re.compile(r"Name of (?:Chain|Structure)_([12]): *(.*?)(?: \(to be superimposed.*)? *\n")
_SCORE = re.compile(
    r"^TM-score= *(\S+) \((?:if )?normalized by length of (?:Chain|Structure)_([12])(.)",
    re.MULTILINE,
)
_ALIGNMENT = re.compile(r'^\(":" denotes.*\n(.+)\n(.*)\n(.+)\n', re.MULTILINE)


def recognises(head: Sequence[str]) -> bool:
    """Tell whether a file that starts with these lines is TM-align's or US-align's text."""
    if any(line.startswith("#PDBchain1") for line in head):
        return False
    return any(_BANNER.match(line) or _NAME.match(line + "\n") for line in head)


def read(text: Text, request: Request) -> Reading:
    """Read one row for each pair, with the first structure as the query."""
    value = choose_value(text, _COLUMNS, request, native="tmscore")
    report = ToolReport(text, value)
    records = text.records(b"Name of ")
    _, before = next(records)
    for line, first in records:
        _, before = next(records, (line, ""))
        _read_pair(text, report, line, first + before)
    hits = report.hits()
    if not len(hits) or re.search(r"^ \*", before, re.MULTILINE):
        raise text.cut_short("it ends with a banner and no result")
    return Reading(hits, "TM-align text", str(value))


def _read_pair(text: Text, report: ToolReport, line: int, record: str) -> None:
    names = dict(_NAME.findall(record))
    found = _SCORE.findall(record)
    scores = {chain: score for score, chain, _ in found}
    alignment = _ALIGNMENT.search(record)
    if len(names) < 2 or len(scores) < 2 or not alignment or len(alignment[1]) != len(alignment[3]):
        raise text.cut_short(f"the result that starts on line {line} is incomplete")
    if len(_BANNER.findall(record)) > 1:
        raise text.error(line, "the run after this one has a banner and no result: it failed.")
    is_fortran = found[0][2] == ")"  # The C++ programs go on to give the length.
    for name in names.values():
        has_extension = not name.endswith(plain_name(name))
        if is_fortran and len(name) == _FORTRAN_NAME_WIDTH and not has_extension:
            raise text.error(
                line,
                f"TM-align cut the path {name} at {_FORTRAN_NAME_WIDTH} characters. "
                "Run it again from the structures' folder, with shorter paths.",
            )
    report.add(
        line, names["1"], names["2"], (scores["1"], scores["2"]), _ranges(*alignment.groups())
    )


def _ranges(query: str, marks: str, target: str) -> list[int]:
    """Return each chain's first and last residue among the pairs marked as close."""
    if ":" not in marks:
        return [0, 0, 0, 0]
    ends = (marks.index(":") + 1, marks.rindex(":") + 1)
    return [end - row.count("-", 0, end) for row in (query, target) for end in ends]
