"""Builds a whole C-alpha trace from an alignment: copy, grow what is missing, and relax."""

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import Alignment
from gpu_cmsearch.runtime.jit import fast_math_kernel

STEP = 3.8
"""The distance in Å between consecutive C-alphas. A model keeps within `SLACK` of it."""

SLACK = 0.27

_SPAN = 3.2  # What a residue of an extended strand covers.
_NARROWEST, _WIDEST = 5.2, 7.3  # From residue i to i + 2: angles of 86° to 148°.
_CONTACT = 4.4  # No two other C-alphas should come closer.
_LEASH = 150.0  # Beyond this a long tail, which may have set off as one helix, has to turn back.
_TOLERANCE = 0.6  # Å. How far the chain may strain while it grows, since relaxing mends that.
_SHORTEST_STEP = 2.6  # Just under the 2.9 Å of a cis peptide.

# The bend and torsion of the two usual shapes, in degrees, and the costs of a step in growing.
_HELIX, _STRAND = (91, 50), (123, -170)
_STRAND_COST, _CENTRE_PULL, _LEASH_COST, _STRAIN_COST = 0.2, 0.15, 0.01, 3

# In relaxing, how readily the template's residues move, against 1 for one that was grown.
_COPIED_GIVE, _EDGE_GIVE = 0.03, 0.3
_GROWN_SLACK = 0.03  # In place of `SLACK`, beside a grown residue.
_WATCHED = _CONTACT + 2.5  # Residues this near are kept from clashing.
_RELAXATIONS = 60


def _moves() -> NDArray:
    """Return the steps that a chain may take, in its own frame, each with a cost if unusual."""
    grid = np.meshgrid([91, 105, 123, 138], range(-160, 200, 30))
    bend, torsion = np.radians(grid).reshape(2, -1)
    helix, strand = (
        np.abs(bend - np.radians(angle)) + 0.5 * (1 - np.cos(torsion - np.radians(turn)))
        for angle, turn in (_HELIX, _STRAND)
    )
    across = np.sin(bend) * np.array([np.cos(torsion), np.sin(torsion)])
    steps = STEP * np.vstack([-np.cos(bend), across])
    return np.vstack([steps, np.minimum(helix, strand + _STRAND_COST)]).T.copy()


_MOVES = _moves()


def build_trace(alignment: Alignment, template: NDArray) -> NDArray[np.float32]:
    """Return (L, 3) C-alphas in the template's frame.

    Aligned residues take their template's place, except beside a gap too wide to close otherwise.
    The alignment must have a pair.
    """
    return _build(alignment, template.astype(np.float64), _MOVES).astype(np.float32)


@fast_math_kernel
def _build(alignment: NDArray, template: NDArray, moves: NDArray) -> NDArray:
    xyz, pull = _guides(alignment, template)
    kept = alignment >= 0
    _release(xyz, kept)
    placed, anchors = kept.copy(), np.flatnonzero(kept)
    for k in range(len(anchors) - 1):
        for i in range(anchors[k] + 1, anchors[k + 1]):
            _grow(xyz, placed, i, 1, anchors[k + 1], pull[i], moves)
    for i in range(anchors[-1] + 1, len(xyz)):
        _grow(xyz, placed, i, 1, -1, pull[i], moves)
    for i in range(anchors[0] - 1, -1, -1):
        _grow(xyz, placed, i, -1, -1, pull[i], moves)
    _relax(xyz, kept, alignment)
    for i in range(len(xyz) - 1):  # Whatever strain is left, every step ends up in range.
        _restrain(xyz, i, i + 1, STEP - SLACK, STEP + SLACK, 0.0, 1.0)
    return xyz


@fast_math_kernel
def _guides(alignment: NDArray, template: NDArray) -> tuple[NDArray, NDArray]:
    """Return the point that each residue is drawn to, and how strongly.

    A loop follows the template's own, a tail goes on along the template, and past its end keeps
    near the centre.
    """
    length, aligned = len(alignment), np.flatnonzero(alignment >= 0)
    centre = np.zeros(3)
    for source in alignment[aligned]:
        for axis in range(3):
            centre[axis] += template[source, axis] / len(aligned)
    xyz, pull, k = np.empty((length, 3)), np.empty(length), 0
    for i in range(length):
        if k + 1 < len(aligned) and aligned[k + 1] <= i:
            k += 1
        before, slope = aligned[k], 1.0
        if before < i < aligned[-1]:
            slope = (alignment[aligned[k + 1]] - alignment[before]) / (aligned[k + 1] - before)
        j = round(alignment[before] + slope * (i - before))
        inside = 0 <= j < len(template)
        _copy(template[j] if inside else centre, xyz[i])
        pull[i] = min(slope, 1.0) if inside else _CENTRE_PULL
    return xyz, pull


@fast_math_kernel
def _release(xyz: NDArray, kept: NDArray) -> None:
    """Free residues at the edges of each gap until the chain can reach across it."""
    anchors = np.flatnonzero(kept)
    stack, top, k = np.empty_like(anchors), 0, 1
    stack[0] = anchors[0]
    while k < len(anchors):
        a, b = stack[top], anchors[k]
        if _shortfall(xyz, a, b) <= 0:
            top, k = top + 1, k + 1
            stack[top] = b
            continue
        left = _shortfall(xyz, stack[top - 1], b) if top else 1e9
        right = _shortfall(xyz, a, anchors[k + 1]) if k + 1 < len(anchors) else 1e9
        if left < right:
            kept[a], top = False, top - 1
        else:
            kept[b], k = False, k + 1


