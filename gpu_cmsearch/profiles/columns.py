"""Describes each position of a protein by what its relatives have there.

Relatives are counted in bands, since a close one says which residue a position has, a remote one
which it allows, and a doubtful one may be of another fold. Only residues that are paired with the
protein's own count, so nothing else that a relative holds can enter its profile.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.families import unpack
from gpu_cmsearch.core.sequences import UNKNOWN, Sequences
from gpu_cmsearch.profiles.model import LETTERS
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.runtime.arrays import expand
from gpu_cmsearch.runtime.jit import kernel

# The network must be fitted again if any of these changes.
BANDS = 4
_COUNTS = BANDS * UNKNOWN
_DEPTHS, _THEIR_LETTERS = _COUNTS, _COUNTS + BANDS
_EDGES = _THEIR_LETTERS + LETTERS
_RESIDUE = _EDGES + 2
_LETTER = _RESIDUE + UNKNOWN + 1
FEATURES = _LETTER + LETTERS + 1
_REMOTE, _MIDDLING, _CLOSE = 0.1, 0.22, 0.45  # Identities at the middle of three bands.
_COPIES = 0.3, 0.8  # Identities from which two relatives count as partly, and as wholly, one.
_EXTRA_PAIRS = 20  # Counted as different in an identity, so that a short match is not close.
# An alignment's depth past 1 counts as so many relatives, of so much of its rows' identity: rows
# that together make a profile tell about as much as remote relatives do.
_OF_A_DEPTH, _SHRINK = 3, 0.4
_RAMP = 4  # Residues from a gap at which a pair counts in full.


class Votes(NamedTuple):
    """Each protein's relatives: the rows `starts[i] : starts[i + 1]`.

    Attributes:
        pair, side: Which of `Relatives`' pairs it is, and which of its two the protein is.
        weights: (rows, BANDS).
    """

    starts: NDArray[np.int64]
    relative: NDArray[np.int32]
    pair: NDArray[np.intp]
    side: NDArray[np.intp]
    weights: NDArray[np.float32]


def identities(relatives: Relatives) -> NDArray[np.float64]:
    """Return the share of each pair's aligned residues that are the same."""
    found, sequences, paths = np.empty(len(relatives.first)), relatives.sequences, relatives.paths
    firsts = sequences.starts[relatives.first], sequences.starts[relatives.second]
    _identities(sequences.codes, *firsts, paths.starts, paths.runs, found)
    return found


def weigh(relatives: Relatives) -> Votes:
    """Share each relative out among the bands. Near-copies share one vote."""
    size, identity, trust = len(relatives.sequences), identities(relatives), relatives.trust
    ends = np.stack([relatives.first, relatives.second], axis=1)
    alike = np.interp(identity, _COPIES, (0, 1))
    shares = 1 / (1 + np.bincount(ends.ravel(), alike.repeat(2), size))
    bands = [trust * part for part in _in_bands(identity)]
    weights = np.stack([*bands, np.sqrt(trust) * (1 - trust)], axis=1)
    weights *= relatives.support[:, None]
    pair, side = np.nonzero(relatives.chosen & (relatives.support > 0)[:, None])
    order = np.argsort(ends[pair, side], kind="stable")
    pair, side = pair[order], side[order]
    starts, relative = np.searchsorted(ends[pair, side], np.arange(size + 1)), ends[pair, 1 - side]
    weights = (weights[pair] * shares[relative, None]).astype(np.float32)
    return Votes(starts, relative, pair, side, weights)


def describe(
    relatives: Relatives, votes: Votes, proteins: NDArray, rows: NDArray, count: int
) -> NDArray[np.float32]:
    """Return (count, FEATURES), with protein `proteins[i]` from `rows[i]`, and zeros between."""
    found, sequences, paths = (
        np.zeros((count, FEATURES), np.float32),
        relatives.sequences,
        relatives.paths,
    )
    given = sequences.codes, relatives.letters, sequences.starts, paths.starts, paths.runs
    wholes = np.ones(len(proteins), np.float32)
    if relatives.columns is not None:
        wholes += _add_alignments(relatives.columns, sequences, proteins, rows, found)
    _describe(*given, *votes, proteins, rows, wholes, found)
    return found


