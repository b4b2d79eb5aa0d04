"""What fused templates do to a search: python -m bench.fusions DATA

Chains are made of a `cath10k` domain, the host, and a partner of another fold: before it, after it
or in a loop. They are built from coordinates with 3,000 other domains. Held-out relatives of each
side, and its own sequence a fifth mutated, are searched. Their hits in the other side's fold are
counted, beside those that a database with the two sides apart gives. A hit on the fusion itself is
true, but is misnamed if the partner shows the label of the host.
"""

import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import typer

from bench import cath
from gpu_cmsearch import Database
from gpu_cmsearch.core.chains import Chain
from tests.support.proteins import fused, inserted, mutate

LEVELS = 0.01, 0.1, 1
RECEPTORS = "1.20.1070.10"
PARTNERS = "1lm3B00", "1jtmA00", "3.40.190.10"  # BRIL, T4 lysozyme, and MBP's superfamily.


def fold(code):
    return code.rsplit(".", 1)[0]


def fusion(rng, host: Chain, partner: Chain, way: int) -> Chain:
    if way == 2:
        return inserted(rng, host, partner, len(host) * 2 // 3)
    return fused(rng, *(partner, host)[:: 1 - 2 * way])


def trial(name, chains, labels, pairs, alone):
    """With `alone`, the hosts' folds have no other member in the database."""
    rng, members = np.random.default_rng(0), defaultdict(list)
    for protein in chains:
        members[labels[protein]].append(protein)
    used, queries, wrong = {side for pair in pairs for side in pair}, {}, defaultdict(set)
    for own, other in (way for pair in pairs for way in (pair, pair[::-1])):
        for mate in [own, *[n for n in members[labels[own]] if n not in used][:2]]:
            queries[mate] = mutate(rng, chains[mate].sequence, 0.2 * (mate == own))
            wrong[mate].add(fold(labels[other]))
    gone = {fold(labels[host]) for host, _ in pairs} if alone else ()
    kin = (n for side in used for n in members[labels[side]][:30])
    rest = {
        n: chains[n]
        for n in (*list(chains)[:3000], *kin)
        if n not in queries and fold(labels[n]) not in gone
    }
    joined = {f"fusion{n}": fusion(rng, *map(chains.get, p), n % 3) for n, p in enumerate(pairs)}
    codes = labels | {f"fusion{n}": labels[host] for n, (host, _) in enumerate(pairs)}
    for kind, more in {"apart": {n: chains[n] for n in used}, "fused": joined}.items():
        given = {"structures": rest | more, "labels": {n: codes[n] for n in rest | more}}
        with (
            tempfile.TemporaryDirectory() as scratch,
            Database.build(Path(scratch, "db.h5"), **given) as db,
        ):
            hits = db.search(queries, top=1000, max_evalue=1).to_pylist()
            cut = db.index.networks.domains.cut[np.isin(db.ids, list(joined))].sum()
        false = [h for h in hits if h["label"] and fold(h["label"]) in wrong[h["query"]]]
        others = [hit["evalue"] for hit in false if hit["target"] not in joined]
        counts = (f"{sum(evalue <= level for evalue in others):6}" for level in LEVELS)
        misnamed = sum(hit["evalue"] <= 0.1 and hit["target"] in joined for hit in false)
        print(f"{name:30}{kind} {len(queries):7} {cut:4}/{len(pairs):<3}{misnamed:9}", *counts)


def main(data: Path, fusions: int = 90) -> None:
    chains, labels = cath.domains(data), cath.labels(data)
    rng, members = np.random.default_rng(0), defaultdict(list)
    for protein in chains:
        members[labels[protein]].append(protein)
    partners = [max(members[p], key=lambda n: len(chains[n])) if "." in p else p for p in PARTNERS]
    receptors = [(host, partners[n // 3]) for n, host in enumerate(members[RECEPTORS][:9])]
    pool = [code for code, names in members.items() if len(names) >= 5]
    pool = list({fold(code): code for code in rng.permutation(pool).tolist()}.values())
    pairs = [(members[a][0], members[b][0]) for a, b in zip(pool[::2], pool[1::2], strict=False)]
    print(f"{'':36}Queries     Cut  Misnamed  Hits in the other side's fold at E <=", *LEVELS)
    for name, some in {"receptors": receptors, "any hosts": pairs[:fusions]}.items():
        trial(name, chains, labels, some, alone=False)
        trial(f"{name}, with no relative", chains, labels, some, alone=True)


if __name__ == "__main__":
    typer.run(main)
