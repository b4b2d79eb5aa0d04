"""Gathers the rows of formats that are reports for people to read rather than tables."""

from array import array
from collections.abc import Sequence

import numpy as np

from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import number
from gpu_cmsearch.io.hits.columns import Value, usable_evalues
from gpu_cmsearch.io.text import Text


class ToolReport:
    """Rows added one at a time, kept as codes and numbers."""

    def __init__(self, text: Text, value: Value) -> None:
        self._text, self._value = text, value
        self._codes: dict[str, int] = {}
        self._searched: list[int] = []
        self._integers = array("q")  # A row's line, query, target and four range ends.
        self._numbers = array("d")
        self._evalues = array("d")

    def add_query(self, line: int, name: str) -> None:
        """Record a query, which may turn out to have no row."""
        self._searched.append(self._code(line, name))

    def add(
        self, line: int, query: str, target: str, cells: Sequence[str], ranges: Sequence[int]
    ) -> None:
        """Add a row. `cells` are the columns that the value was chosen from."""
        for i in self._value.at:
            if (found := number(cells[i])) is None:
                cell = brief(cells[i])
                raise self._text.error(line, f"{self._value.name} {cell!r} is not a number.")
            self._numbers.append(found)
        if (at := self._value.evalue_at) is not None:
            found = number(cells[at])
            self._evalues.append(np.inf if found is None else found)
        self._integers.extend((line, self._code(line, query), self._code(line, target), *ranges))

    def hits(self) -> Hits:
        """Return all the rows."""
        rows = np.array(self._integers).reshape(-1, 7)
        values = self._value.compute(
            list(np.array(self._numbers).reshape(-1, len(self._value.at)).T),
            lambda row, message: self._text.error(rows[row, 0], message),
        )
        return Hits.from_codes(
            self._value.meaning.kind,
            list(self._codes),
            rows[:, 1],
            rows[:, 2],
            values,
            searched=self._searched,
            ranges=rows[:, 3:].astype(np.int32) if rows[:, 3:].any() else None,
            reported=usable_evalues(np.array(self._evalues)) if self._evalues else None,
        )

    def _code(self, line: int, name: str) -> int:
        if name not in self._codes:
            self._codes[self._text.check_id(line, name)] = len(self._codes)
        return self._codes[name]