@fast_math_kernel
def _shortfall(xyz: NDArray, a: int, b: int) -> float:
    """Return the Å by which residues a and b are too far apart, or too close, to be joined."""
    distance = _distance(xyz[a], xyz[b])
    if b == a + 1:
        return max(distance - STEP - _TOLERANCE, _SHORTEST_STEP - distance)
    return max(distance - _SPAN * (b - a) - _TOLERANCE, _CONTACT - distance)


@fast_math_kernel
def _grow(
    xyz: NDArray, placed: NDArray, i: int, way: int, goal: int, pull: float, moves: NDArray
) -> None:
    """Place residue i after i - way: near its guide, clear of others, and in reach of `goal`."""
    last, frame = xyz[i - way], _frame(xyz, placed, i - way, way)
    clear = _CONTACT + _TOLERANCE
    near = [
        k
        for k in range(len(xyz))
        if placed[k] and abs(k - i) > 1 and _distance(xyz[k], last) < STEP + clear
    ]
    guide, point, least = xyz[i].copy(), np.empty(3), 1e30
    for move in moves:
        for axis in range(3):
            point[axis] = last[axis]
            for part in range(3):
                point[axis] += move[part] * frame[part, axis]
        away = _distance(point, guide)
        cost = move[3] + pull * away + _LEASH_COST * max(away - _LEASH, 0) ** 2
        for k in near:
            cost += _STRAIN_COST * max(clear - _distance(point, xyz[k]), 0) ** 2
        if goal >= 0:
            distance = _distance(point, xyz[goal])
            beyond = max(distance - _SPAN * (goal - i) - _TOLERANCE, 0)
            cost += _STRAIN_COST * (beyond + max(STEP - distance, 0)) ** 2
        if cost < least:
            least = cost
            _copy(point, xyz[i])
    placed[i] = True


@fast_math_kernel
def _frame(xyz: NDArray, placed: NDArray, last: int, way: int) -> NDArray:
    """Return the axes along, across and normal to the chain's last two steps."""
    frame = np.zeros((3, 3))
    frame[0, 0] = frame[1, 1] = 1  # Where there are no such steps.
    for back in range(2):
        earlier = last - way * (back + 1)
        if 0 <= earlier < len(xyz) and placed[earlier]:
            for axis in range(3):
                frame[back, axis] = xyz[earlier + way, axis] - xyz[earlier, axis]
    _normalise(frame[0])
    _cross(frame[1], frame[0], frame[2])
    _cross(frame[2], frame[0], frame[1])
    return frame


@fast_math_kernel
def _cross(a: NDArray, b: NDArray, out: NDArray) -> None:
    for axis in range(3):
        out[axis] = a[axis - 2] * b[axis - 1] - a[axis - 1] * b[axis - 2]
    _normalise(out)


@fast_math_kernel
def _normalise(vector: NDArray) -> None:
    vector[2] += 1e-9  # So that even a zero vector has a direction.
    norm = np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)
    for axis in range(3):
        vector[axis] /= norm


@fast_math_kernel
def _copy(point: NDArray, out: NDArray) -> None:
    for axis in range(3):  # Assigning a slice takes Numba seconds to compile.
        out[axis] = point[axis]


@fast_math_kernel
def _relax(xyz: NDArray, kept: NDArray, alignment: NDArray) -> None:
    """Move residues in turn to meet each bound on a distance. The template's give way least."""
    length = len(xyz)
    give, copied = np.ones(length), np.zeros(length, np.bool_)  # With both its neighbours.
    for i in range(length):
        before, after = max(i - 1, 0), min(i + 1, length - 1)
        in_step = alignment[after] - alignment[before] == after - before
        copied[i] = kept[before] and kept[i] and kept[after] and in_step
        if kept[i]:
            give[i] = _COPIED_GIVE if copied[i] else _EDGE_GIVE
    contacts = [
        (i, k)
        for i in range(length)
        for k in range(0 if kept[i] else length)
        if abs(k - i) > 2 and (kept[k] or k > i) and _distance(xyz[i], xyz[k]) < _WATCHED
    ]
    for _ in range(_RELAXATIONS):
        for i, k in contacts:
            _restrain(xyz, i, k, _CONTACT, 1e9, give[i], give[k])
        for i in range(length - 2):
            if not copied[i + 1]:
                _restrain(xyz, i, i + 2, _NARROWEST, _WIDEST, give[i], give[i + 2])
        for i in range(length - 1):
            slack = SLACK if kept[i] and kept[i + 1] else _GROWN_SLACK
            _restrain(xyz, i, i + 1, STEP - slack, STEP + slack, give[i], give[i + 1])


@fast_math_kernel
def _restrain(
    xyz: NDArray, a: int, b: int, low: float, high: float, give_a: float, give_b: float
) -> None:
    """Bring the distance of two residues within bounds, each moving in proportion to its give."""
    x, y, z = xyz[b, 0] - xyz[a, 0], xyz[b, 1] - xyz[a, 1], xyz[b, 2] - xyz[a, 2] + 1e-9
    square = x * x + y * y + z * z
    if low * low <= square <= high * high:
        return
    distance = np.sqrt(square)
    share = (distance - min(max(distance, low), high)) / distance / (give_a + give_b)
    for axis, gap in enumerate((x, y, z)):
        xyz[a, axis] += give_a * share * gap
        xyz[b, axis] -= give_b * share * gap


@fast_math_kernel
def _distance(a: NDArray, b: NDArray) -> float:
    return np.sqrt((a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2 + (a[2] - b[2]) ** 2)
