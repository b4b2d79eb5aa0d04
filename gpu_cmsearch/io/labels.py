"""Label files: any table of ids and codes, and the files that SCOPe, CATH and ECOD publish."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import ECOD, Classification
from gpu_cmsearch.core.limits import brief, one_line
from gpu_cmsearch.io import ecod
from gpu_cmsearch.io.delimited import (
    SEPARATORS,
    SPACES,
    Row,
    column_key,
    find_column,
    find_header,
    is_comment,
    is_remark,
    open_table,
    rows,
    split,
)
from gpu_cmsearch.io.text import Text

logger = logging.getLogger(__name__)

_CODE = re.compile(
    r"[a-z](\.\d{1,9}){1,3}|\d{1,9}(\.\d{1,9}){2,8}|ecod:\d{1,9}(\.\d{1,9}){0,3}",
    re.IGNORECASE | re.ASCII,
)
_DATE = re.compile(r"\d\d?\.\d\d\.20\d\d")
_UNLABELLED = {
    "",
    "na",
    "nan",
    "none",
    "null",
    "unknown",
    "unlabelled",
    "unlabeled",
    "unassignedsccs",
}
_ID_NAMES = (
    *("ecoddomainid", "id", "sid", "domainid", "domain"),
    *("proteinid", "protein", "name", "accession"),
)
_CODE_NAMES = (
    *("sccs", "code", "label", "scop", "scope", "cath", "scopcode", "cathcode"),
    *ecod.CODE_COLUMNS,
)
_SCOP_GROUPS = ("cl", "cf", "sf", "fa")
_SCOP_NODES = (*_SCOP_GROUPS, "dm", "sp", "px")
_CATH_NODE = re.compile(r"\d+(\.\d+){0,3}")
_ECOD_NAMES = ("xname", "hname", "tname", "fname")
_ECOD_STATUS = ("manualrep", "autononrep", "true", "false")
_NO_NAME = re.compile(r"(NO_[XHTF]_NAME|F_UNCLASSIFIED)?", re.IGNORECASE)
_KINDS = "SCOP code (a.1.1.2), CATH code (1.10.490.10) or ECOD code (101.1.1.2)"


def read_labels(path: Path) -> dict[str, str]:
    """Return each labelled id's code: `a.1.1.2` (SCOP), `1.10.490.10` (CATH) or `ecod:101.1.1.2`.

    SCOPe's, CATH's and ECOD's own files are read as published. In any other table, the codes are
    in the column that a header names, or else the first that holds one. The ids are in the column
    that a header names, or else the first other one.
    """
    if codes := _LabelFile(open_table(path)).read().codes:
        return codes
    raise InputError(f"{path} names groups, but gives no protein's code: give the domain list.")


def read_classification(paths: Sequence[Path]) -> Classification:
    """Read the codes, the groups' names and ECOD's file numbers from any files of labels."""
    whole = Classification({}, {}, {})
    for path in paths:
        part = _LabelFile(open_table(path)).read()
        for name in sorted(whole.codes.keys() & part.codes.keys()):
            if whole.codes[name] != part.codes[name]:
                raise InputError(
                    f"{path}: {brief(name)} has the code {part.codes[name]}, but an earlier file "
                    f"gives it {whole.codes[name]}."
                )
        if len(paths) == 1:
            return part
        whole.codes.update(part.codes)
        whole.names.update(part.names)
        whole.aliases.update(part.aliases)
    return whole


def _code_columns(cells: Sequence[str]) -> list[int]:
    """Return the columns that hold a code. A title's date, such as 1.12.2024, is none."""
    if sum(map(bool, cells)) < 2:
        return []
    return [
        i for i, cell in enumerate(cells) if _CODE.fullmatch(cell) and not _DATE.fullmatch(cell)
    ]


def _is_scop_node(cells: Sequence[str]) -> bool:
    """SCOPe's dir.des: `46458 sf a.1.1 - Globin-like`."""
    return len(cells) > 4 and cells[0].isdecimal() and cells[1].lower() in _SCOP_NODES


def _is_cath_node(cells: Sequence[str]) -> bool:
    """CATH's names: `1.10.490 1a6mA00 :Globin-like`."""
    return len(cells) > 2 and cells[2][:1] == ":" and _CATH_NODE.fullmatch(cells[0]) is not None


def _is_cath_domain(cells: Sequence[str]) -> bool:
    """CATH's domain list: `1a6mA00 1 10 490 10`, and more numbers."""
    return len(cells) > 4 and all(map(str.isdecimal, cells[1:5])) and len(cells[1]) == 1


def _is_data(cells: Sequence[str]) -> bool:
    return bool(_code_columns(cells)) or any(
        fits(cells) for fits in (_is_scop_node, _is_cath_node, _is_cath_domain)
    )


