"""What fused chains do to a search: python -m bench.fusions DATA

Pairs of unrelated cath10k domains are joined end to end and added to the database as structure
files would be. Held-out superfamily mates of each half are then searched, and their hits in the
other half's superfamily are counted.
"""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from bench.cath import domains
from gpu_cmsearch import Database, Hits
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.numbering import numbering
from gpu_cmsearch.core.pairs import renumbered
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.search.index import derive
from gpu_cmsearch.search.searcher import rank

MATES = 2
LEVELS = (0.01, 0.1, 1)


def fuse(first: Chain, second: Chain) -> Chain:
    """Join two chains by one C-alpha step, turned so that they extend away from each other."""
    from scipy.spatial.transform import Rotation

    away = first.xyz[-1] - first.xyz.mean(axis=0)
    turn, _ = Rotation.align_vectors(away, second.xyz.mean(axis=0) - second.xyz[0])
    moved = (
        turn.apply(second.xyz - second.xyz[0]) + first.xyz[-1] + 3.8 * away / np.linalg.norm(away)
    )
    return Chain(first.sequence + second.sequence, np.vstack([first.xyz, moved]))


def without(hits: Hits, names: set[str]) -> Hits:
    gone = np.array([name in names for name in hits.ids])
    rows = hits.select(~gone[hits.query] & ~gone[hits.target])
    ends = zip(rows.query, rows.target, rows.value, strict=True)
    return Hits.from_rows(hits.kind, ((hits.ids[q], hits.ids[t], v) for q, t, v in ends))


def main(data: Path, fusions: int = 100, seed: int = 0) -> None:
    folder, rng = data / "data" / "cath10k", np.random.default_rng(seed)
    chains, labels = domains(data), read_labels(folder / "labels.tsv")
    members = defaultdict(list)
    for name in chains:
        members[labels[name]].append(name)
    pool = [code for code, names in members.items() if len(names) >= MATES + 3]
    pool = rng.permutation(pool).tolist()
    pairs = []
    while len(pairs) < fusions:
        first = pool.pop()
        second = next(code for code in pool if code.split(".")[:3] != first.split(".")[:3])
        pool.remove(second)
        pairs.append((first, second))
    fused = {
        f"fusion{i}": fuse(*(chains[members[code][0]] for code in pair))
        for i, pair in enumerate(pairs)
    }
    other = {
        name: b
        for pair in pairs
        for a, b in (pair, pair[::-1])
        for name in members[a][1 : MATES + 1]
    }

    known = {name: chain for name, chain in chains.items() if name not in other}
    [sequence] = read_hits([folder / "phmmer.tblout.gz"], side="sequence")
    [structure] = read_hits([folder / "tmscores.tsv.gz"], side="structure")
    selves = Hits.from_rows("tmscore", ((name, name, 1.0) for name in known))
    with tempfile.TemporaryDirectory() as scratch:
        db = Database.build(
            Path(scratch, "db.h5"),
            sequence_hits=without(sequence, set(other)),
            structure_hits=[without(structure, set(other)), selves],
            structures=known,
        )
        db.add(structures=fused)
        queries = db.read_queries({name: chains[name].sequence for name in other})
        sources, options, owners = db.sources, db.options, db.index.networks.domains.owners
    cut = np.bincount(owners) > 1
    is_fusion = np.isin(sources.ids, list(fused))
    print(f"Cut: {cut[is_fusion].sum()} of {fusions} fusions, and {cut[~is_fusion].sum()} others.")
    print(f"Hits of {len(queries)} queries in the other half's superfamily, at E <= {LEVELS}:")

    def count(name: str, sources: Sources, queries: Queries) -> None:
        backend = get_backend()
        codes = np.array([labels.get(name, "") for name in sources.ids])
        wrong = np.array([other[name] for name in queries.ids])
        blocks = rank(derive(sources, options, backend), queries, backend, top=1000, max_evalue=1)
        evalues = np.concatenate([b.evalue[codes[b.target] == wrong[b.query]] for b in blocks])
        print(f"{name:28}", *(f"{(evalues <= level).sum():6}" for level in LEVELS))

    def blind(tables: tuple) -> tuple:
        return tuple(replace(table, ranges=None) for table in tables)

    kept = renumbered(queries.pairs, np.arange(len(queries), dtype=np.int32), numbering(~is_fusion))
    count("no fusions", sources.split(is_fusion)[0], replace(queries, pairs=kept))
    count("fusions, with ranges", sources, queries)
    sides = {side: blind(getattr(sources, side)) for side in ("sequence_pairs", "structure_pairs")}
    count(
        "fusions, without ranges",
        replace(sources, **sides),
        replace(queries, pairs=blind(queries.pairs)),
    )


if __name__ == "__main__":
    typer.run(main)
