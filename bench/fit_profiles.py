"""Fits the profiles' network and 3Di matrix: `python -m bench.fit_profiles DATA`. It needs PyTorch.

Only the odd folds of `scop40` and a third of `cath10k`'s superfamilies take part, less the
near-copies of what is reported on. Labels serve for that choice alone. Each round hides a fifth of
the proteins. The network is shown each position as the others describe it, and learns to foretell
what the hidden relatives have there.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from bench import cath, scop
from bench.fitted_proteins import taking_part
from gpu_cmsearch import Database
from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.numbering import numbering
from gpu_cmsearch.core.pairs import renumbered
from gpu_cmsearch.core.sequences import SHARES, UNKNOWN
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.profiles import model as shipped
from gpu_cmsearch.profiles.columns import FEATURES, describe, identities, weigh
from gpu_cmsearch.profiles.making import realigned
from gpu_cmsearch.profiles.model import FIRST_OWN_LETTER, REACH, Fitted
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.arrays import expand, expand_ranges, offsets, run_of_each
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.similarity.comparisons import Work
from gpu_cmsearch.similarity.spelling import spell_chains

ROUNDS, HIDDEN, BATCH_ROWS = 8, 0.2, 1500
WIDTH, PASSED = 128, 32
MATRIX_UNITS = 4.2  # To a bit.


class Network(torch.nn.Module):
    """The twin of `profiles.model.log_odds`, with gradients."""

    def __init__(self):
        super().__init__()
        sizes = (
            (FEATURES, WIDTH),
            ((2 * REACH + 1) * PASSED, WIDTH),
            (WIDTH, WIDTH),
            (WIDTH, UNKNOWN),
        )
        self.layers = torch.nn.ParameterList(torch.randn(s) / (2 * s[0]) ** 0.5 for s in sizes)

    def forward(self, features):
        first, around, own, last = self.layers
        hidden = (features @ first).relu()
        passed = torch.nn.functional.pad(hidden[:, :PASSED], (0, 0, REACH, REACH))
        windows = torch.cat([passed[k : k + len(hidden)] for k in range(2 * REACH + 1)], 1)
        scores = (hidden @ own + windows @ around).relu() @ last
        return (scores + torch.from_numpy(np.log(SHARES, dtype=np.float32))).log_softmax(1)

    def fitted(self, matrix):
        return Fitted(matrix, *(layer.detach().numpy() for layer in self.layers))


def weighting(sources):
    return Weighting(Preset.SENSITIVE, len(sources), len(sources))


def material_of(sources):
    spelt = spell_chains(sources.chains)
    return Material.of(sources, spelt, Work().runner, "numpy")


def only(sources, kept):
    """Leave the others out, but keep the alignments, which `split` drops."""
    tables = renumbered(sources.structure_pairs, numbering(kept), numbering(kept))
    return replace(sources.split(~kept)[0], structure_pairs=tables)


def sequences_alone(sources):
    tables = tuple(replace(table, pieces=None) for table in sources.structure_pairs)
    nothing = {"chains": [None] * len(sources), "letters": [""] * len(sources)}
    return replace(sources, structure_pairs=tables, **nothing)


def paired(relatives, pairs):
    """Return each paired residue's place among `pairs`, and its two numbers among all residues."""
    paths, starts = relatives.paths.select(pairs), relatives.sequences.starts
    run, step = expand_ranges(np.zeros(len(paths.runs), int), paths.runs[:, 2])
    owner = run_of_each(paths.starts)[run]
    ends = relatives.first[pairs], relatives.second[pairs]
    return owner, np.stack([starts[ends[k]][owner] + paths.runs[run, k] + step for k in (0, 1)])


def save(fitted):
    np.savez_compressed(shipped.FILE, **fitted._asdict())
    shipped.fitted.cache_clear()


def fit_matrix(sources, network):
    """Align the sure pairs and count their letters, by turns. Each protein counts about alike."""
    matrix = np.pad(14 * np.eye(UNKNOWN) - 3, (1, 0)).astype(np.int8)
    for _ in range(4):
        save(network.fitted(matrix))
        relatives = material_of(sources).relatives(sources, weighting(sources), "numpy")
        pairs = np.flatnonzero(relatives.trust > 0.9)
        ends = relatives.first[pairs], relatives.second[pairs]
        degrees = np.bincount(np.concatenate(ends))
        owner, residues = paired(relatives, pairs)
        counts = np.ones((FIRST_OWN_LETTER, FIRST_OWN_LETTER))
        weights = (degrees[ends[0]] * degrees[ends[1]]) ** -0.25
        np.add.at(counts, tuple(relatives.letters[residues]), weights[owner])
        counts = (counts + counts.T)[1:, 1:]
        odds = counts * counts.sum() / np.outer(counts.sum(axis=0), counts.sum(axis=0))
        matrix[1:, 1:] = np.rint(MATRIX_UNITS * np.log2(odds)).clip(-40, 40)
    save(network.fitted(matrix))
    return matrix


