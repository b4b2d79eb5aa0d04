"""How queries enter the sequence network. It works on whichever device its arrays are moved to."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.networks.graph import strongest
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.runtime.arrays import Array, Csr, namespace
from gpu_cmsearch.runtime.sparse import (
    entry_rows,
    from_entries,
    larger,
    row_sums,
    with_values,
)


@dataclass(frozen=True, eq=False)
class Entrance:
    """The part of the networks that turns queries' hits into edges.

    Attributes:
        degrees: (n,) the damped degrees that Γ is normalised by, and those of any twins.
        votes: (n,) those of the nodes' proteins.
        threshold: The weight from which every edge is kept.
    """

    domains: Domains
    degrees: Array
    votes: Array
    weighting: Weighting
    threshold: float

    def edges(
        self, tables: Iterable[Pairs], structure_hits: Pairs | None, rows: int, onward: bool = True
    ) -> Csr:
        """Return the (rows, n) weights of the queries' hits.

        With `onward`, these are to pass scores on. A hit beside its target's core, as on a domain
        that no other protein has, then has none: it says nothing of the target's neighbours.
        """
        edges = self.hit_matrix(tables, rows, self.weighting.sequence, onward=onward)
        if structure_hits is None:
            return edges
        weigh = self.weighting.query_structure
        return larger(edges, self.hit_matrix([structure_hits], rows, weigh, True, onward))

    def hit_matrix(
        self,
        tables: Iterable[Pairs],
        rows: int,
        value: Callable[[Pairs], Array],
        twins: bool = False,
        onward: bool = False,
    ) -> Csr:
        """Return the (rows, n) largest positive `value` that any table gives a node or twin."""
        matrices, shape = [], (rows, len(self.degrees))
        for table in tables:
            row, query, target = self.domains.place(table, queries_too=False)
            values = value(table)[row]
            if onward and table.ranges is not None:
                values = values * self.domains.on_cores(target, table.ranges[row])
            target = target + len(self.domains) if twins else target
            matrices.append(from_entries(query, target, values, shape))
        if matrices:
            return larger(*matrices)
        nobody = namespace(self.degrees).zeros(0, np.int32)
        return from_entries(nobody, nobody, self.degrees[:0], shape)

    def starts(self, edges: Csr, neighbours: int) -> Csr:
        """Return w_j / sqrt(d_q (d_j + w_j)): a lone query's row of S, were it a node."""
        xp, kept = namespace(self.degrees), strongest(edges, neighbours, self.threshold, self.votes)
        votes = self.votes[kept.indices]
        own = row_sums(with_values(kept, kept.data * votes)) + self.weighting.damping[0]
        own, theirs = own[entry_rows(kept)], (self.degrees[kept.indices] + kept.data) / votes
        return with_values(kept, kept.data / (xp.sqrt(own) * xp.sqrt(theirs)))
