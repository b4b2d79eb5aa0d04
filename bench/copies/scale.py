"""Times of whole commands on redundant databases, which are built from PDB files."""

import numpy as np

from bench import cath
from bench.commands import run
from bench.fasta import CPU
from gpu_cmsearch import Database, Hits
from tests.support.proteins import mutate, relative, write_fasta, write_pdbs

_GROUPS, _ENTRIES, _QUERIES = 30_000, 200_000, 1000


def copy_of(rng, chain):
    """Half have the same sequence, and the rest 3% mutated. All are trimmed and bent a little."""
    return relative(rng, chain, mutation=0.03 * rng.integers(2), noise=0.5)


def near_copies(data, scratch, count=5000):
    rng, codes = np.random.default_rng(0), cath.labels(data)
    globin = next(
        chain for name, chain in cath.domains(data).items() if codes[name] == "1.10.490.10"
    )
    folder = write_pdbs(scratch / "globins", {f"g{n}": copy_of(rng, globin) for n in range(count)})
    for _ in range(2):  # The first compiles the kernels.
        cost = run("build", scratch / "db.h5", "--structures", folder, *CPU)
    with Database.open(scratch / "db.h5") as db:
        print(f"{count:,} near-copies, {db.describe()['Database']['groups']} groups: build {cost}")


def like_the_pdb(data, scratch):
    """Each domain of `cath10k` has three relatives, whose numbers of copies follow Zipf's law."""
    rng, domains = np.random.default_rng(0), list(cath.domains(data).values())
    weights = rng.zipf(2, _GROUPS).clip(max=1000) - 1
    counts = 1 + rng.multinomial(_ENTRIES - _GROUPS, weights / weights.sum())
    for group, count in enumerate(counts):
        first = relative(rng, domains[group // 3], mutation=0.45, noise=1.2)
        chains = {f"g{group}m{n}": copy_of(rng, first) if n else first for n in range(count)}
        write_pdbs(scratch / "pdb" / str(group // 100), chains)
    asked = {
        f"q{n}": mutate(rng, chain.sequence, 0.2) for n, chain in enumerate(domains[:_QUERIES])
    }
    files = {
        count: write_fasta(scratch / f"{count}.fasta", dict(list(asked.items())[:count]))
        for count in (1, _QUERIES)
    }
    cost = run("build", scratch / "all.h5", "--structures", scratch / "pdb", *CPU)
    with Database.open(scratch / "all.h5") as db:
        print(
            f"{len(db):,} entries, {db.describe()['Database']['groups']:,} groups: build {cost}",
            flush=True,
        )
        _leaders_alone(db.sources.distinct(), scratch / "leaders.h5")
    for count, fasta in files.items():
        for name in "all", "leaders", "all", "leaders":
            cost = run("search", scratch / f"{name}.h5", fasta, "-o", scratch / "hits.tsv", *CPU)
            print(f"Searching {name} with {count:,}: {cost}", flush=True)


def _leaders_alone(sources, path):
    """Build the same groups with no copies, from the hits that they have already."""
    [sequence], [structure] = sources.sequence_pairs, sources.structure_pairs
    chains = {name: chain for name, chain in zip(sources.ids, sources.chains, strict=True) if chain}
    number = np.cumsum(sources.has_structure) - 1

    def named(table):
        ends, rest = (number[table.query], number[table.target]), ("ranges", "pieces", "tmscores")
        details = {name: getattr(table, name) for name in rest}
        return Hits.from_codes(table.kind, list(chains), *ends, table.value, **details)

    tables = {"sequence_hits": named(sequence), "structure_hits": named(structure)}
    Database.build(path, structures=chains, **tables).close()
