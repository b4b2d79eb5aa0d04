"""The pair labeller on `cath10k`: `python -m bench.labeller DATA`.

It is trained on the third of the superfamilies that the structure comparer was tuned on, and judged
on the others, beside thresholds on the mean TM-score.
"""

from pathlib import Path

import numpy as np
import typer

from bench import cath
from gpu_cmsearch.calibration.labeller import mate_pairs, train
from gpu_cmsearch.cli.console import print_table
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.similarity.pair_scores import describe_pairs
from gpu_cmsearch.similarity.spelling import spell_chains


def part(chains, codes, fitted):
    names = [name for name in chains if cath.fitted_on(codes[name]) == fitted]
    spelt = spell_chains([chains[name] for name in names])
    return spelt, Labels.from_codes([codes[names[i]] for i in spelt.spelling.proteins])


def drawn(spelt, labels, count, rng, backend):
    """Return the scores of mates, and the scores and relations of random pairs."""
    pairs = np.unique(np.sort(rng.integers(len(labels), size=(10 * count, 2))), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    mates = describe_pairs(spelt, mate_pairs(labels, count, rng), backend)
    return mates, describe_pairs(spelt, pairs, backend), labels.relations(*pairs.T)


def main(data: Path, seed: int = 0) -> None:
    chains, codes, rng = cath.domains(data), cath.labels(data), np.random.default_rng(seed)
    backend, (seen, unseen) = get_backend(), (part(chains, codes, f) for f in (True, False))
    labeller = train(*seen, rng, backend)
    mates, others, relation = drawn(*seen, 1000, rng, backend)
    cuts, false = np.linspace(0.3, 0.7, 81), others[relation == Relation.DISSIMILAR, :1]
    best = cuts[((mates[:, :1] >= cuts).mean(axis=0) + (false < cuts).mean(axis=0)).argmax()]

    seconds, (mates, others, relation) = timed(lambda: drawn(*unseen, 10_000, rng, backend))
    print(f"{len(mates):,} mates and {len(others):,} random pairs, aligned in {seconds:.1f} s")
    false, rows = others[relation == Relation.DISSIMILAR], []
    for name, score, cut in (
        ("SVM", labeller.scores, 0),
        ("TM-score of 0.5", lambda described: described[:, 0], 0.5),
        (f"TM-score of {best:.3f}, the best in training", lambda described: described[:, 0], best),
    ):
        true, wrong = score(mates), score(false)
        right = (true >= cut).mean(), (wrong < cut).mean()
        strict = ((true > np.quantile(wrong, 1 - share)).mean() for share in (0.01, 0.001))
        rows.append([name, *(f"{share:.1%}" for share in (np.mean(right), *right, *strict))])
    heads = "Mates right", "Two folds right", "Mates at 1% false", "At 0.1%"
    print_table(["Method", "Balanced accuracy", *heads], rows)

    kinds = {"One superfamily": mates, "One fold": others[relation == Relation.SAME_FOLD]}
    bands, rows = (Relation.SIMILAR, Relation.UNKNOWN, Relation.DISSIMILAR), []
    for name, described in (kinds | {"Two folds": false, "All": others}).items():
        found = labeller.relations(labeller.scores(described))
        rows.append([name, *(f"{(found == band).mean():.1%}" for band in bands)])
    print_table(["Pairs of", *(band.name.lower() for band in bands)], rows)


if __name__ == "__main__":
    typer.run(main)
