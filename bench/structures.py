"""Measures the structure comparer on `cath10k`: python -m bench.structures DATA WHAT

    aligner  pairs a second and scores, beside tmtools and the TMscore program
    build    `build` from PDB files, what it finds, and a search with one structure
    accuracy searches by sequence and by structure, beside a database of the set's own TM-scores
    growth   a database grown by `add`, beside a fresh one
    chains   chains of several domains
    sizes    how the time grows with the number of chains

Accuracy is given for the domains that `bench.cath.fitted_on` leaves untouched.
"""

import argparse
import resource
import tempfile
import time
from collections import Counter
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np

from bench import commands
from bench.cath import domains, fitted_on, folder, labels, reference_scores
from gpu_cmsearch import Database
from gpu_cmsearch.align.structure import align_structures
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.ids import group_by
from gpu_cmsearch.evaluation import evaluate
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import fused, relative, write_pdbs
from tests.support.structures import confirmed, packed, tm_align

PAIRS, CONFIRMED = 1000, 200
METRICS = ("auprc", "superfamily", "fold", "top_hit", "roc1", "roc50")
METRICS += tuple(f"false@E={limit:g}" for limit in (0.01, 0.1, 1, 10))


def untouched(data):
    return [name for name, code in labels(data).items() if not fitted_on(code)]


