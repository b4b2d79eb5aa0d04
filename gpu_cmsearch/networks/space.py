"""A metric on embeddings, learned from the database's own structure network."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.runtime.threads import thread_map

# The figures here were tuned by cross-validation with ESM-2 35M, as the weights were.
_COMPONENTS = 1024  # Principal ones, which are whitened.
_DIMENSIONS = 512  # Of those, the directions kept.
_RIDGE = 0.02  # Added to each variance.
_LAZINESS = 0.15  # The share of a protein's own variance that counts as shared with neighbours.
_MOST_PROTEINS = 50_000  # The metric is learned from at most about this many.
# Points are whole numbers on a sphere of this radius. Their dot products are then exact in
# float32, so they do not depend on how BLAS splits the work.
_RADIUS = 2048
_BLOCK_CELLS = 1 << 23

# A cosine counts as (cosine - _NEUTRAL) / _UNIT of -ln E, where unrelated proteins' cosines spread
# by at most _SPREAD. A small database gives few dimensions and a wide spread, and counts for less.
_NEUTRAL, _UNIT, _SPREAD = 0.34, 0.035, 0.075
_BESIDE_PROFILES = 0.29, 0.08  # The first two, where the hit on a profile has already said much.


@dataclass(frozen=True, eq=False)
class Space:
    """Where the database's proteins lie, and how to place a query among them.

    Attributes:
        mean, projection: (features,) and (features, dimensions).
        points: (proteins, dimensions); zeros for a protein with no embedding.
        trust: From 0 to 1, the weight of a cosine.
        sequences: The proteins', for aligning a query with its neighbours; "" where unknown.
    """

    mean: NDArray[np.float32]
    projection: NDArray[np.float32]
    points: NDArray[np.int16]
    trust: float
    sequences: list[str]

    def place(self, embeddings: NDArray) -> NDArray[np.int16]:
        """Return the points of new proteins."""
        return _points(embeddings, self.mean, self.projection.astype(np.float64))

    def neighbours(self, points: NDArray[np.int16], count: int) -> tuple[NDArray, NDArray]:
        """Return the (point, protein) pairs of each point's `count` nearest proteins, in order."""
        present = np.flatnonzero(self.points.any(axis=1))
        known, count = self.points[present].astype(np.float32), min(count, len(present))
        asked = np.flatnonzero(points.any(axis=1) & bool(count))
        step = max(1, _BLOCK_CELLS // max(len(present), 1))
        found = [np.zeros((0, count), np.intp)]
        for at in range(0, len(asked), step):
            distances = -points[asked[at : at + step]].astype(np.float32) @ known.T
            parts = np.array_split(distances, 4)
            found += thread_map(
                lambda part: np.sort(part.argpartition(count - 1)[:, :count]), parts
            )
        return np.repeat(asked, count), present[np.vstack(found).ravel()]

    def evidence(
        self, points: NDArray[np.int16], rows: NDArray, proteins: NDArray, profiles: bool
    ) -> NDArray:
        """Return what the cosine of each pair adds to -ln E; 0 where an embedding is missing."""
        dots, step = np.empty(len(rows)), 1024
        for part in (slice(at, at + step) for at in range(0, len(rows), step)):
            ends = (
                points[rows[part]].astype(np.float32),
                self.points[proteins[part]].astype(np.float32),
            )
            dots[part] = np.einsum("ij,ij->i", *ends)
        present = np.take(points.any(axis=1), rows) & np.take(self.points.any(axis=1), proteins)
        neutral, unit = _BESIDE_PROFILES if profiles else (_NEUTRAL, _UNIT)
        return present * self.trust * (dots / _RADIUS**2 - neutral) / unit


def learn_space(embeddings: NDArray[np.float16], similar: csr_array, sequences: list[str]) -> Space:
    """Find the directions in which proteins of similar structure agree.

    With E whitened, they are the top eigenvectors of Eᵀ S E, where `similar` is S, the normalised
    structure network among the proteins. One with eigenvalue w is scaled by sqrt(w / (1.02 - w)),
    about the ratio of its spread between groups to that within them.
    """
    present = np.flatnonzero(embeddings.any(axis=1))
    sample = present[:: 1 + len(present) // _MOST_PROTEINS]
    count = max(len(sample), 1)
    features = embeddings[sample].astype(np.float32)
    mean = features.sum(axis=0) / np.float32(count)
    features -= mean
    scale = np.sqrt(np.square(features).sum(axis=0) / count)
    scale[scale == 0] = 1
    features /= scale
    whiten = _whitening(features, min(_COMPONENTS, 1 + count // 4)) / scale[:, None]

    shared = _shared(embeddings, mean, whiten, similar[sample], sample) / count
    strengths, directions = _eigen(shared, _DIMENSIONS)
    strengths = strengths.clip(0, 1)
    projection = whiten @ (directions * np.sqrt(strengths / (1.02 - strengths)))
    points = _points(embeddings, mean, projection)

    few = points[sample[:: 1 + count // 1024]].astype(np.float32) / _RADIUS
    cosines = few @ few.T
    np.fill_diagonal(cosines, 0)
    spread = max(np.median(cosines.std(axis=1)) if len(few) else 1.0, projection.shape[1] ** -0.5)
    return Space(mean, projection, points, float(min(1.0, _SPREAD / spread)), sequences)


def _whitening(features: NDArray, most: int) -> NDArray:
    variances, axes = _eigen(features.T @ features / max(len(features), 1), most)
    return axes / np.sqrt(variances.clip(0) + np.float32(_RIDGE))


def _shared(
    embeddings: NDArray, mean: NDArray, whiten: NDArray, rows: csr_array, sample: NDArray
) -> NDArray:
    """Return the sampled rows' part of Eᵀ S E, for a walk that may also stay where it is."""
    used = np.union1d(sample, rows.indices)
    used = used[np.take(embeddings.any(axis=1), used)]
    white = np.empty((len(used), whiten.shape[1]), np.float32)
    for part in np.array_split(np.arange(len(used)), 1 + len(used) // 4096):
        white[part] = (embeddings[used[part]] - mean) @ whiten
    own = white[np.searchsorted(used, sample)]
    shared = own.T @ (
        (1 - _LAZINESS) * (rows[:, used].astype(np.float32) @ white) + _LAZINESS * own
    )
    return (shared + shared.T) / 2


def _eigen(matrix: NDArray, most: int) -> tuple[NDArray, NDArray]:
    """Return the largest eigenvalues of a symmetric matrix, and their vectors."""
    from scipy.linalg import eigh

    values, vectors = eigh(matrix, driver="evd")
    return values[-most:], vectors[:, -most:]


def _points(embeddings: NDArray, mean: NDArray, projection: NDArray) -> NDArray[np.int16]:
    points = np.zeros((len(embeddings), projection.shape[1]), np.int16)
    present = np.flatnonzero(embeddings.any(axis=1))
    for rows in np.array_split(present, 1 + len(present) // 4096):
        placed = (embeddings[rows] - mean) @ projection
        points[rows] = np.rint(
            _RADIUS * placed / np.linalg.norm(placed, axis=1)[:, None].clip(1e-30)
        )
    return points
