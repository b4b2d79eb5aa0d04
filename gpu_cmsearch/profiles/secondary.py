"""The chance of helix, strand and coil at each position of a profile.

It is read from the structure's letters where there are any, else taken from the alignment, and else
predicted from the profile. `python -m bench.fit_secondary` fits the reader and the predictor.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from gpu_cmsearch.core.families import STATES, unpack
from gpu_cmsearch.core.sequences import UNKNOWN
from gpu_cmsearch.profiles.making import scores
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.runtime.arrays import expand, run_of_each

FILE = Path(__file__).with_suffix(".npz")
LETTER_REACH, REACH = 3, 8
"""How many positions to either side are seen: of letters, and of a profile."""

_MOST_RESIDUES, _PRIOR, _STEPS = 60_000, 1000.0, 5


class Predictor(NamedTuple):
    """Weights.

    Attributes:
        letters: (places in a window, letters, states).
        first, last: The two layers that predict from a profile.
    """

    letters: NDArray[np.float32]
    first: NDArray[np.float32]
    last: NDArray[np.float32]


@cache
def predictor() -> Predictor:
    with np.load(FILE) as file:
        return Predictor(**file)


def chances(
    rows: NDArray[np.int8], relatives: Relatives, model: Predictor, letters: NDArray | None = None
) -> NDArray[np.uint8]:
    """Return (residues, `STATES`) in 255ths, given the proteins' `making.scores`."""
    letters = relatives.letters if letters is None else letters
    starts, spelt = relatives.sequences.starts, letters > 0
    found = np.zeros((len(rows), STATES), np.float32)
    if relatives.columns is not None:
        found = unpack(relatives.columns)[2]
    if spelt.any():
        found[spelt] = _from_letters(letters, starts, model.letters)[spelt]
    lacking = found.sum(axis=1) == 0
    for protein in np.unique(run_of_each(starts)[lacking]).tolist():
        own = slice(starts[protein], starts[protein + 1])
        predicted = softmax(hidden_layer(rows[own], model) @ model.last)
        found[own] = np.where(lacking[own, None], predicted, found[own])
    return np.rint(255 * found).astype(np.uint8)


def refitted(relatives: Relatives, order: NDArray) -> Predictor:
    """Fit the last layer to a database's own structures, starting from the one that is shipped.

    Args:
        order: Its proteins, in an order that is as good as random.
    """
    model, whole = predictor(), relatives.sequences
    spelt = np.bincount(run_of_each(whole.starts), relatives.letters > 0, len(whole))[order]
    some = order[(spelt > 0) & (np.cumsum(whole.lengths[order] * (spelt > 0)) <= _MOST_RESIDUES)]
    if not len(some):
        return model
    sample, letters = whole.select(some), relatives.letters[expand(whole.starts, some)[1]]
    rows = np.split(scores(Relatives.alone(sample), fitted()), sample.starts[1:-1])
    seen = np.concatenate([hidden_layer(own, model) for own in rows])[letters > 0].astype(float)
    truth, last = _from_letters(letters, sample.starts, model.letters)[letters > 0], model.last
    # Böhning's bound on the curvature of a softmax's likelihood makes each step a safe one.
    curve = seen.T @ seen / 2 + _PRIOR * np.eye(len(last))
    for _ in range(_STEPS):
        slope = seen.T @ (truth - softmax(seen @ last)) - _PRIOR * (last - model.last)
        last = last + np.linalg.solve(curve, slope)
    return model._replace(last=last.round(3).astype(np.float32))


def windows(rows: NDArray[np.int8]) -> NDArray[np.float32]:
    """Return what the predictor sees at each position of one profile."""
    seen = np.zeros((len(rows) + 2 * REACH, UNKNOWN + 1), np.float32)
    seen[REACH:-REACH, :UNKNOWN], seen[REACH:-REACH, UNKNOWN] = rows[:, :UNKNOWN] / 4, 1
    view = sliding_window_view(seen.ravel(), (2 * REACH + 1) * (UNKNOWN + 1))
    return np.ascontiguousarray(view[:: UNKNOWN + 1])


def hidden_layer(rows: NDArray[np.int8], model: Predictor) -> NDArray[np.float32]:
    return np.maximum(windows(rows) @ model.first, 0)


def letter_windows(letters: NDArray[np.uint8], starts: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Return the letters around each residue, with none past its protein's ends."""
    at = np.arange(len(letters)) + LETTER_REACH * run_of_each(starts).astype(np.int64)
    line = np.zeros(len(letters) + LETTER_REACH * (len(starts) + 1), np.uint8)
    line[at + LETTER_REACH] = letters
    return sliding_window_view(line, 2 * LETTER_REACH + 1)[at]


def softmax(logs: NDArray) -> NDArray[np.float32]:
    powers = np.exp(logs.clip(-40, 40))
    return powers / (powers @ np.ones((STATES, 1), np.float32))


def _from_letters(letters: NDArray, starts: NDArray, weights: NDArray) -> NDArray[np.float32]:
    around = letter_windows(letters, starts).T
    parts = (own.take(at, axis=0) for own, at in zip(weights, around, strict=True))
    return softmax(sum(parts, np.zeros(STATES, np.float32)))
