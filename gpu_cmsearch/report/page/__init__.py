"""A search's results as one HTML page, which needs nothing else.

The page holds a summary of every query. Hits and alignments are in compressed packs, which its
script opens when a query is. Users' text is only ever data: JSON here, and text nodes there.
"""

import json
import zlib
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from string import ascii_uppercase
from typing import Any

import jinja2
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import CONFIDENT_EVALUE
from gpu_cmsearch.core.version import __version__
from gpu_cmsearch.io.results.alignments import similar_letters
from gpu_cmsearch.io.results.catalogue import Catalogue
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.search.alignments import GAP, HitAlignments
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.routes import Routes

_FOLDER = Path(__file__).parent
_PACK_HITS = 2000


class Page:
    """Makes one page.

    Args:
        sequences: Of the database's proteins.
        descriptions: Of the queries, by id.
    """

    def __init__(
        self,
        database: str,
        proteins: Catalogue,
        sequences: Sequence[str],
        descriptions: Mapping[str, str],
        routes: Routes,
    ) -> None:
        self._database, self._proteins, self._sequences = database, proteins, sequences
        self._descriptions, self._routes = descriptions, routes
        self._queries: list[list[Any]] = []
        self._packs, self._named = 0, set[int]()

    def text(self, blocks: Iterable[tuple[Ranked, HitAlignments]]) -> Iterator[str]:
        """Yield the page in parts, as the blocks come."""
        templates = jinja2.Environment(
            loader=jinja2.FileSystemLoader(_FOLDER),
            autoescape=True,
            undefined=jinja2.StrictUndefined,
        )
        own = {name: (_FOLDER / f"page.{name}").read_text("utf-8") for name in ("css", "js")}
        digests = {k: b64encode(sha256(v.encode()).digest()).decode() for k, v in own.items()}
        return templates.get_template("page.html").generate(
            database=self._database,
            version=__version__,
            own=own,
            digests=digests,
            packs=(pack for block in blocks for pack in self._packed(*block)),
            targets=self._targets,
            summary=self._summary,
        )

    def _packed(self, hits: Ranked, aligned: HitAlignments) -> Iterator[str]:
        """Note the summary of some queries, and yield their packs."""
        rows, owner = self._hit_rows(hits, aligned), hits.owners[hits.region]
        stops = np.cumsum(np.bincount(hits.region, minlength=len(hits.owners))).tolist()
        proteins, namers = self._proteins, self._proteins.namers(hits).tolist()
        regions, lists = [list[Any]() for _ in hits.ids], [list[Any]() for _ in hits.ids]
        for best in hits.best().tolist():
            region, target = int(hits.region[best]), int(hits.target[best])
            namer = namers[region]
            group = (
                (proteins.superfamilies[namer], proteins.names[namer]) if namer >= 0 else ("", "")
            )
            about = proteins.ids[target], proteins.descriptions[target], *group
            regions[owner[best]].append([*hits.bounds[region].tolist(), rows[best][2], *about])
            lists[owner[best]].append(rows[best : stops[region]])
        for some in split(np.bincount(owner, minlength=len(hits.ids)) + 1, _PACK_HITS):
            for place, query in enumerate(range(some.start, some.stop)):
                name, length = hits.ids[query], len(hits.sequences[query])
                said = self._descriptions.get(name, "")
                self._queries.append([name, said, length, self._packs, place, regions[query]])
            self._packs += 1
            yield _pack(list(zip(hits.sequences[some], lists[some], strict=True)))

    def _hit_rows(self, hits: Ranked, aligned: HitAlignments) -> list[tuple[Any, ...]]:
        """Return each hit as `hitOf` in the script reads it."""
        routes, paths = self._routes, [list[int]()] * len(hits.region)
        inferred = np.flatnonzero(hits.via >= 0)
        found = routes.between(hits.seed[inferred], hits.node[inferred])
        for hit, nodes in zip(inferred.tolist(), found, strict=True):
            # A protein's number is negated where it is a node of the structure network.
            proteins = routes.proteins[nodes].tolist()
            self._named.update(proteins)
            paths[hit] = [
                p if n < routes.structures else ~p for n, p in zip(nodes, proteins, strict=True)
            ]
        self._named.update(hits.target.tolist())
        labelled = (self._proteins.label_holders(hits) >= 0).astype(int)
        evalues = ([f"{e:.3g}" for e in c.tolist()] for c in (hits.evalue, hits.direct_evalue))
        ranges = np.where(aligned.ranges > 0, aligned.ranges, hits.ranges).tolist()
        columns = hits.target.tolist(), labelled.tolist(), *evalues, ranges, _runs(aligned), paths
        return list(zip(*columns, hits.copies.tolist(), strict=True))

    def _targets(self) -> str:
        proteins = self._proteins
        groups = proteins.labels, proteins.superfamilies, proteins.names
        columns = proteins.ids, *groups, proteins.descriptions, self._sequences
        return _pack({n: [column[n] for column in columns] for n in sorted(self._named)})

    def _summary(self) -> dict[str, Any]:
        similar = similar_letters()
        pairs = [a + b for a in ascii_uppercase for b in ascii_uppercase if similar[ord(a), ord(b)]]
        return {"confident": CONFIDENT_EVALUE, "similar": pairs, "queries": self._queries}


def _pack(value: Any) -> str:
    return b64encode(zlib.compress(json.dumps(value, separators=(",", ":")).encode(), 1)).decode()


def _runs(aligned: HitAlignments) -> list[list[int]]:
    """Return each alignment as the lengths of its runs: of pairs, and of gaps in between.

    A gap in the target's row is positive, and one in the query's negative. Two gaps that meet have
    a run of no pairs between them.
    """
    kinds: NDArray = (aligned.rows[1] == GAP).view(np.int8) - (aligned.rows[0] == GAP).view(np.int8)
    new = np.ones(len(kinds) + 1, bool)
    new[1:-1] = kinds[1:] != kinds[:-1]
    new[aligned.starts] = True
    firsts = np.flatnonzero(new)
    kind = kinds[firsts[:-1]]
    lengths = np.diff(firsts) * np.where(kind < 0, -1, 1)
    meet = np.flatnonzero((kind[1:] != 0) & (kind[:-1] != 0)) + 1
    bounds = np.searchsorted(firsts, aligned.starts)
    runs, bounds = np.insert(lengths, meet, 0).tolist(), bounds + np.searchsorted(meet, bounds)
    return [runs[a:b] for a, b in pairwise(bounds.tolist())]
