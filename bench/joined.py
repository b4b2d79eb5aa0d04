"""Held-out domains, searched alone and joined: python -m bench.joined DATA [--cath]

An eighth of `scop40`, or of `cath10k`, is held out. The queries are those of its domains that
nothing was fitted on, or with --tuning the others. A true hit is of the domain's superfamily, and
is kept if a region on that domain lists it at an E-value relaxed by the number of domains.
"""

import tempfile
from pathlib import Path

import numpy as np
import typer

from bench import cath, scop
from gpu_cmsearch import Database
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.evaluation.fold import Fold, material_for
from gpu_cmsearch.evaluation.validation import deal
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.search.index import for_profiles
from gpu_cmsearch.search.searcher import rank
from gpu_cmsearch.search.sequences import by_profiles
from gpu_cmsearch.similarity.comparisons import Work

LEVELS = 0.01, 0.1, 1, 10


class HeldOut:
    """A database less an eighth, and the domains that are to be searched for."""

    def __init__(self, sources, options, codes, wanted):
        held = deal(sources, 8, 0) == 0
        material = material_for(sources, options, Work())
        fold = Fold(sources, held, options, get_backend(), 0, None, material)
        self.index = for_profiles(fold.rest, fold.networks, options, fold.material, fold.backend)
        self.profiles, self.kept, self.rest = fold.profiles, fold.kept, fold.rest
        self.labels = Labels.from_codes([codes[name] for name in sources.ids])
        self.domains = np.array([n for n in fold.held if wanted(codes[sources.ids[n]])])
        self.sequences, self.chains = sources.sequences, sources.chains

    def search(self, texts, max_evalue):
        """Yield each region's query, its range, and its targets and their E-values."""
        backend = get_backend()
        queries = Queries.of(dict(enumerate(texts)))
        queries = by_profiles(queries, self.profiles, self.index.networks, backend)
        for hits in rank(self.index, queries, backend, top=1000, max_evalue=max_evalue):
            starts = np.searchsorted(hits.region, np.arange(len(hits.owners) + 1))
            for region, query in enumerate(hits.owners + hits.first):
                if len(own := hits.target[(rows := slice(*starts[region : region + 2]))]):
                    yield query, hits.bounds[region], self.kept[own], hits.evalue[rows]


def held_out(data, use_cath, tuning):
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "db.h5")
        if use_cath:
            db, codes = Database.build(path, structures=cath.domains(data)), cath.labels(data)
        else:
            db, codes = scop.build_scop(data, path), scop.labels(data)
        fitted = cath.fitted_on if use_cath else lambda code: not scop.untouched(code)
        with db:
            return HeldOut(db.sources, db.options, codes, lambda code: fitted(code) == tuning)


def end_to_end(texts):
    """Return the joined text, and the range of each part."""
    ends = np.cumsum([len(text) for text in texts])
    return "".join(texts), np.stack([np.append(0, ends[:-1]) + 1, ends], axis=1)


def inserted(texts):
    """Put the second into the middle of the first."""
    (host, guest), half = texts, len(texts[0]) // 2
    text = host[:half] + guest + host[half:]
    return text, np.array([[1, len(text)], [half + 1, half + len(guest)]])


def overlaps(bounds, ranges):
    """Return the share of their union that a region has in common with each range."""
    low, high = np.minimum(bounds, ranges), np.maximum(bounds, ranges)
    return (low[:, 1] + 1 - high[:, 0]).clip(0) / (high[:, 1] + 1 - low[:, 0])


def judge(held, groups, join):
    """Return the true hits by (query, place in it), the regions' overlaps, and false hits."""
    size, true, fits, false = groups.shape[1], {}, [], []
    texts, ranges = zip(
        *(join([held.sequences[n] for n in group]) for group in groups), strict=True
    )
    for query, bounds, targets, evalues in held.search(texts, max(LEVELS[-1], 0.01 * size)):
        fit = overlaps(bounds, ranges[query])
        place, listed = int(fit.argmax()), evalues <= 0.01 * size
        relations = held.labels.relations(groups[query][fit > 0, None], targets)
        false += evalues[(relations == Relation.DISSIMILAR).all(axis=0)].tolist()
        alike = held.labels.relations(groups[query][place, None], targets) >= Relation.SIMILAR
        true.setdefault((query, place), set()).update(targets[alike & listed].tolist())
        fits += [fit.max()] * bool(evalues[0] <= 0.01 * min(size, 10))
    return true, np.array(fits), np.array(false)


def report(held):
    rng, domains = np.random.default_rng(0), held.domains

    def dealt(size, rounds=1):
        orders = (rng.permutation(domains)[: len(domains) // size * size] for _ in range(rounds))
        return np.concatenate(list(orders)).reshape(-1, size)

    cases = {
        "alone": (domains[:, None], end_to_end),
        "twos": (dealt(2), end_to_end),
        "threes": (dealt(3), end_to_end),
        "tens": (dealt(10), end_to_end),
        "two hundreds": (dealt(200, 2), end_to_end),
        "three repeats": (np.repeat(domains[::3, None], 3, axis=1), end_to_end),
        "one inserted": (dealt(2), inserted),
    }
    print(f"{len(domains)} domains. Hits, share kept, regions, share with 70% overlap,")
    print("and false hits a query at E <=", *LEVELS)
    for name, (groups, join) in cases.items():
        true, fits, false = judge(held, groups, join)
        if name == "alone":
            alone = {domains[query]: targets for (query, _), targets in true.items()}
        had = {at: alone.get(domain, set()) for at, domain in np.ndenumerate(groups)}
        total = sum(map(len, had.values()))
        kept = sum(len(targets & true.get(at, set())) for at, targets in had.items())
        rates = (f"{(false <= level).sum() / len(groups):7.3f}" for level in LEVELS)
        figures = f"{total:7} {kept / total:.3f} {len(fits):5} {(fits >= 0.7).mean():.3f}"
        print(f"{name:14}", figures, *rates, flush=True)


def main(data: Path, cath: bool = False, tuning: bool = False) -> None:
    report(held_out(data, cath, tuning))


if __name__ == "__main__":
    typer.run(main)