def _add_alignments(
    columns: NDArray, sequences: Sequences, proteins: NDArray, rows: NDArray, found: NDArray
) -> NDArray:
    """Count the rows of proteins' own alignments as relatives, and return how many they make."""
    owner, at = expand(sequences.starts, proteins)
    shares, depths, _ = unpack(columns[at])
    codes, size = sequences.codes[at], len(proteins)
    known = (codes != UNKNOWN) & (depths > 1)
    owner, at, shares, depths, codes = (a[known] for a in (owner, at, shares, depths, codes))
    own = shares[np.arange(len(at)), codes]
    identity = np.bincount(owner, own, size) / np.bincount(owner, minlength=size).clip(1)
    counts, most = _OF_A_DEPTH * (depths - 1), np.zeros(size, np.float32)
    np.maximum.at(most, owner, counts)
    row = rows[owner] + at - sequences.starts[proteins][owner]
    for band, part in enumerate(_in_bands(identity * _SHRINK)):
        found[row, band:_COUNTS:BANDS] = shares * (counts * part[owner])[:, None]
    found[row, _THEIR_LETTERS] = counts
    return most


def _in_bands(identity: NDArray) -> list[NDArray]:
    knots = _REMOTE, _MIDDLING, _CLOSE
    return [np.interp(identity, knots, row) for row in np.eye(len(knots))]


@kernel
def _identities(
    codes: NDArray, first: NDArray, second: NDArray, starts: NDArray, runs: NDArray, out: NDArray
) -> None:
    for pair in range(len(out)):
        same, paired = 0, _EXTRA_PAIRS
        for run in range(starts[pair], starts[pair + 1]):
            ours, theirs = codes[first[pair] + runs[run, 0] :], codes[second[pair] + runs[run, 1] :]
            for step in range(runs[run, 2]):
                same += (ours[step] == theirs[step]) & (ours[step] < UNKNOWN)
            paired += runs[run, 2]
        out[pair] = same / paired


@kernel
def _describe(
    codes: NDArray,
    letters: NDArray,
    firsts: NDArray,
    run_starts: NDArray,
    runs: NDArray,
    starts: NDArray,
    relative: NDArray,
    pair: NDArray,
    side: NDArray,
    weights: NDArray,
    proteins: NDArray,
    rows: NDArray,
    wholes: NDArray,
    out: NDArray,
) -> None:
    for number, protein in enumerate(proteins):
        own, whole = out[rows[number] :][: firsts[protein + 1] - firsts[protein]], wholes[number]
        for vote in range(starts[protein], starts[protein + 1]):
            w, total = weights[vote], np.float32(0)
            for band in range(BANDS):
                total += w[band]
            whole += total
            for run in range(run_starts[pair[vote]], run_starts[pair[vote] + 1]):
                here, length = runs[run, side[vote]], runs[run, 2]
                there = firsts[relative[vote]] + runs[run, 1 - side[vote]]
                own[here, _EDGES] += total
                own[here + length - 1, _EDGES] += total
                for step in range(length):
                    row, code = own[np.uint64(here + step)], codes[np.uint64(there + step)]
                    if code == UNKNOWN:
                        continue
                    sure = np.float32(min(step + 1, length - step, _RAMP) / _RAMP)
                    for band in range(BANDS):
                        row[np.uint64(BANDS * code + band)] += sure * w[band]
                    row[np.uint64(_THEIR_LETTERS + letters[np.uint64(there + step)])] += (
                        sure * total
                    )
        for place in range(len(own)):
            row, depth = own[place], np.float32(1)
            for band in range(BANDS):
                count = np.float32(0)
                for code in range(UNKNOWN):
                    count += row[BANDS * code + band]
                row[_DEPTHS + band], depth = np.log1p(count) / 2, depth + count
                for code in range(UNKNOWN):
                    row[BANDS * code + band] = np.sqrt(row[BANDS * code + band] / (count + 1))
            for letter in range(LETTERS):
                row[_THEIR_LETTERS + letter] /= depth
            row[_EDGES], row[_EDGES + 1] = row[_EDGES] / whole, depth / whole
            row[_RESIDUE + codes[firsts[protein] + place]] = 1
            row[_LETTER + letters[firsts[protein] + place]] = 1
            row[FEATURES - 1] = 1
