"""Reports what is left out of a large input, without a line for each of thousands of files."""

import logging
import re
from collections import Counter

log = logging.getLogger(__name__)

_NAMED = 10


class Skipped:
    """Logs the first few of each reason by name. The rest are counted, and named at level DEBUG."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, int]] = Counter()
        self._first: dict[tuple[str, int], str] = {}

    def add(self, what: str, reason: str, level: int = logging.WARNING) -> None:
        """Note that `what` is left out. Reasons that differ only in numbers or names are one."""
        key = re.sub(r"\d[\d,.]*|^chain \S+|/.*", "", reason), level
        self._counts[key] += 1
        if self._counts[key] > _NAMED:
            self._first.setdefault(key, f"{what}: {reason}")
            level = logging.DEBUG
        log.log(level, "Skipped %s: %s.", what, reason)

    def summarise(self) -> None:
        """Log the number of those that were not named."""
        for key, first in self._first.items():
            more = f"{self._counts[key] - _NAMED:,}"
            log.log(key[1], "Skipped %s more for the same reason as %s.", more, first)
