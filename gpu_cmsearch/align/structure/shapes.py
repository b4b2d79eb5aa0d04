"""Describes each residue's surroundings, and scans chains for similar runs of descriptions.

The descriptors are plain geometry, with nothing fitted to known structures.
"""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import fast_math_kernel

UNIT = 127
"""The length of a descriptor. They are kept as int8, so that a large set fits in memory."""

LANES = 32
"""The number of targets that the scan aligns side by side, in vector registers."""

_DESCRIPTORS = 24

# Settings of the structure filter, chosen on `cath10k` domains that `bench.structures` leaves out.
_SEGMENT = 4  # Residues to a position of the scan: about one turn of a helix.
_MISMATCH = np.float32(0.3)  # Taken off each cosine, so that unrelated segments score below zero.
_GAP = np.float32(0.2)
_SPREAD_FLOOR = 0.1  # Added to a descriptor's deviation, so that a flat one is not blown up.
_CONTACT_WIDTH, _CONTACT_REACH = 5, 20  # Å: the Gaussian that weights a contact, and its cut-off.
_NEAR, _FAR = 5, 60  # Residues apart: the closest contact, and the first that is wholly far off.


def describe(xyz: NDArray) -> tuple[NDArray[np.int8], NDArray[np.int8]]:
    """Return a chain's (24, L) descriptors of residues, and (24, about L / 4) of segments.

    Each residue has a frame made from its two neighbours, so moving the chain changes nothing.
    Four numbers give the chain's course, as the place of residues i - 4 and i + 4 in that frame.
    The others are `_contacts`. Each is standardised over the chain.
    """
    length = len(xyz)
    padded = np.pad(xyz, ((4, 4), (0, 0)), "reflect", reflect_type="odd")
    to = {k: padded[4 + k : 4 + k + length] - xyz for k in (-4, -2, -1, 1, 2, 4)}
    along = _unit(to[1] - to[-1])
    normal = _unit(np.cross(along, to[1] + to[-1]))
    frames = np.stack([along, normal, np.cross(along, normal)], axis=1)
    course = [np.einsum("lab,lb->la", frames[:, ::2], to[k]) for k in (-4, 4)]
    contacts = _contacts(xyz, frames, _unit(to[2] + to[1] - to[-1] - to[-2]))

    values = np.concatenate([*course, np.sign(contacts) * np.sqrt(np.abs(contacts))], axis=1)
    values = (values - values.mean(axis=0)) / (values.std(axis=0) + _SPREAD_FLOOR)
    segments = np.add.reduceat(values, np.arange(0, length, _SEGMENT))
    return _quantise(values), _quantise(segments)


def _unit(vectors: NDArray) -> NDArray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)


def _quantise(vectors: NDArray) -> NDArray[np.int8]:
    return np.rint(UNIT * _unit(vectors)).T.astype(np.int8, order="C")


@fast_math_kernel
def _contacts(xyz: NDArray, frames: NDArray, axes: NDArray) -> NDArray:
    """Return (L, 20) sums over the residues near each one in space, but not along the chain.

    They are taken apart for residues before and after it, and close by and far off in the sequence.
    The five sums, weighted by distance, are the count, the direction in the residue's
    frame, and whether the two stretches run parallel.
    """
    length = len(xyz)
    sums = np.zeros((length, 4, 5), np.float32)
    remoteness = np.minimum(np.log(np.arange(1, length + 1) / _NEAR) / np.log(_FAR / _NEAR), 1)
    for i in range(length):
        for j in range(length):
            x, y, z = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
            square = x * x + y * y + z * z
            if square > _CONTACT_REACH**2 or abs(i - j) < _NEAR:
                continue
            weight, inverse = np.exp(-square / (2 * _CONTACT_WIDTH**2)), 1 / np.sqrt(square + 1e-3)
            parallel = axes[i, 0] * axes[j, 0] + axes[i, 1] * axes[j, 1] + axes[i, 2] * axes[j, 2]
            far = weight * remoteness[abs(i - j) - 1]
            for group, share in ((2 * (j > i), weight - far), (2 * (j > i) + 1, far)):
                sums[i, group, 0] += share
                sums[i, group, 4] += share * parallel
                for a in range(3):
                    reach = frames[i, a, 0] * x + frames[i, a, 1] * y + frames[i, a, 2] * z
                    sums[i, group, 1 + a] += share * inverse * reach
    return sums.reshape(length, 20)


def interleave(targets: list[NDArray[np.int8]]) -> NDArray[np.int8]:
    """Lay up to `LANES` chains' segments side by side, as (24, longest x LANES) padded with 0."""
    batch = np.zeros((_DESCRIPTORS, max(target.shape[1] for target in targets), LANES), np.int8)
    for lane, target in enumerate(targets):
        batch[:, : target.shape[1], lane] = target
    return batch.reshape(_DESCRIPTORS, -1)


@fast_math_kernel
def scan(queries: NDArray, starts: NDArray, batch: NDArray) -> NDArray:
    """Return the (queries, LANES) Smith-Waterman scores of segments against an interleaved batch.

    Query q is the columns starts[q]:starts[q + 1] of `queries`. Two segments score their cosine.
    The cell to the left is `LANES` elements back, so every loop over a row is a vector loop.
    """
    targets = batch.astype(np.float32) / np.float32(UNIT * UNIT)
    width = batch.shape[1]
    scores = np.zeros((len(starts) - 1, LANES), np.float32)
    cells = np.empty(width, np.float32)
    for q in range(len(scores)):
        previous, current = np.zeros(width + LANES, np.float32), np.zeros(width + LANES, np.float32)
        best = np.zeros(width, np.float32)
        for i in range(starts[q], starts[q + 1]):
            for k in range(width):
                cells[k] = previous[k] - _MISMATCH
            add_products(cells, queries[:, i], targets)
            above = previous[LANES:]
            for k in range(width):
                cells[k] = max(cells[k], np.float32(0), above[k] - _GAP)
                best[k] = max(best[k], cells[k])
            for k in range(width):
                current[k + LANES] = max(cells[k], current[k] - _GAP)
            previous, current = current, previous
        for start in range(0, width, LANES):
            for lane in range(LANES):
                scores[q, lane] = max(scores[q, lane], best[start + lane])
    return scores


@fast_math_kernel
def add_products(sums: NDArray, descriptor: NDArray, others: NDArray) -> None:
    """Add to `sums` the dot products of one descriptor with the columns of `others`."""
    for d in range(0, _DESCRIPTORS, 4):  # Four at a time, to load and store the sums less often.
        a, b = np.float32(descriptor[d]), np.float32(descriptor[d + 1])
        c, e = np.float32(descriptor[d + 2]), np.float32(descriptor[d + 3])
        for k in range(len(sums)):
            pair = a * others[d, k] + b * others[d + 1, k]
            sums[k] += pair + c * others[d + 2, k] + e * others[d + 3, k]
