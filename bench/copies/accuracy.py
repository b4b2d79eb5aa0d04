"""True and false hits of held-out proteins, judged by labels, from tables and from FASTA."""

from itertools import product

import numpy as np

from bench.copies.sets import Entries, ProteinSet, once, shared_domains
from bench.fasta import hmmer
from gpu_cmsearch import Database
from gpu_cmsearch.cli.console import print_table
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.similarity.masking import mask
from tests.support.proteins import KINDS_OF_JUNK, write_fasta

LEVELS = np.array([0.01, 0.1, 1, 10])
WAYS = {"tables": False, "FASTA": True}
SETS = "scop40", "cath10k"
TOP = 1000
_HEADS = [*(f"E ≤ {level:g}" for level in LEVELS), "10, top 100"]
_GLOBINS, _HELD_OUT = "1.10.490.10", 1000
_SIZES = {300: 3, 1000: 2, 2000: 1, 4000: 1, 11_000: 1}  # And how many sets of each are drawn.
_MOST_SEARCHED = 4000  # A larger database takes its rows of the set's own table.
_JUNK_QUERIES, _JUNK_SIZE = 400, 4000


def judged(found, entries, proteins):
    """Return each hit's query, original, E-value, rank and relation."""
    found = found.filter(found["target"].is_valid())
    query = positions(proteins.ids, found["query"].to_pylist())
    origin = entries.origins[positions(entries.names, found["target"].to_pylist())]
    numbers = (found[name].to_numpy() for name in ("evalue", "rank"))
    return query, origin, *numbers, proteins.labels.relations(query, origin)


def phmmer(queries, targets, scratch, name):
    files = (write_fasta(scratch / f"{n}.fasta", s) for n, s in (("q", queries), ("t", targets)))
    hmmer(*files, scratch / name)
    return scratch / name


def copies(data, scratch, seed, panel):
    """Count distinct mates at E <= 1. A fifth of `cath10k`, and half its globins, are queries."""
    proteins, rng = ProteinSet(data, "cath10k"), np.random.default_rng(seed)
    globin = np.array([code == _GLOBINS for code in proteins.codes])
    held = rng.random(len(proteins)) < np.where(globin, 0.5, 0.2)
    queries, single = once(proteins, np.flatnonzero(held)), (~held).astype(int)
    many = single + 500 * (np.arange(len(proteins)) == np.flatnonzero(globin & ~held)[0])
    databases = {
        "no copies": Entries(proteins, single),
        "500 globins": Entries(proteins, many, 0.03),
        "Zipf": Entries(proteins, single * rng.zipf(2, len(proteins)).clip(max=100), 0.03),
        "dense family": Entries(proteins, many, 0.18),
    }
    rows, mates = [], {}
    for (way, fasta), (name, entries) in product(WAYS.items(), databases.items()):
        with Database.build(scratch / "db.h5", **entries.inputs(fasta)) as db:
            asked = queries.sequences() if fasta else entries.sequence_hits(queries)
            found = db.search(asked, top=TOP, max_evalue=1)
            groups = db.describe()["Database"]["groups"]
        query, origin, _, _, relation = judged(found, entries, proteins)
        distinct = np.unique(query * len(proteins) + origin, return_index=True)[1]
        true = query[distinct][relation[distinct] >= Relation.SIMILAR]
        mates[way, name] = len(true) / held.sum(), globin[true].sum() / (globin & held).sum()
        false = (relation[distinct] == Relation.DISSIMILAR).sum() / held.sum()
        figures = (f"{figure:.2f}" for figure in (*mates[way, name], false))
        rows.append([way, name, f"{len(entries.names):,}", f"{groups:,}", *figures])
    print_table(["From", "Database", "Entries", "Groups", "Mates", "Of globins", "False"], rows)

    names = list(databases)[1:]
    for place, (way, (side, whose)) in enumerate(product(WAYS, enumerate(("all", "globins")))):
        shares = [mates[way, name][side] / mates[way, "no copies"][side] for name in names]
        panel.bar(np.arange(len(names)) + 0.2 * place - 0.3, shares, 0.2, label=f"{way}, {whose}")
    panel.axhspan(0.95, 1.05, color="0.88", zorder=0)
    panel.set_xticks(range(len(names)), names)
    panel.set(title="Distinct mates at E ≤ 1", ylabel="Over those with no copies", ylim=(0, 1.15))
    panel.legend(fontsize="small", loc="lower left")


