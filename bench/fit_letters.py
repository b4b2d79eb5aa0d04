"""Fits the structure alphabet: `python -m bench.fit_letters DATA`. It needs PyTorch.

Only the `cath10k` domains that `bench.cath.fitted_on` marks take part. Each step aligns some
related pairs and some high-scoring unrelated ones, and moves the letters and their matrix so that
the scores along those alignments part the two kinds at a threshold that grows with length.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from scipy.cluster.vq import kmeans2
from torch.nn.functional import cross_entropy, one_hot, softplus

from bench.cath import domains, fitted_on, labels, reference_scores
from gpu_cmsearch.align.sequence import align_pairs, score_pairs
from gpu_cmsearch.align.structure.letters import FILE, LETTERS, as_tables, describe
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import expand, expand_ranges, offsets

STEPS, BATCH = 2000, 48  # Pairs of each kind in a step.
RELATED = 0.53
SOFTNESS = 10  # The score that is worth one unit of log-odds.


class Model(torch.nn.Module):
    def __init__(self, features, rng):
        """Start from clusters of the contacts, which score by their cosine."""
        super().__init__()
        sample = features[rng.choice(len(features), 50_000)]
        centres, clusters = kmeans2(sample[:, :20].numpy(), LETTERS, minit="++", seed=rng)
        self.scores = torch.nn.Linear(features.shape[1], LETTERS)
        optimiser = torch.optim.Adam(self.scores.parameters(), 1e-2)
        for rows in rng.choice(len(sample), (200, 1024)):
            optimiser.zero_grad()
            wanted = torch.from_numpy(clusters[rows]).long()
            cross_entropy(self.scores(sample[rows]), wanted, label_smoothing=0.05).backward()
            optimiser.step()
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        self.half_matrix = torch.nn.Parameter(torch.from_numpy(5 * centres @ centres.T - 2))
        self.threshold = torch.nn.Parameter(torch.tensor([100.0, 30.0]))

    def matrix(self):
        return self.half_matrix + self.half_matrix.T

    def spelt(self, scores, starts):
        letters = Sequences(scores.argmax(1).numpy().astype(np.uint8), starts)
        return letters, as_tables(letters, self.whole_matrix())

    def whole_matrix(self):
        return self.matrix().detach().round().numpy().astype(np.int8)

    def margin(self, scores, lengths):
        logs = torch.from_numpy(np.log(lengths.max(axis=1) / 140))
        return (scores - self.threshold[0] - self.threshold[1] * logs) / SOFTNESS

    def forward(self, features, starts):
        """Score chains 0 and 1, 2 and 3, and so on. The gradient passes through soft letters."""
        scores, first = self.scores(features), np.arange(0, len(starts) - 1, 2)
        found = align_pairs(*self.spelt(scores, starts), first, first + 1, first + 10**6)
        alignment, place = expand_ranges(found.ranges[:, 2], found.ranges[:, 3] + 1)
        paired = found.partners > 0
        pair = found.pair[alignment][paired]
        i, j = starts[2 * pair] + found.partners[paired], starts[2 * pair + 1] + place[paired]
        soft = scores.softmax(1)
        letters = soft + (one_hot(scores.argmax(1), LETTERS) - soft).detach()
        cells = (letters[i - 1] @ self.matrix() * letters[j - 1]).sum(1)
        sums = torch.zeros(len(first)).index_add(0, torch.from_numpy(pair), cells)
        exact = torch.from_numpy(np.bincount(found.pair, found.score, len(first)))
        return self.margin(sums - sums.detach() + exact, np.diff(starts).reshape(-1, 2))


def fit(features, starts, related, chances, unrelated, rng):
    model = Model(features, rng)
    rates = {0.01: model.scores.parameters(), 0.015: [model.half_matrix], 0.3: [model.threshold]}
    optimiser = torch.optim.Adam([{"params": part, "lr": rate} for rate, part in rates.items()])
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0.02, STEPS)
    for step in range(STEPS):
        if step % 50 == 0:
            with torch.no_grad():
                pairs = rng.choice(unrelated, 30_000)
                scores = score_pairs(*model.spelt(model.scores(features), starts), *pairs.T)
                margins = model.margin(torch.from_numpy(scores), np.diff(starts)[pairs])
                hard = pairs[margins.argsort(descending=True)[: len(pairs) // 4]]
        chains = np.append(rng.choice(related, BATCH, p=chances), rng.choice(hard, BATCH))
        margins = model(features[expand(starts, chains)[1]], offsets(np.diff(starts)[chains]))
        optimiser.zero_grad()
        (softplus(-margins[:BATCH]).mean() + softplus(margins[BATCH:]).mean()).backward()
        optimiser.step()
        schedule.step()
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds data/cath10k")
    data, rng = parser.parse_args().data, np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)
    chains, codes = domains(data), labels(data)
    number = {name: i for i, name in enumerate(n for n in chains if fitted_on(codes[n]))}
    known = {
        tuple(sorted(map(number.get, pair))): score
        for pair, score in reference_scores(data).items()
        if pair <= number.keys()
    }
    related = np.array([pair for pair, score in known.items() if score > RELATED])
    # Large superfamilies have most of the pairs, and the weakest pairs matter least.
    chances = np.bincount(related.ravel())[related].prod(axis=1) ** -0.3
    chances *= [1 if known[a, b] > 0.6 else 0.4 for a, b in related.tolist()]
    folds = [codes[name].rpartition(".")[0] for name in number]
    drawn = np.sort(rng.integers(len(number), size=(1_000_000, 2))).tolist()
    unrelated = np.array([(a, b) for a, b in drawn if folds[a] != folds[b] and (a, b) not in known])

    features = np.concatenate([describe(chains[name].xyz)[:, :-1] for name in number])
    starts = offsets(np.array([len(chains[name]) for name in number]))
    mean, spread = features.mean(axis=0), features.std(axis=0)
    features = torch.from_numpy((features - mean) / spread)
    model = fit(features, starts, related, chances / chances.sum(), unrelated, rng)

    weights = model.scores.weight.detach().numpy().astype(float).T / spread[:, None]
    weights = np.vstack([weights, model.scores.bias.detach().numpy() - mean @ weights])
    tables = {"weights": weights.round(4), "matrix": model.whole_matrix()}
    parts = (
        f'"{name}": [\n' + ",\n".join(map(json.dumps, table.tolist())) + "\n]"
        for name, table in tables.items()
    )
    FILE.write_text("{\n" + ",\n".join(parts) + "\n}\n")
    print("Even odds at {:.0f} + {:.0f} ln(longer / 140)".format(*model.threshold.tolist()))


if __name__ == "__main__":
    main()