def aligner(data, scratch):
    chains, names, rng = domains(data), untouched(data), np.random.default_rng(0)
    folds, usable = {n: code.rpartition(".")[0] for n, code in labels(data).items()}, set(names)
    listed = sorted(sorted(pair) for pair in reference_scores(data) if pair <= usable)
    drawn = [pair for pair in rng.choice(names, (100 * PAIRS, 2)).tolist() if pair[0] != pair[1]]
    samples = {
        "of the table": rng.choice(listed, PAIRS, replace=False).tolist(),
        "of one fold": [(a, b) for a, b in drawn if folds[a] == folds[b]][:PAIRS],
        "at random": drawn[:PAIRS],
    }
    packed([chains[names[0]]])
    for what, pairs in samples.items():
        ends = [(chains[a], chains[b]) for a, b in pairs]
        ends.sort(key=lambda pair: max(map(len, pair)))
        spelling, structures = timed(partial(packed, [chain for pair in ends for chain in pair]))
        first = np.arange(0, 2 * len(ends), 2)
        ours = partial(align_structures, structures, first, first + 1)
        # Within a `thread_map`, the aligner keeps to the one thread. The first run loads it.
        seconds, found = [next(thread_map(timed, [ours])) for _ in range(2)][1]
        peer, theirs = timed(lambda ends=ends: np.array([tm_align(*pair) for pair in ends]))
        print(
            f"{len(ends):,} pairs {what}: {len(ends) / seconds:,.0f} a second, "
            f"tmtools {len(ends) / peer:.1f} ({peer / seconds:.0f}x; "
            f"{peer / (seconds + spelling):.0f}x if both chains are spelt anew for each pair)"
        )
        for name, summary in (("mean", np.mean), ("higher", np.max)):
            mine, other = summary(found.tmscores[:, :2], axis=1), summary(theirs, axis=1)
            gaps = (mine - other)[other >= 0.5]
            print(
                f"  {len(gaps):,} whose {name} score is 0.5 or more: {np.mean(gaps >= -0.02):.1%} "
                f"at most 0.02 lower, {gaps.mean():+.4f} on average"
            )
        rows = np.split(found.residues, found.starts[1:-1])
        gaps = np.abs(
            [
                found.tmscores[k, :2]
                - [confirmed(scratch, b, a, rows[k][:, ::-1]), confirmed(scratch, a, b, rows[k])]
                for k in range(0, len(ends), len(ends) // CONFIRMED)
                for a, b in [ends[k]]
            ]
        )
        print(f"  TMscore differs by {gaps.mean():.4f} on average, and at most {gaps.max():.4f}")


def build(data, scratch):
    chains, path = domains(data), scratch / "db.h5"
    query = write_pdbs(scratch / "query", dict([chains.popitem()]))
    files = write_pdbs(scratch / "pdb", domains(data))
    print("build:", commands.run("build", path, "--structures", files))
    print(f"The file has {path.stat().st_size / 1e6:,.0f} MB")
    print("One structure:", min((commands.run("search", path, query) for _ in range(3)), key=str))
    many = write_pdbs(scratch / "many", dict(list(chains.items())[:1000]))
    print("1,000 structures:", commands.run("search", path, many))
    with Database.open(path) as db:
        [hits], ids = db.sources.structure_pairs, db.ids
    found = {frozenset((ids[q], ids[t])) for q, t in zip(hits.query, hits.target, strict=True)}
    reference, usable = reference_scores(data), set(untouched(data))
    print(f"{len(found):,} pairs are kept, {(hits.value > 0.6).sum():,} of them above 0.6")
    for cut, names in product((0.6, 0.5), (set(ids), usable)):
        wanted = [pair in found for pair, tm in reference.items() if tm > cut and pair <= names]
        print(f"Of {len(wanted):,} above {cut} among {len(names):,} domains: {np.mean(wanted):.2%}")


def show(what, data, sources, options, **settings):
    codes = labels(data)
    subsets = {"untouched": sorted(set(untouched(data)).intersection(sources.ids))}
    given = {"labels": {name: codes[name] for name in sources.ids}, "subsets": subsets}
    options = options.changed(profiles=False)  # So that the networks alone are compared.
    report = evaluate(sources, options, tm_thresholds=(), folds=8, **given, **settings).reports[-1]
    for method in sorted(report.methods.keys() & {"CMsearch", "by TM-score"}):
        figures = report.methods[method]
        values = (f"{key} {figures[key].value:.3f}" for key in METRICS if key in figures)
        values = (text for text in values if not text.endswith("nan"))
        print(f"{what}, {method}, {report.with_homolog:,} queries:", *values, flush=True)


def accuracy(data, scratch):
    with Database.build(scratch / "own.h5", structures=domains(data)) as db:
        own, options = db.sources, db.options
    given = {"sequences": dict(zip(own.ids, own.sequences, strict=True))}
    given["structure_hits"] = folder(data) / "tmscores.tsv.gz"
    with Database.build(scratch / "table.h5", **given) as db:
        # The table lacks the domains that resemble nothing. Both must have the same to be found.
        table = replace(db.sources, has_structure=own.has_structure)
    show("Sequences, from the table", data, table, options)
    show("Sequences, from coordinates", data, own, options)
    show("Structures", data, own, options, structures=True)
    show("Structures, whole fold absent", data, own, options, structures=True, whole_folds=True)
    for size in (300, 1000, 3000):
        fewer = own.split(np.random.default_rng(1).permutation(len(own)) >= size)[0]
        show(f"Structures among {size:,}", data, fewer, options, structures=True)
        show("  whole fold absent", data, fewer, options, structures=True, whole_folds=True)


def growth(data, scratch):
    for size in (1000, None):
        chains = list(domains(data).items())[:size]
        fresh = Database.build(scratch / "fresh.h5", structures=dict(chains))
        grown = Database.build(scratch / "grown.h5", structures=dict(chains[::2]))
        grown.add(structures=dict(chains[1::2]))
        for name, db in (("Fresh", fresh), ("Grown", grown)):
            what = f"{name}, {len(db):,} chains, {len(db.sources.structure_pairs[0]):,} hits"
            show(what, data, db.sources, db.options)
            db.close()


def chains(data, scratch):
    """Search single domains with real chains of two, and with made-up ones of many."""
    every, rng = domains(data), np.random.default_rng(0)
    usable = sorted(untouched(data))
    real = [  # Domains keep their entry's coordinates, so those that were in a row join up again.
        names[:2]
        for names in group_by(usable, lambda name: [name[:5]]).values()
        if names[1:] and np.linalg.norm(every[names[0]].xyz[-1] - every[names[1]].xyz[0]) < 5
    ]
    parts = {"real chains": real}
    parts |= {f"chains of {n} domains": rng.choice(usable, (40, n)).tolist() for n in (7, 14)}
    taken = {name for groups in parts.values() for names in groups for name in names}
    singles = {name: chain for name, chain in every.items() if name not in taken}
    mates = [pair for pair, score in reference_scores(data).items() if score > 0.6]
    mates = group_by(mates, lambda pair: pair if len(pair & taken) == 1 else ())
    for what, groups in parts.items():
        long = {}
        for names in groups:
            pieces = [every[name] for name in names]
            joined = "".join(c.sequence for c in pieces), np.concatenate([c.xyz for c in pieces])
            long["+".join(names)] = Chain(*joined) if groups is real else fused(rng, *pieces)
        seconds, hits = timed(lambda long=long: compare_structures(singles | long, new=long))
        rows = zip(hits.query, hits.target, hits.tmscores[:, 2], strict=True)
        found = {(hits.ids[q], hits.ids[t]): likeness for q, t, likeness in rows}
        scores = np.array(
            [
                found.get((name, other), 0)
                for name in long
                for part in name.split("+")
                for pair in mates.get(part, ())
                for other in pair - {part}
            ]
        )
        print(
            f"{len(long)} {what}, of {np.mean([len(c) for c in long.values()]):,.0f} residues: "
            f"{seconds:.1f} s against {len(singles):,} domains. Of their domains' {len(scores):,} "
            f"pairs above 0.6, {np.mean(scores > 0):.1%} are found, and "
            f"{np.mean(scores > 0.5):.1%} have a likeness above 0.5"
        )
    for count in (7, 14, 50):
        long = {str(i): fused(rng, *map(every.get, rng.choice(usable, count))) for i in range(33)}
        long = {name: Chain(c.sequence[:10_000], c.xyz[:10_000]) for name, c in long.items()}
        length, two = np.mean([len(c) for c in long.values()]), dict(list(long.items())[:2])
        one, all_pairs = (timed(lambda s=s: compare_structures(s))[0] for s in (two, long))
        print(f"Of {length:,.0f} residues: one pair {one:.2f} s, 33 chains {all_pairs:.1f} s")


def sizes(data, scratch):
    """Past the set's own size, the chains are bent copies of its domains."""
    real, rng = list(domains(data).items()), np.random.default_rng(0)
    every = real + [(f"{name}.{k}", relative(rng, chain)) for k in (1, 2) for name, chain in real]
    compare_structures(dict(every[:100]))
    for size in (len(real) // 8, len(real) // 4, len(real) // 2, len(real), len(every)):
        stages, totals = Counter(), {}

        def progress(stage, done, total, stages=stages, totals=totals):
            totals.setdefault(stage, (time.perf_counter(), total))
            stages[stage] = time.perf_counter() - totals[stage][0]

        seconds, hits = timed(partial(compare_structures, dict(every[:size]), progress=progress))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        print(
            f"{size:,} chains: {seconds:.1f} s, of which scanning "
            f"{stages['Scanning structures']:.1f} and aligning "
            f"{stages['Aligning structures']:.1f}, for {totals['Aligning structures'][1]:,} pairs; "
            f"{len(hits):,} hits, {peak:,.0f} MB",
            flush=True,
        )
        del hits


def main():
    measures = {f.__name__: f for f in (aligner, build, accuracy, growth, chains, sizes)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds data/cath10k")
    parser.add_argument("what", choices=measures)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measures[arguments.what](arguments.data, Path(scratch))


if __name__ == "__main__":
    main()
