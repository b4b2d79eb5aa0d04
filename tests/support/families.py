"""Simulated alignments, and their text in each format."""

import numpy as np

from gpu_cmsearch.align.tables import BLOSUM62
from gpu_cmsearch.core.sequences import SHARES, UNKNOWN, Sequences
from tests.support.proteins import random_sequence, write_text

_ODDS = SHARES * 2.0 ** (BLOSUM62[:UNKNOWN, :UNKNOWN] / 2)
_STEPS = np.cumsum(_ODDS / _ODDS.sum(axis=1, keepdims=True), axis=1)


def diverged(rng, sequence, count, rate=0.45):
    """Return the sequence and more rows, with likely substitutions. Some start with a gap."""
    own = Sequences.of([sequence]).codes.clip(max=UNKNOWN - 1)
    codes = np.tile(own, (count - 1, 1))
    changed = rng.random(codes.shape) < 2 * rate * rng.random(len(own))
    draws = rng.random(codes.shape, np.float32)
    codes[changed] = sum(draws > step for step in _STEPS[own, :-1].T)[changed]
    texts = Sequences(codes.ravel(), len(own) * np.arange(count)).texts()
    gaps = rng.integers(-10, 5, count - 1).clip(0, len(own) - 1).tolist()
    return [sequence, *("-" * gap + text[gap:] for gap, text in zip(gaps, texts, strict=True))]


def _named(name, rows):
    return zip([name, *(f"row{n}" for n in range(1, len(rows)))], rows, strict=True)


def a3m_text(name, rows):
    return "".join(f">{own}\n{row}\n" for own, row in _named(name, rows))


def _blocks(name, rows):
    blocks = (
        "".join(f"{own:20} {row[at : at + 50]}\n" for own, row in _named(name, rows))
        for at in range(0, len(rows[0]), 50)
    )
    return "\n".join(blocks)


def stockholm_text(name, rows):
    return f"# STOCKHOLM 1.0\n\n{_blocks(name, rows)}//\n"


def clustal_text(name, rows):
    return f"CLUSTAL W (1.83) multiple sequence alignment\n\n{_blocks(name, rows)}"


def write_families(folder, labels, folds=16, members=3, seed=1):
    """Write an A3M file for each of some remote homologs of each fold, and a table of codes."""
    rng, codes = np.random.default_rng(seed), {}
    for fold in range(folds):
        ancestor = random_sequence(rng, rng.integers(60, 100))
        for member, row in enumerate(diverged(rng, ancestor, members + 1, 0.9)[1:]):
            codes[name := f"f{fold}_m{member}"] = f"{'ab'[fold % 2]}.{fold + 1}.1.1"
            write_text(folder / f"{name}.a3m", a3m_text(name, diverged(rng, row.strip("-"), 12)))
    labels.write_text("".join(f"{name}\t{code}\n" for name, code in codes.items()))
    return codes