def sizes(data, scratch, seed, *panels):
    """Count hits of another fold, over the E-value, in random parts of each set."""
    rows = []
    for name, own in zip(SETS, (panels[:2], panels[2:]), strict=True):
        proteins = ProteinSet(data, name)
        for size, repeats in _SIZES.items():
            size = min(size, len(proteins) - _HELD_OUT)
            orders = (
                np.random.default_rng([seed, size, n]).permutation(len(proteins))
                for n in range(repeats)
            )
            runs = [_false_hits(proteins, order, size, scratch) for order in orders]
            for way, labelled in runs[0]:
                ratios = np.mean([run[way, labelled] for run in runs], axis=0)
                figures = (f"{ratio:.2f}" for ratio in ratios)
                rows.append([name, f"{size:,}", way, "yes" if labelled else "no", *figures])
                style = {"color": f"C{list(_SIZES).index(size if size in _SIZES else 11_000)}"}
                style |= {"linestyle": "--"} if labelled else {"label": f"{size:,} proteins"}
                own[WAYS[way]].plot(LEVELS, ratios[:4].clip(0.01), marker=".", **style)
        for way, panel in zip(WAYS, own, strict=True):
            panel.fill_between(LEVELS, [0.01, 0.01, 0.25, 0.25], [4, 2, 2, 2], color="0.88")
            _ratio_axes(panel, f"{name}, from {way} (dashed: with labels)", "False hits")
    print_table(["Set", "Proteins", "From", "Labels", *_HEADS], rows)


def crossed(data, scratch, seed):
    """Judge each set's structure hits by the other's folds, on the domains that both have."""
    sets, rows = [ProteinSet(data, name) for name in SETS], []
    pairs = shared_domains(*sets)
    pairs = pairs[:, np.random.default_rng(seed).permutation(pairs.shape[1])]
    codes = [[proteins.codes[i] for i in own] for proteins, own in zip(sets, pairs, strict=True)]
    for (proteins, own), judge in product(zip(sets, pairs, strict=True), range(len(sets))):
        proteins.relabel(dict(zip(own, codes[judge], strict=True)))
        found = _false_hits(proteins, own, len(own) - _HELD_OUT, scratch)
        for way in WAYS:
            figures = (f"{ratio:.2f}" for ratio in found[way, False])
            rows.append([proteins.name, SETS[judge], f"{len(own) - _HELD_OUT:,}", way, *figures])
    print_table(["Hits of", "Folds of", "Proteins", "From", *_HEADS], rows)


def _false_hits(proteins, order, size, scratch):
    entries, queries = once(proteins, order[:size]), once(proteins, order[-_HELD_OUT:])
    found = {}
    for way, fasta in WAYS.items():
        inputs = entries.inputs(fasta)
        asked = queries.sequences() if fasta else entries.sequence_hits(queries)
        if not fasta and size <= _MOST_SEARCHED:
            known = entries.sequences()
            inputs["sequence_hits"] = phmmer(known, known, scratch, "own.tsv")
            asked = phmmer(queries.sequences(), known, scratch, "asked.tsv")
        with Database.build(scratch / "db.h5", **inputs) as db:
            asked = db.read_queries(asked)
            for labelled in False, True:
                if labelled:
                    db.add(labels=entries.labels())
                *_, evalue, rank, relation = judged(db.search(asked, top=TOP), entries, proteins)
                false = relation == Relation.DISSIMILAR
                counts = [*(evalue[false, None] <= LEVELS).sum(axis=0), (rank[false] <= 100).sum()]
                found[way, labelled] = counts / np.append(LEVELS, 10) / _HELD_OUT
    return found


