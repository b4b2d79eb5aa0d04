"""A simulated protein universe, for the demonstration, benchmarks and tests."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import BLOSUM62
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.core.sequences import SHARES, Sequences

PAPER_PROTEINS = 10_288
PAPER_QUERIES = 8_332
_LARGEST_FOLD = 1_500

# What each amino acid is replaced by, in BLOSUM62's own model, as running totals.
_REPLACED = np.cumsum(SHARES * 2.0 ** (BLOSUM62[:20, :20] / 2), axis=1)


@dataclass(frozen=True, eq=False)
class Universe:
    """Proteins with all-against-all hits. `labels[i]` is the SCOP-style code of `ids[i]`."""

    ids: list[str]
    labels: list[str]
    sequence_hits: Hits
    structure_hits: Hits


def simulate(size: int, seed: int = 0) -> Universe:
    """Return families within superfamilies within folds, all of heavy-tailed size.

    Sequence search finds many family mates, a few superfamily mates, and E unrelated proteins a
    query at E-value E. TM-scores fall from family to fold, and blur into those of other folds.
    Ids are assigned at random, so their order says nothing.
    """
    rng = np.random.default_rng(seed)
    everything = np.zeros(size, np.int64)
    fold = _divide(everything, 0.85, min(_LARGEST_FOLD, max(size // 12, 8)), 3, rng)
    superfamily = _divide(fold, 0.7, 400, 3, rng)
    family = _divide(superfamily, 1.0, 60, 2, rng)
    name = rng.permutation(size).astype(np.int32)
    ids = [f"sim{i:0{len(str(size))}d}" for i in range(size)]

    def hits(kind: Kind, parts: list[tuple[NDArray, NDArray, NDArray]]) -> Hits:
        first, second, value = map(np.concatenate, zip(*parts, strict=True))
        return Hits(kind, ids, name[first], name[second], value, np.sort(name)).best()

    own = np.arange(size)
    sequence = [(own, own, 10 ** -rng.uniform(40, 200, size))]
    for groups, partners, share, decades in ((family, 5, 0.55, 9.0), (superfamily, 3, 0.14, 2.0)):
        a, b = _pairs(groups, partners, share, rng)
        exponent = 0.5 - rng.exponential(decades, len(a))
        sequence += [(*ends, 10 ** rng.normal(exponent, 0.2)) for ends in ((a, b), (b, a))]
    a, b = _pairs(everything, 3, 0.5, rng)
    chance = rng.uniform(0, 3, len(a))
    sequence += [(a, b, chance), (b, a, chance)]

    structure = [(own, own, np.ones(size))]
    for groups, partners, mean in ((family, 4, 0.78), (superfamily, 9, 0.63), (fold, 7, 0.53)):
        a, b = _pairs(groups, partners, 1.0, rng)
        structure.append((a, b, rng.normal(mean, 0.06, len(a)).clip(0.3, 0.99)))
    a, b = _pairs(fold // 6, 1, 0.4, rng)
    structure.append((a, b, rng.normal(0.42, 0.05, len(a)).clip(0.2, 0.99)))

    levels = (level[np.argsort(name)].tolist() for level in (fold, superfamily, family))
    labels = [f"{'abcd'[f % 4]}.{f + 1}.{s + 1}.{m + 1}" for f, s, m in zip(*levels, strict=True)]
    return Universe(ids, labels, hits(Kind.EVALUE, sequence), hits(Kind.TMSCORE, structure))


def simulate_sequences(universe: Universe, seed: int = 0) -> dict[str, str]:
    """Return a domain's sequence for each protein, evolved from one ancestor a superfamily.

    Family mates are mostly 20% to 45% identical. Other superfamily mates are mostly past what an
    alignment can tell from chance. The universe's `sequence_hits` take no part.
    """
    rng, labels = np.random.default_rng(seed), Labels.from_codes(universe.labels)
    ancestors: dict[int, NDArray] = {}
    founders: dict[int, NDArray] = {}
    members = []
    for superfamily, family in zip(labels.superfamily, labels.family, strict=True):
        if superfamily not in ancestors:
            length = int(np.clip(rng.lognormal(np.log(140), 0.5), 50, 1000))
            ancestors[superfamily] = rng.choice(20, length, p=SHARES)
        if family not in founders:
            founders[family] = _evolved(ancestors[superfamily], rng.uniform(0.4, 0.9), rng)
        members.append(_evolved(founders[family], rng.uniform(0.45, 0.95), rng))
    packed = Sequences(np.concatenate(members), np.cumsum([0, *map(len, members)]))
    return dict(zip(universe.ids, packed.texts(), strict=True))


def _evolved(codes: NDArray, rate: float, rng: np.random.Generator) -> NDArray:
    """Draw a share of the residues again, and drop one short stretch and insert another."""
    chances = _REPLACED[codes]
    drawn = (chances < rng.random((len(codes), 1)) * chances[:, -1:]).sum(axis=1)
    codes = np.where(rng.random(len(codes)) < rate, drawn, codes)
    (cut, at), (dropped, added) = rng.integers(len(codes) - 5, size=2), rng.integers(6, size=2)
    codes = np.concatenate([codes[:cut], codes[cut + dropped :]])
    return np.concatenate([codes[:at], rng.integers(20, size=added), codes[at:]])


def split_universe(
    proteins: int, queries: int, seed: int = 0
) -> tuple[dict[str, str], Hits, dict[str, str], dict[str, str]]:
    """Return a database's sequences and structure hits, other sequences, and everyone's labels."""
    universe = simulate(proteins + queries, seed)
    records, hits = list(simulate_sequences(universe, seed).items()), universe.structure_hits
    hits = hits.select((hits.query < proteins) & (hits.target < proteins))
    known = Hits.from_codes(hits.kind, hits.ids[:proteins], hits.query, hits.target, hits.value)
    labels = dict(zip(universe.ids, universe.labels, strict=True))
    return dict(records[:proteins]), known, dict(records[proteins:]), labels


def _divide(
    parents: NDArray, shape: float, largest: int, least: int, rng: np.random.Generator
) -> NDArray:
    """Cut runs of equal `parents` into groups of Pareto-distributed size, and number them."""
    sizes = np.minimum(1 + least * rng.pareto(shape, len(parents)), largest).astype(np.int64)
    cuts = np.cumsum(sizes)
    first = np.diff(parents, prepend=-1) != 0
    first[cuts[cuts < len(parents)]] = True
    return np.cumsum(first) - 1


def _pairs(
    groups: NDArray, partners: int, share: float, rng: np.random.Generator
) -> tuple[NDArray, NDArray]:
    """Pair each protein with up to `partners` others of its group, each with chance `share`."""
    sizes = np.bincount(groups)
    first = np.repeat(np.arange(len(groups)), partners)
    first = first[rng.random(len(first)) < share]
    second = (np.cumsum(sizes) - sizes)[groups[first]] + rng.integers(sizes[groups[first]])
    return first[first != second], second[first != second]
