"""Fits the weights of the column score: `python -m bench.column_weights DATA`.

Only the alignments of `scop40`'s odd folds take part. They are compared with each other, and with
the profiles of a database that lacks every aligned domain. The weights are changed one at a time,
while more homologs pass the top 0.05% to 1% of the other folds' scores.
"""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from bench import scop
from bench.fit_profiles import material_of, only, weighting
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.profiles.making import realigned, scores
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.scoring import Described, Side, Terms, paired
from gpu_cmsearch.profiles.secondary import chances, predictor
from gpu_cmsearch.runtime.backends import get_backend

STEPS = {"shift": 0.05, "structure": 0.2, "motifs": 0.25, "conservation": 0.1}
STEPS |= {"sharpness": 0.25, "observed": 0.2, "gap_open": 0.5, "gap_extend": 0.125}
TRUE, FALSE, LEAST_GAIN = 4000, 20_000, 0.002


class Trial:
    """A sample of pairs, in which large superfamilies count for less than their size."""

    def __init__(self, queries, subjects, labels, rng):
        self.queries, self.subjects, count = queries, subjects, len(queries)
        self.first = 0 if subjects is queries else count
        relation = labels.relations(
            np.arange(count)[:, None], self.first + np.arange(len(subjects))
        )
        if subjects is queries:
            relation[np.tril_indices(count)] = Relation.UNKNOWN
        true = np.argwhere(relation >= Relation.SIMILAR)
        group = labels.superfamily[true[:, 0]]
        weights = np.bincount(group)[group] ** -0.6
        true = true[rng.random(len(true)) < TRUE * weights / weights.sum()]
        false = rng.permutation(np.argwhere(relation == Relation.DISSIMILAR))[:FALSE]
        (self.query, self.subject), self.false = np.vstack([true, false]).T, slice(len(true), None)

    def __call__(self, terms):
        backend, false = get_backend(), self.false
        ours = Side.of(self.queries, terms, backend, asking=True)
        theirs = Side.of(self.subjects, terms, backend, asking=False)
        found = paired(ours, theirs, self.query, self.subject, terms, backend).scores(backend)
        a, b = (
            np.log(ours.columns.lengths[self.query]),
            np.log(theirs.columns.lengths[self.subject]),
        )
        x, lengths = np.log(found + 20.0), np.stack([a**0, a, b, a * b, a * a, b * b], axis=1)
        x -= lengths @ np.linalg.lstsq(lengths[false], x[false])[0]
        ends, size = (
            np.stack([self.query, self.first + self.subject]),
            self.first + len(self.subjects),
        )
        means, counts = np.zeros(size), np.bincount(ends[:, false].ravel(), minlength=size)
        for _ in range(5):  # Each protein's own mean, drawn towards 0.
            rest = np.tile((x - means[ends].sum(axis=0))[false], 2)
            means += (
                0.6 * (np.bincount(ends[:, false].ravel(), rest, size) - 8 * means) / (counts + 8)
            )
        z = x - means[ends].sum(axis=0)
        cuts = np.quantile(z[false], 1 - np.geomspace(0.0005, 0.01, 12))
        return (1 + np.tanh(2.5 * (z[: false.start, None] - cuts) / z[false].std())).mean() / 2


def trials(data, scratch):
    families, codes, rng = scop.alignments(data), scop.labels(data), np.random.default_rng(0)
    with scop.build_scop(data, scratch / "db.h5", profiles=False) as db:
        rest = only(db.sources, np.array([name not in families for name in db.ids]))
    known = realigned(material_of(rest).relatives(rest, weighting(rest), "numpy"), fitted())
    rows = scores(known, fitted())
    profiles = Described(known.sequences, rows, chances(rows, known, predictor()))
    names = [name for name in families if not scop.untouched(codes[name])]
    queries = Described.of([families[name] for name in names], predictor())
    groups = Labels.from_codes([codes[name] for name in (*names, *rest.ids)]).superfamily
    odd = np.flatnonzero([not scop.untouched(codes[name]) for name in rest.ids])
    mates = (odd[groups[len(names) + odd] == group] for group in np.unique(groups[: len(names)]))
    pool = np.unique(
        np.concatenate([rng.choice(odd, 300), *(rng.permutation(m)[:25] for m in mates)])
    )
    labels = Labels.from_codes([codes[name] for name in (*names, *(rest.ids[i] for i in pool))])
    return [Trial(queries, subjects, labels, rng) for subjects in (queries, profiles.select(pool))]


def main(data: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        both = trials(data, Path(scratch))

    def merit(terms):
        found = [trial(terms) for trial in both]
        print(*(f"{share:.4f}" for share in found), terms, flush=True)
        return np.mean(found)

    terms = Terms()
    best = merit(terms)
    for name, step in STEPS.items():
        start = terms
        for change in (step, -step):
            while True:
                tried = replace(terms, **{name: round(getattr(terms, name) + change, 3)})
                if (name != "shift" and getattr(tried, name) < 0) or (
                    found := merit(tried)
                ) < best + LEAST_GAIN:
                    break
                terms, best = tried, found
            if terms != start:
                break
    print("Best:", terms)


if __name__ == "__main__":
    typer.run(main)