def junk(data, scratch, seed, panel):
    """Search with sequences that have no homolog, and with real ones of the same biases."""
    rows, real = [], []
    for name, size in product(SETS, (_JUNK_SIZE, None)):
        proteins, rng = ProteinSet(data, name), np.random.default_rng([seed, 1])
        biased = _biased(proteins)
        held = rng.random(len(proteins)) < np.where(
            np.any(list(biased.values()), axis=0), 0.3, 0.05
        )
        entries = once(proteins, rng.permutation(np.flatnonzero(~held))[:size])
        known, drawn = entries.sequences(), rng.choice(np.flatnonzero(held), _JUNK_QUERIES)
        made = {
            f"{kind.replace(' ', '_')}/{n}": make(rng, proteins.sequences[i])
            for kind, make in KINDS_OF_JUNK.items()
            for n, i in enumerate(drawn)
        }
        for way, fasta in list(WAYS.items())[size is None :]:
            with Database.build(scratch / "db.h5", **entries.inputs(fasta)) as db:
                found = db.search(
                    made if fasta else phmmer(made, known, scratch, "junk.tsv"), top=TOP
                )
                for kind, marks in biased.items() if size is None else ():
                    queries = once(proteins, np.flatnonzero(held & marks))
                    real.append([name, kind, *_families(db, queries, entries, proteins)])
            kinds = np.array([query.split("/")[0] for query in found["query"].to_pylist()])
            for place, kind in enumerate(KINDS_OF_JUNK):
                evalues = found["evalue"].filter(kinds == kind.replace(" ", "_")).drop_null()
                ratios = (evalues.to_numpy()[:, None] <= LEVELS).sum(axis=0) / LEVELS / len(drawn)
                rows.append([name, f"{len(known):,}", way, kind, *(f"{r:.2f}" for r in ratios)])
                style = {"linestyle": "-" if fasta else ":", "marker": ".", "color": f"C{place}"}
                label = kind if size is None and name == SETS[0] else None
                panel.plot(LEVELS, ratios.clip(0.01), label=label, **style)
    print_table(["Set", "Proteins", "From", "Kind", *(f"E ≤ {level:g}" for level in LEVELS)], rows)
    print_table(["Set", "Real proteins", "With a mate", "Found at E ≤ 1", "By phmmer"], real)
    panel.fill_between(LEVELS, 0.01, 3, color="0.88")
    _ratio_axes(panel, "Junk, from FASTA (dotted: from tables)", "Hits")


def _biased(proteins):
    """Mark SCOP's membrane class, and the proteins of which a tenth is masked."""
    plain = Sequences.of(proteins.sequences)
    hidden = np.add.reduceat(mask(plain).codes != plain.codes, plain.starts[:-1], dtype=int)
    kinds = {"coiled coil or repeat": hidden >= plain.lengths / 10}
    membrane = np.array([code.startswith("f.") for code in proteins.codes])
    return kinds | ({"membrane": membrane} if membrane.any() else {})


def _families(db, queries, entries, proteins):
    """Count the queries that have a mate, those that list one, and those that phmmer gives one."""
    everyone = proteins.labels.relations(queries.origins[:, None], entries.origins)
    query, *_, relation = judged(db.search(queries.sequences(), max_evalue=1), entries, proteins)
    hits = proteins.sequence_hits
    hits = hits.select(
        (queries.counts[hits.query] * entries.counts[hits.target] > 0) & (hits.value <= 1)
    )
    theirs = hits.query[proteins.labels.relations(hits.query, hits.target) >= Relation.SIMILAR]
    ours = query[relation >= Relation.SIMILAR]
    return map(
        str, [(everyone >= Relation.SIMILAR).any(axis=1).sum(), len(set(ours)), len(set(theirs))]
    )


def _ratio_axes(panel, title, counted):
    panel.set(xscale="log", yscale="log", xlabel="E-value", ylabel=f"{counted} a query, over E")
    panel.set_title(title, fontsize="medium")
    panel.legend(fontsize="x-small", loc="lower center", ncols=2)
