"""Fits gpu_cmsearch/modelling/parameters.json: `python -m bench.fit_models DATA`.

The proteins on which `bench.models` reports take no part.
"""

import json
import sys
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.cath import read_cath, reported
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.evaluation.fold import Fold, material_for, ranked
from gpu_cmsearch.evaluation.validation import deal
from gpu_cmsearch.modelling import MAX_EVALUE, TOP
from gpu_cmsearch.modelling.aligners import Aligners, Query
from gpu_cmsearch.modelling.builder import Builder, for_each_query
from gpu_cmsearch.modelling.confidence import FEATURES, confidence, features
from gpu_cmsearch.modelling.parameters import FILE, Parameters
from gpu_cmsearch.modelling.scores import residue_scores
from gpu_cmsearch.modelling.templates import ENVIRONMENTS, Library, match
from gpu_cmsearch.modelling.trace import build_trace
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.similarity.comparisons import Work
from tests.support.proteins import fused

COUNTED_PROTEINS = 3000
TEMPLATES = 3  # Of each query's top ten, at random.
USUAL_WEIGHT = 5  # Of a template that `model` would use by default.


def count_odds(library: Library) -> tuple[NDArray, NDArray]:
    """Count the residues that superpose in similar structures, and the environments of all."""
    pairs, places = np.ones((21, 21)), np.zeros((ENVIRONMENTS, 21))
    proteins = np.random.default_rng(0).permutation(library.networks.targets)
    for protein in proteins[:COUNTED_PROTEINS].tolist():
        shape = library.shape(protein)
        np.add.at(places, (shape.environment, shape.codes), 1)
        for other in map(library.shape, library.neighbours(protein)[:6:5]):
            [(tmscore, ours, theirs, closeness)] = match([(shape, other)])
            if tmscore > 0.6:
                np.add.at(pairs, (shape.codes[ours], other.codes[theirs]), closeness > 0.6)
    places += 50 * places.sum(axis=0) / places.sum()
    return _odds((pairs + pairs.T)[:20, :20], 1), _odds(places[:, :20], 0)


def _odds(counts: NDArray, unknown_rows: int) -> NDArray:
    odds = counts * counts.sum() / np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return np.pad(odds, ((0, unknown_rows), (0, 1)), constant_values=1).astype(np.float32)


def fit_logistic(table: NDArray, truth: NDArray, weights: NDArray) -> NDArray:
    """Minimise the weighted cross-entropy by Newton's method."""
    found = np.zeros(FEATURES, np.float32)
    for _ in range(8):
        guess = confidence(table, found)
        curvature = (table.T * (weights * guess * (1 - guess))) @ table
        slope = table.T @ (weights * (truth - guess))
        found += np.linalg.solve(curvature + 1e-3 * np.eye(FEATURES), slope)
    return found


def spliced(rng: np.random.Generator, own: Chain, other: Chain) -> Chain:
    """Put some of another domain in place of one end, so that templates have room to run on."""
    kept = np.arange(len(own))[:: rng.choice([1, -1])][: int(len(own) * rng.uniform(0.6, 1))]
    parts = (
        own.part(np.sort(kept)),
        other.part(np.arange(min(len(other), len(own) - len(kept) + 15))),
    )
    return fused(rng, *parts[:: 1 if kept[0] == 0 else -1])


def main(data: Path) -> None:
    whole = read_cath(data)
    sources = whole.split(reported(whole))[0]
    options, held = Options.of(), deal(sources, 10, 1) == 0
    material = material_for(sources, options, Work("numpy"))
    fold = Fold(sources, held, options, get_backend("numpy"), TOP, material=material)
    unfitted = np.zeros(FEATURES, np.float32)
    counter = Library(fold.rest, fold.networks, Parameters(unfitted, unfitted, unfitted), None)
    odds, listing = count_odds(counter), ranked(fold)
    builder = Builder(
        fold.rest, fold.networks, tables=Parameters(*odds, unfitted), profiles=fold.profiles
    )
    library = builder.library

    def try_all(item: tuple[int, Query]) -> list[list[tuple[str, NDArray, NDArray, int]]]:
        """Return the aligner, features, true terms and weight of some templates' candidates."""
        number, query = item
        listed = np.random.default_rng(number).permutation(listing.target[listing.query == number])
        templates, native, tried = (
            listed[:TEMPLATES].tolist(),
            sources.chains[fold.held[number]],
            [],
        )
        if number % 8 == 0:
            native = spliced(
                np.random.default_rng(number), native, sources.chains[fold.held[number - 1]]
            )
            query = replace(query, sequence=native.sequence)
        own = listing.select(listing.query == number)
        evalues = dict(zip(own.target.tolist(), own.evalue, strict=True))
        aligners = Aligners(query, templates, library)
        for template in templates:
            evidence, xyz = aligners.align(template), fold.rest.chains[template].xyz
            tried.append(
                [
                    (
                        aligner,
                        features(alignment, evidence, aligners, library, template),
                        residue_scores(build_trace(alignment, xyz), native.xyz, stride=16),
                        USUAL_WEIGHT if evalues[template] <= MAX_EVALUE else 1,
                    )
                    for alignment, aligner, _ in evidence.candidates
                ]
            )
        return tried

    queries = enumerate(builder.prepare(fold.queries))
    pairs = [pair for tried in for_each_query(try_all, queries) for pair in tried]
    _, tables, truths, counts = zip(
        *(candidate for pair in pairs for candidate in pair), strict=True
    )
    shares = [np.full(len(t), n / len(t), np.float32) for t, n in zip(truths, counts, strict=True)]
    weights = fit_logistic(*map(np.concatenate, (tables, truths, shares)))
    rounded = {
        name: table.astype(float).round(3).tolist()
        for name, table in asdict(Parameters(*odds, weights)).items()
    }
    FILE.write_text(json.dumps(rounded).replace("], ", "],\n") + "\n")

    gains = defaultdict(list)
    for pair in pairs:
        chosen = max(pair, key=lambda found: confidence(found[1], weights).sum())[2].mean()
        gains["best, known in hindsight"].append(max(found[2].mean() for found in pair) - chosen)
        for aligner, _, truth, _ in pair:
            gains[aligner].append(truth.mean() - chosen)
    print(f"Mean TM-score against the chosen alignment's, on {len(pairs):,} fitting pairs:")
    for name, values in gains.items():
        print(f"  {name:26}{np.mean(values):+.3f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