def _filled(cells: Sequence[str]) -> list[int]:
    return [i for i, cell in enumerate(cells) if cell]


def _known(keys: Sequence[str]) -> int:
    """Count the names that a header of labels would have."""
    return sum(key in _ID_NAMES + _CODE_NAMES for key in keys) if sum(map(bool, keys)) > 1 else 0


def _separator(head: Sequence[str]) -> str:
    """Choose what makes most lines into rows of labels: names and titles hold the others too."""
    lines = [line for line in head if not is_comment(line)]
    counts = {s: sum(_is_data(split(line, s)) for line in lines) for s in (*SEPARATORS, SPACES)}
    most = max(counts.values())
    if not most:
        return find_header(head, lambda keys: _known(keys) > 0)[0]
    return next(separator for separator, count in counts.items() if count > 0.6 * most)


class _LabelFile:
    """One file, read a row at a time. Its first row of data tells its layout."""

    def __init__(self, text: Text) -> None:
        self._text, self._separator = text, _separator(text.head)
        self._found = Classification({}, {}, {})
        self._codes: dict[str, str] = {}  # Each cell's code, so that rows share one string.

    def read(self) -> Classification:
        table, above = rows(self._text, self._separator), []
        for first in table:
            if _is_data(first.cells):
                break
            above.append(first)
        else:
            raise self._no_labels()
        title = " ".join(self._text.head[: first.line - 1])
        if _is_scop_node(first.cells):
            self._each(chain([first], table), _is_scop_node, self._add_scop_node, "SCOPe's dir.des")
        elif _is_cath_node(first.cells):
            self._each(chain([first], table), _is_cath_node, self._add_cath_node, "CATH's names")
        elif _code_columns(first.cells):
            self._read_table(above, first, table, title)
        elif ecod.CATH_ID.fullmatch(first.cells[0]) or "cath" in column_key(title):
            self._each(chain([first], table), _is_cath_domain, self._add_cath, "CATH's domain list")
        else:
            raise self._no_labels()
        codes, names = self._found.codes, self._found.names
        counts = [f"{len(codes):,} labels"] * bool(codes) + [f"{len(names):,} names"] * bool(names)
        if not counts:
            raise self._no_labels()
        logger.info("Read %s from %s.", " and ".join(counts), self._text.path)
        return self._found

    def _no_labels(self) -> InputError:
        return InputError(f"{self._text.path} has no row with an id and a {_KINDS}.")

    def _each(
        self,
        table: Iterator[Row],
        fits: Callable[[Sequence[str]], bool],
        add: Callable[[int, list[str]], None],
        layout: str,
    ) -> None:
        width = last = 0
        for line, cells in table:
            if fits(cells):
                add(line, cells)
                width, last = width or len(cells), len(cells)
            elif not cells[0].startswith("#"):
                raise self._text.error(line, f"this is not a row of {layout}. Is it truncated?")
        if fits is _is_cath_domain and self._text.unterminated and last == 5 < width:
            raise self._text.cut_short("its last row may end within its code")

    def _code(self, line: int, cell: str) -> str:
        """Return the code in a cell, or "" if it says that there is none."""
        code = self._codes.get(cell)
        if code is None:
            if _CODE.fullmatch(cell):
                code = ecod.spelled(cell.lower()) if ":" in cell else cell.lower()
            elif column_key(cell) in _UNLABELLED:
                code = ""
            else:
                raise self._text.error(line, f"{brief(cell)!r} is not a SCOP, CATH or ECOD code.")
            self._codes[cell] = code
        return code

    def _label(self, line: int, name: str, code: str) -> None:
        codes = self._found.codes
        if code and codes.setdefault(self._text.check_id(line, name), code) != code:
            raise self._text.error(line, f"{brief(name)} already has the code {codes[name]}.")

    def _name(self, code: str, cells: Sequence[str]) -> None:
        """Record a group's name, which an unquoted separator may have cut into several cells."""
        between = " " if self._separator in (SPACES, "\t") else f"{self._separator} "
        name = one_line(between.join(filter(None, cells)))
        if not _NO_NAME.fullmatch(name):
            self._found.names.setdefault(code, name)

    def _add_scop_node(self, line: int, cells: list[str]) -> None:
        if cells[1].lower() == "px":
            self._label(line, cells[3], self._code(line, cells[2]))
        elif cells[1].lower() in _SCOP_GROUPS and column_key(cells[2]) not in _UNLABELLED:
            self._name(brief(cells[2].lower()), cells[4:])

    def _add_cath_node(self, line: int, cells: list[str]) -> None:
        self._name(cells[0], [cells[2][1:], *cells[3:]])

    def _add_cath(self, line: int, cells: list[str]) -> None:
        self._label(line, cells[0], self._code(line, ".".join(cells[1:5])))

    def _header(self, first: Row) -> Row | None:
        """Return the line above the data that names most columns. It may be a comment."""
        best, most = None, 1
        for at, line in enumerate(self._text.head[: first.line - 1], 1):
            cells = split(line.lstrip("# "), self._separator)
            known = _known([column_key(cell) for cell in cells])
            is_prose = self._separator == SPACES or is_comment(line)
            if is_prose and known < 2 and _filled(cells) != _filled(first.cells):
                continue  # A title may hold a word of a header.
            if known >= most:
                best, most = Row(at, cells), known
        return best

    def _read_table(self, above: list[Row], first: Row, table: Iterator[Row], title: str) -> None:
        header = self._header(first)
        keys = [column_key(cell) for cell in header.cells] if header else []
        coded = _code_columns(first.cells)
        named = [i for i in coded if i < len(keys) and keys[i] in _CODE_NAMES]
        code_at = keys.index("fid") if "fid" in keys else (named or coded)[0]
        if not keys and _is_ecod_domain(first.cells):
            keys = ["uid", "ecoddomainid", "manualrep", "fid"]
        others = [i for i in range(len(first.cells)) if i != code_at and keys[i : i + 1] != [""]]
        named = [i for name in _ID_NAMES for i in others if keys[i : i + 1] == [name]]
        id_at = (named or [i for i in others if first.cells[i]] or [0])[0]
        below = (row for row in above if header and row.line > header.line)
        found = self._cells(chain(below, [first], table), header, max(id_at, code_at))
        columns = [keys[i] for i in (code_at, id_at) if i < len(keys)]
        if "uid" in keys and columns[1:] == ["ecoddomainid"]:
            self._read_ecod(found, keys, id_at, code_at)
            return
        for line, cells in found:
            self._label(line, cells[id_at], self._code(line, cells[code_at]))
        codes = self._found.codes
        if any(code[:1].isdigit() for code in self._codes.values()):
            numeric = {name: code for name, code in codes.items() if code[0].isdigit()}
            if ecod.is_ecod(self._text.path, numeric, columns, title):
                spelled = {code: ecod.spelled(code) for code in set(numeric.values())}
                codes.update((name, spelled[code]) for name, code in numeric.items())

    def _cells(self, table: Iterator[Row], header: Row | None, last: int) -> Iterator[Row]:
        """Yield the rows that are not a header, each with cells up to column `last`."""
        names, short = header.cells if header else None, None
        for row in table:
            short, cells = None, row.cells
            if cells[0][:1] == "#" and (is_remark(cells) or [cells[0][1:], *cells[1:]] == names):
                continue
            if len(cells) <= last:
                short = row.line
                cells += [""] * (last + 1 - len(cells))
            if cells != names:
                yield row
        if short and self._text.unterminated:
            raise self._text.cut_short(f"line {short} ends before its code")

    def _read_ecod(self, table: Iterator[Row], keys: list[str], id_at: int, code_at: int) -> None:
        """Read ECOD's domains.txt. A domain that it lists with two codes is left unlabelled."""
        codes, aliases, uid_at = self._found.codes, self._found.aliases, keys.index("uid")
        names_at = [find_column(keys, [key]) for key in _ECOD_NAMES]
        spelled: dict[str, str] = {}
        twice = set()
        for line, cells in table:
            name, code = self._text.check_id(line, cells[id_at]), spelled.get(cells[code_at])
            if code is None:
                code = self._code(line, cells[code_at])
                code = spelled[cells[code_at]] = code and ecod.spelled(code)
                if code and self._separator != SPACES and not any(cells[len(keys) :]):
                    self._name_ecod_groups(code, cells, names_at)
            if code and codes.setdefault(name, code) != code:
                twice.add(name)
            if uid_at < len(cells) and cells[uid_at].isdecimal():
                aliases[cells[uid_at].zfill(9)] = name
        for name in twice:
            del codes[name]
        if twice:
            logger.warning(
                "%s gives two codes to %s of its domains, such as %s, which stay unlabelled.",
                *(self._text.path, f"{len(twice):,}", brief(min(twice))),
            )

    def _name_ecod_groups(self, code: str, cells: list[str], at: Sequence[int | None]) -> None:
        fields = code.removeprefix(ECOD).split(".")
        for size, i in enumerate(at[: len(fields)], 1):
            if i is not None:
                self._name(ECOD + ".".join(fields[:size]), cells[i : i + 1])


def _is_ecod_domain(cells: Sequence[str]) -> bool:
    """ECOD's domains.txt without a header, as its first versions were: uid, id, status, code."""
    return (
        _code_columns(cells)[:1] == [3]
        and cells[0].isdecimal()
        and column_key(cells[2]) in _ECOD_STATUS
    )
