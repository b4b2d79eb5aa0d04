"""Groups of near-identical proteins. One member, the leader, stands for each group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.hits import Kind, range_owners
from gpu_cmsearch.core.numbering import Protein
from gpu_cmsearch.core.pairs import Pairs, pair_keys

Item = TypeVar("Item")


@dataclass(frozen=True, eq=False)
class Copies:
    """Arrays have an entry for each protein, except `runs`.

    Attributes:
        leaders: Its group's, which may be itself.
        listed: It has a structure. If any member has, the leader has.
        digests: Those of the sequences; 0 where there is none.
        runs: (runs, 4) a member, its first residue from 1, the leader's that pairs with that, and a
            length. They ascend. A member with none is numbered as its leader is.
        distinct_share: Of the proteins in the sequence network, those that are leaders.
    """

    leaders: NDArray[Protein]
    listed: NDArray[np.bool_]
    digests: NDArray[np.int64]
    runs: NDArray[np.int32]
    distinct_share: float

    @cached_property
    def leading(self) -> NDArray[np.bool_]:
        return self.leaders == np.arange(len(self.leaders))

    @cached_property
    def count(self) -> int:
        """How many groups there are."""
        return int(self.leading.sum())

    @cached_property
    def any(self) -> bool:
        return self.count < len(self.leaders)

    @cached_property
    def sizes(self) -> NDArray[np.int32]:
        """The members that each protein leads, itself among them."""
        return np.bincount(self.leaders, minlength=len(self.leaders)).astype(np.int32)

    @cached_property
    def structures(self) -> NDArray[np.int32]:
        """Those of them that are `listed`."""
        return np.bincount(self.leaders[self.listed], minlength=len(self.leaders)).astype(np.int32)

    @cached_property
    def members(self) -> NDArray[Protein]:
        """All proteins, group by group: the leader, the others that are `listed`, and the rest."""
        return np.lexsort((~self.listed, ~self.leading, self.leaders)).astype(Protein)

    @cached_property
    def starts(self) -> NDArray[np.int64]:
        """Where each leader's are in `members`, and where the last end."""
        return np.append(0, np.cumsum(self.sizes))

    def of_leaders(self, items: Sequence[Item], nothing: Item) -> list[Item]:
        """Put `nothing` in place of the other members' items."""
        return [i if on else nothing for i, on in zip(items, self.leading.tolist(), strict=True)]

    def shared(self, texts: list[str]) -> list[str]:
        """Give each protein whose text is "" the first that its group has."""
        if not (self.any and any(texts)):
            return texts
        leaders, first = self.leaders.tolist(), dict[int, str]()
        for member in self.members.tolist():
            if texts[member]:
                first.setdefault(leaders[member], texts[member])
        return [text or first.get(leader, "") for text, leader in zip(texts, leaders, strict=True)]

    def in_leaders(self, members: NDArray, residues: NDArray) -> NDArray[np.int32]:
        """Return the leaders' residues that pair with these, or the nearest that do. 0 stays 0."""
        return self._moved(members, residues, 1, 2)

    def in_members(self, members: NDArray, residues: NDArray) -> NDArray[np.int32]:
        """Do the reverse of `in_leaders`."""
        return self._moved(members, residues, 2, 1)

    def among_leaders(self, table: Pairs) -> Pairs:
        """Return a database's own hits as hits between groups.

        Two leaders keep their own row. Where they have none, as when a tool's lists are full of
        copies, the best of their members' rows stands in, without its alignment.
        """
        own = self.leading[table.query] & self.leading[table.target]
        if own.all():
            return table
        query, target = self.leaders[table.query], self.leaders[table.target]
        once = table.kind == Kind.TMSCORE  # Such tables often have a pair in one order only.
        pairs = pair_keys(query, target) if once else query.astype(np.int64) << 32 | target
        others = np.flatnonzero(~own & (query != target))
        others = others[~np.isin(pairs[others], pairs[own])]
        order = others[np.lexsort((table.kind.sign * table.value[others], pairs[others]))]
        firsts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
        best, seen = order[firsts], np.diff(firsts, append=len(order))
        chances = self.sizes[query[best]].astype(float) * self.sizes[target[best]] / seen
        rows, own_count = np.append(np.flatnonzero(own), best), int(own.sum())
        table = table.select(rows)
        table = _by_chances(table, np.append(np.ones(own_count), chances))
        if table.ranges is not None:
            owners = range_owners(table.query, table.target)
            table = replace(table, ranges=self.in_leaders(owners, table.ranges))
        pieces = table.pieces and table.pieces.emptied(np.arange(len(rows)) >= own_count)
        return replace(table, query=query[rows], target=target[rows], pieces=pieces).best()

    def on_leaders(self, table: Pairs) -> Pairs:
        """Return queries' hits as hits on groups: the best member's, for each part of the query."""
        leaders, table = self.leaders[table.target], replace(table, pieces=None)
        pairs, seen = table.query.astype(np.int64) << 32 | leaders, (self.sizes[leaders] == 1) * 1
        spans = (
            np.zeros((len(table), 2), int) if table.ranges is None else np.sort(table.ranges[:, :2])
        )
        left = np.lexsort((table.kind.sign * table.value, pairs))
        left = left[seen[left] == 0]
        while len(left):
            best = left[np.searchsorted(pairs[left], pairs[left])]
            ours, theirs = spans[left], spans[best]
            shared = np.minimum(ours[:, 1], theirs[:, 1]) - np.maximum(ours[:, 0], theirs[:, 0])
            covered = (2 * shared >= ours[:, 1] - ours[:, 0]) | (ours[:, 0] * theirs[:, 0] == 0)
            np.add.at(seen, best[covered], 1)
            left = left[~covered]
        rows = np.flatnonzero(seen)
        rows = rows[np.argsort(pairs[rows], kind="stable")]
        table = _by_chances(table.select(rows), self.sizes[leaders[rows]] / seen[rows])
        if (ranges := table.ranges) is not None:
            theirs = self.in_leaders(table.target[:, None], ranges[:, 2:])
            ranges = np.hstack([ranges[:, :2], theirs])
        return replace(table, target=leaders[rows], ranges=ranges)

    def for_groups(self, table: Pairs) -> Pairs:
        """Turn a sequence search's E-values, which count every entry, into those among groups."""
        if table.kind != Kind.EVALUE:
            return table
        return replace(table, value=table.value * self.distinct_share)

    def _moved(self, members: NDArray, residues: NDArray, here: int, there: int) -> NDArray:
        if not len(self.runs):
            return residues
        runs, members = self.runs, members.astype(np.int64)
        keys = runs[:, 0].astype(np.int64) << 32 | runs[:, here]
        at = np.searchsorted(keys, members << 32 | residues, "right") - 1
        at = np.maximum(at, np.searchsorted(keys, members << 32)).clip(max=len(runs) - 1)
        moved = runs[at, there] + (residues - runs[at, here]).clip(0, runs[at, 3] - 1)
        return np.where((runs[at, 0] == members) & (residues > 0), moved, residues).astype(np.int32)


def _by_chances(table: Pairs, chances: NDArray) -> Pairs:
    """Weaken a hit that few of many members have, since it is the best of so many tries."""
    if table.kind not in (Kind.EVALUE, Kind.PVALUE):
        return table
    value = table.value * chances.clip(1)
    return replace(table, value=value.clip(max=1) if table.kind == Kind.PVALUE else value)
