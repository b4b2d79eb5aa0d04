"""Fits `profiles.secondary`: `python -m bench.fit_secondary DATA`. It needs PyTorch.

The proteins are those that the profiles' network is fitted on. The truth is TM-align's rule on the
C-alphas of `cath10k`. `scop40` has none, so 3Di letters are read as the domains in both sets show.
"""

import tempfile
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path

import numpy as np
import torch
import typer

from bench import cath, scop
from bench.fit_profiles import material_of, only, sequences_alone, weighting
from bench.fitted_proteins import near_copies, unfitted_cath
from gpu_cmsearch.align.structure.letters import spell
from gpu_cmsearch.core.families import COIL, HELIX, STATES, STRAND, columns_of
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.profiles import secondary
from gpu_cmsearch.profiles.making import realigned, scores
from gpu_cmsearch.profiles.model import FIRST_OWN_LETTER, LETTERS, fitted
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.profiles.secondary import Predictor, chances, letter_windows, windows

WIDTH, ROUNDS, BATCH = 64, 3, 8
# Zhang and Skolnick (2005): the distances between C-alphas 2, 3 and 4 apart, and the leeway, in Å.
RULES = {HELIX: ((5.45, 5.18, 6.37), 2.1), STRAND: ((6.1, 10.4, 13.0), 1.42)}


def by_rule(xyz):
    states, count = np.full(len(xyz), COIL), len(xyz) - 4
    for state, (distances, leeway) in RULES.items():
        fits = [
            abs(np.linalg.norm(xyz[i : i + count] - xyz[i + apart :][:count], axis=1) - d) < leeway
            for apart, d in enumerate(distances, 2)
            for i in range(5 - apart)
        ]
        states[2:-2][np.all(fits, axis=0)] = state
    return states


def three_di(texts):
    return (Sequences.of(texts).codes + 1) % np.uint8(UNKNOWN + 1)


def spelt(chains, twins):
    """Return the letters around each residue and its state: our letters, and then 3Di."""
    own = [(spell(chain.xyz) + FIRST_OWN_LETTER, chain) for chain in chains]
    theirs = [(three_di([twins[c.sequence]]), c) for c in chains if c.sequence in twins]
    return [
        (
            np.concatenate([letter_windows(a, np.array([0, len(a)])) for a, _ in pairs]),
            np.concatenate([by_rule(chain.xyz) for _, chain in pairs]),
        )
        for pairs in (own, theirs)
    ]


def fit_letters(samples):
    weights = torch.zeros(2 * secondary.LETTER_REACH + 1, LETTERS, STATES, requires_grad=True)
    optimiser, rng = torch.optim.Adam([weights]), np.random.default_rng(0)
    for step in range(1500):
        optimiser.param_groups[0]["lr"], loss = 0.05 * (1 - step / 1500), 2e-5 * (weights**2).sum()
        for around, truth in samples:
            at = rng.integers(len(truth), size=1024)
            sums = weights[range(len(weights)), around[at].astype(int)].sum(1)
            loss = loss + torch.nn.functional.cross_entropy(sums, torch.from_numpy(truth[at]))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return weights.detach().numpy()


def examples(relatives, truth):
    rows = scores(relatives, fitted())
    return [(rows[a:b], truth[a:b]) for a, b in pairwise(relatives.sequences.starts)]


def fit_layers(proteins):
    torch.manual_seed(0)
    sizes = (windows(proteins[0][0]).shape[1], WIDTH), (WIDTH, STATES)
    first, last = (torch.nn.Parameter(torch.randn(s) / (2 * s[0]) ** 0.5) for s in sizes)
    optimiser, rng = torch.optim.AdamW([first, last], weight_decay=0.05), np.random.default_rng(0)
    order = np.concatenate([rng.permutation(len(proteins)) for _ in range(ROUNDS)])
    for at in range(0, len(order), BATCH):
        optimiser.param_groups[0]["lr"] = 3e-3 * (1 - at / len(order))
        some = [proteins[i] for i in order[at : at + BATCH]]
        seen = torch.from_numpy(np.concatenate([windows(rows) for rows, _ in some]))
        truth = torch.from_numpy(np.concatenate([truth for _, truth in some], dtype=np.float32))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy((seen @ first).relu() @ last, truth).backward()
        optimiser.step()
    return first.detach().numpy(), last.detach().numpy()


def main(data: Path) -> None:
    chains, codes = cath.domains(data), scop.labels(data)
    texts, letters = (read_fasta(scop.folder(data) / f"{n}.fasta.gz") for n in ("sequences", "3di"))
    families = scop.alignments(data)
    even = [text for name, text in texts.items() if scop.untouched(codes[name])]
    ours = [chains[name] for name, code in cath.labels(data).items() if cath.fitted_on(code)]
    ours = list(compress(ours, ~near_copies([chain.sequence for chain in ours], even)))
    twins = {texts[name]: letters[name] for name in texts}
    reader = fit_letters(spelt(ours, twins))

    def read(names):
        plain = Relatives.alone(Sequences.of([texts[name] for name in names]))
        plain = replace(plain, letters=three_di([letters[name] for name in names]).clip(1))
        return chances(plain.letters, plain, Predictor(reader, None, None)) / 255

    def alone(sequences):
        return Relatives.alone(Sequences.of(sequences), columns_of(sequences))

    with (
        tempfile.TemporaryDirectory() as scratch,
        scop.build_scop(data, Path(scratch, "db.h5"), profiles=False) as db,
    ):
        odd = sequences_alone(only(db.sources, ~near_copies(db.sources.sequences, even)))
    odd = only(odd, np.array([not scop.untouched(codes[name]) for name in odd.ids]))
    related = realigned(material_of(odd).relatives(odd, weighting(odd), "numpy"), fitted())
    aligned = [name for name in odd.ids if name in families]
    proteins = examples(alone(odd.sequences), read(odd.ids)) + examples(related, read(odd.ids))
    proteins += 3 * examples(alone([families[name] for name in aligned]), read(aligned))
    truth = np.eye(STATES)[np.concatenate([by_rule(chain.xyz) for chain in ours])]
    proteins += examples(alone([chain.sequence for chain in ours]), truth)
    model = Predictor(reader, *fit_layers(proteins))
    np.savez_compressed(secondary.FILE, **model._asdict())

    others = [chains[name] for name in sorted(unfitted_cath(data))]
    for name, (around, truth) in zip(("our letters", "3Di"), spelt(others, twins), strict=True):
        right = reader[range(len(reader)), around].sum(axis=1).argmax(axis=1) == truth
        print(f"From {name}: {right.mean():.1%} of {len(right):,} residues are as by the rule")
    names = [name for name in families if scop.untouched(codes[name])]
    for what, source in (("one sequence", texts), ("an alignment", families)):
        given = alone([source[name] for name in names])
        found = chances(scores(given, fitted()), given, model).argmax(axis=1)
        print(f"From {what}: {(found == read(names).argmax(axis=1)).mean():.1%} are as by 3Di")


if __name__ == "__main__":
    typer.run(main)