def wanted(truth, hidden):
    """Return (residues, 20) weighted counts of the hidden relatives' residues at each position.

    A hidden protein counts for little if it has a close relative, by which it is found anyway.
    """
    pairs = np.flatnonzero(hidden[truth.first] != hidden[truth.second])
    side = hidden[truth.second[pairs]].astype(int)
    asking, closest = np.where(side, truth.second[pairs], truth.first[pairs]), np.zeros(len(hidden))
    np.maximum.at(closest, asking, identities(truth)[pairs])
    weights = (
        truth.trust[pairs] ** 2
        * truth.support[pairs]
        * np.interp(closest[asking], (0.22, 0.4), (1, 0.2))
    )
    weights /= (1 + np.bincount(asking, truth.trust[pairs])[asking]) ** 0.7
    owner, residues = paired(truth, pairs)
    each, codes = np.arange(len(owner)), truth.sequences.codes
    cells = residues[1 - side[owner], each] * (UNKNOWN + 1) + codes[residues[side[owner], each]]
    counts = np.bincount(cells, weights[owner], len(codes) * (UNKNOWN + 1))
    return counts.reshape(len(codes), -1)[:, :UNKNOWN].astype(np.float32)


def batches(sources, material, truth, fitted, rng, share=1.0):
    """Hide some proteins, and return functions that each give a batch's features and counts."""
    hidden = rng.random(len(sources)) < HIDDEN
    rest, _, old = sources.split(hidden)
    seen = realigned(material.only(old).relatives(rest, weighting(sources), "numpy"), fitted)
    counts, votes, starts = wanted(truth, hidden), weigh(seen), truth.sequences.starts
    totals = np.add.reduceat(counts.sum(axis=1), starts[:-1])[old] / seen.sequences.lengths
    # Those with little to foretell are seldom drawn, and then count for more.
    chances = (totals / 0.1).clip(1e-9, 1)
    proteins = rng.permutation(np.flatnonzero(rng.random(len(old)) < share * chances))
    lengths = seen.sequences.lengths[proteins] + REACH

    def batch(part):
        firsts = offsets(lengths[part])
        owner, at = expand(starts, old[proteins[part]])
        own = np.zeros((firsts[-1], UNKNOWN), np.float32)
        rows = expand_ranges(firsts[:-1], firsts[1:] - REACH)[1]
        own[rows] = counts[at] / chances[proteins[part]][owner, None]
        features = describe(seen, votes, proteins[part], firsts, firsts[-1])
        return torch.from_numpy(features), torch.from_numpy(own)

    return [lambda part=part: batch(part) for part in split(lengths, BATCH_ROWS)]


def fit(data, *whole):
    torch.manual_seed(0)
    network, rng = Network(), np.random.default_rng(0)
    sets = list(map(only, whole, taking_part(data, *whole)))
    print("Fitting on", *(f"{len(sources):,}" for sources in sets), "proteins.")
    matrix, views = fit_matrix(sets[0], network), []
    for sources in sets:
        material, bare = material_of(sources), sequences_alone(sources)
        truth = material.relatives(sources, weighting(sources), "numpy")
        views += [(sources, material, truth, 1.0), (bare, material_of(bare), truth, 0.3)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    for turn in range(ROUNDS):
        fitted = network.fitted(matrix)
        steps = [step for *view, share in views for step in batches(*view, fitted, rng, share)]
        gain = total = 0.0
        for done, step in enumerate(rng.permutation(len(steps))):
            optimiser.param_groups[0]["lr"] = 3e-3 * (1 - (turn + done / len(steps)) / ROUNDS)
            features, counts = steps[step]()
            likelihood = (network(features) * counts).sum()
            optimiser.zero_grad()
            (-likelihood / BATCH_ROWS).backward()
            optimiser.step()
            gain += likelihood.item() - counts.sum(0).numpy() @ np.log(SHARES)
            total += counts.sum().item()
        print(f"Round {turn + 1}: {gain / total / np.log(2):.4f} bits a residue", flush=True)
    save(network.fitted(matrix))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds data/")
    data = parser.parse_args().data
    with (
        tempfile.TemporaryDirectory() as scratch,
        scop.build_scop(data, Path(scratch, "1.h5"), profiles=False) as first,
        Database.build(
            Path(scratch, "2.h5"), structures=cath.domains(data), profiles=False
        ) as second,
    ):
        fit(data, first.sources, second.sources)


if __name__ == "__main__":
    main()
