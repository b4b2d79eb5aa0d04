"""Spells a C-alpha trace in 32 letters, so that the sequence aligner can compare structures.

A residue's letter is the largest of 32 linear scores of its surroundings. Those and the letters'
substitution matrix were fitted together by `python -m bench.fit_letters`, to tell related
structures from unrelated ones by their Smith-Waterman score.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import namespace
from gpu_cmsearch.runtime.jit import allocating_kernel, helper

FILE = Path(__file__).with_suffix(".json")
LETTERS, FEATURES = 32, 53
GAP_OPEN, GAP_EXTEND = 10, 1

# The alphabet must be fitted again if these change.
_COURSE = (-12, -7, -4, -2, 2, 4, 7, 12)  # Residues along the chain whose place is described.
_CONTACT_WIDTH, _CONTACT_REACH = 5, 18  # Å: the Gaussian that weights a contact, and its cut-off.
_NEAR, _FAR = 5, 60  # Residues apart: the closest contact, and the first that is wholly far off.

Vector = tuple[Any, Any, Any]


class Alphabet(NamedTuple):
    """The (FEATURES, LETTERS) weights, and the symmetric matrix."""

    weights: NDArray[np.float32]
    matrix: NDArray[np.int8]


@cache
def alphabet() -> Alphabet:
    """Return the alphabet that comes with the package."""
    fitted = json.loads(FILE.read_text())
    return Alphabet(np.array(fitted["weights"], np.float32), np.array(fitted["matrix"], np.int8))


def spell(xyz: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return the letters of an (L, 3) trace."""
    return _largest(describe(xyz), alphabet().weights)


def as_tables(letters: Sequences, matrix: NDArray[np.int8] | None = None) -> Tables:
    """Make subjects of spelt structures."""
    rows = namespace(letters.codes).asarray(alphabet().matrix if matrix is None else matrix)
    return Tables(rows, letters.codes.astype(np.int32), letters.starts, GAP_OPEN, GAP_EXTEND)


@allocating_kernel
def _largest(features: NDArray, weights: NDArray) -> NDArray:
    """BLAS is not used: its rounding, and so a letter, could depend on the rest of a batch."""
    letters, scores = np.empty(len(features), np.uint8), np.empty(LETTERS, np.float32)
    for i in range(len(features)):
        scores[:] = 0
        for feature in range(FEATURES):
            value, row = features[i, feature], weights[feature]
            for letter in range(len(row)):
                scores[letter] += value * row[letter]
        letters[i] = scores.argmax()
    return letters


@helper()
def _step(xyz: NDArray, i: int, j: int) -> Vector:
    """Return the way from residue i to residue j, or to the end that j lies beyond."""
    j = min(max(j, 0), len(xyz) - 1)
    return xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]


@helper()
def _plus(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@helper()
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper()
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper(error_model="numpy")
def _unit(a: Vector) -> Vector:
    inverse = np.float32(1 / (np.sqrt(_dot(a, a)) + 1e-3))
    return a[0] * inverse, a[1] * inverse, a[2] * inverse


@allocating_kernel
def describe(xyz: NDArray) -> NDArray:
    """Return (L, FEATURES) numbers that do not change when the chain is moved.

    Each residue has a frame made from its two neighbours. The first 20 are roots of sums over the
    residues near it in space but not along the chain, taken apart for those before and after it,
    and for those close by and far off in the sequence. The five sums, weighted by distance, are the
    count, the direction in the frame, and whether the two stretches run parallel. Then come the
    place and distance of each residue of `_COURSE`, and a constant.
    """
    length = len(xyz)
    features = np.zeros((length, FEATURES), np.float32)
    remoteness = np.minimum(np.log(np.arange(1, length + 1) / _NEAR) / np.log(_FAR / _NEAR), 1)
    chords = [_step(xyz, max(i - 1, 0), i + 1) for i in range(length)]
    axes = [_unit(_plus(chords[i], _step(xyz, max(i - 2, 0), i + 2))) for i in range(length)]
    for i in range(length):
        row, along = features[i], _unit(chords[i])
        normal = _unit(_cross(along, _plus(_step(xyz, i, i + 1), _step(xyz, i, i - 1))))
        frame = along, normal, _cross(along, normal)
        for j in range(length):
            way = _step(xyz, i, j)
            square = _dot(way, way)
            if square > _CONTACT_REACH**2 or abs(i - j) < _NEAR:
                continue
            weight, unit = np.exp(square / np.float32(-2 * _CONTACT_WIDTH**2)), _unit(way)
            far = weight * np.float32(remoteness[abs(i - j) - 1])
            a, b, c = _dot(frame[0], unit), _dot(frame[1], unit), _dot(frame[2], unit)
            for k, value in enumerate((np.float32(1), a, b, c, _dot(axes[i], axes[j]))):
                row[10 * (j > i) + k] += (weight - far) * value
                row[10 * (j > i) + 5 + k] += far * value
        for k in range(20):
            row[k] = np.sign(row[k]) * np.sqrt(abs(row[k]))
        for k, apart in enumerate(_COURSE):
            way = _step(xyz, i, i + apart)
            for axis in range(3):
                row[20 + 4 * k + axis] = _dot(frame[axis], way)
            row[23 + 4 * k] = np.sqrt(_dot(way, way))
        row[-1] = 1
    return features
