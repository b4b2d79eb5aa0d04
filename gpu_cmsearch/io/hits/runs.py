"""Kernels that turn a column of CIGARs, or two of gapped letters, into the runs of `Pieces`.

A column is Arrow's: bytes, and where each cell starts. `spans` is (rows, 2): how many residues of
the query and of the target each row must take. Both kernels write the good rows' runs one after
another, and in `sizes` each row's number of runs: 0 if it has no alignment, and `BAD` if it has a
wrong one.
"""

from numpy.typing import NDArray

from gpu_cmsearch.runtime.jit import kernel

BAD = -1
_PAIR, _QUERY_ALONE, _TARGET_ALONE = range(3)
_LONGEST_RUN = (1 << 27) - 1
_SPACE, _QUOTE, _APOSTROPHE, _GAP, _STAR, _SLASH, _EQUALS, _ZERO, _NINE = b" \"'-*/=09"
_A, _D, _I, _M, _N, _X, _Z = b"ADIMNXZ"
_UPPER = 0xDF


@kernel
def of_cigars(
    data: NDArray, offsets: NDArray, spans: NDArray, sizes: NDArray, runs: NDArray
) -> None:
    """Read `=` and `X` as `M`, and no count as 1. MMseqs2 writes `0M` before a leading gap."""
    first = 0
    for row in range(len(sizes)):
        start, stop = _content(data, offsets[row], offsets[row + 1])
        end, count, good = first, -1, True
        for at in range(start, stop):
            byte = data[at]
            if _ZERO <= byte <= _NINE:
                count = min(10 * max(count, 0) + byte - _ZERO, _LONGEST_RUN + 1)
                continue
            step = _QUERY_ALONE if byte == _I else _TARGET_ALONE if byte == _D else _PAIR
            good &= step != _PAIR or byte in (_M, _EQUALS, _X)
            end = _extend(runs, first, end, step, abs(count))
            count = -1
        sizes[row] = _size(runs, first, end, spans[row]) if good and count < 0 else BAD
        first += max(sizes[row], 0)


@kernel
def of_letters(
    query: NDArray,
    query_offsets: NDArray,
    target: NDArray,
    target_offsets: NDArray,
    spans: NDArray,
    sizes: NDArray,
    runs: NDArray,
) -> None:
    """Pass over a column that has a gap in both rows."""
    first = 0
    for row in range(len(sizes)):
        start, stop = _content(query, query_offsets[row], query_offsets[row + 1])
        other, other_stop = _content(target, target_offsets[row], target_offsets[row + 1])
        end, good = first, stop - start == other_stop - other
        step = count = 0
        for at in range(stop - start if good else 0):
            ours, theirs = query[start + at], target[other + at]
            good &= _is_symbol(ours) & _is_symbol(theirs)
            here = _QUERY_ALONE * (theirs == _GAP) + _TARGET_ALONE * (ours == _GAP)
            if here == step:
                count += 1
            elif here <= _TARGET_ALONE:
                end = _extend(runs, first, end, step, count)
                step, count = here, 1
        end = _extend(runs, first, end, step, count)
        sizes[row] = _size(runs, first, end, spans[row]) if good else BAD
        first += max(sizes[row], 0)


@kernel
def _content(data: NDArray, start: int, stop: int) -> tuple[int, int]:
    """Take the padding and quotes off a cell. `*`, `-`, `NA` and `N/A` are empty."""
    while start < stop and _is_padding(data[start]):
        start += 1
    while start < stop and _is_padding(data[stop - 1]):
        stop -= 1
    size = stop - start
    if size == 1 and (data[start] == _STAR or data[start] == _GAP):
        return stop, stop
    has_room = size == 2 or (size == 3 and data[start + 1] == _SLASH)
    if has_room and data[start] == _N and data[stop - 1] == _A:
        return stop, stop
    return start, stop


@kernel
def _is_padding(byte: int) -> bool:
    return (byte <= _SPACE) | (byte == _QUOTE) | (byte == _APOSTROPHE)


@kernel
def _is_symbol(byte: int) -> bool:
    return (_A <= byte & _UPPER <= _Z) | (byte == _GAP) | (byte == _STAR)


@kernel
def _extend(runs: NDArray, first: int, end: int, step: int, count: int) -> int:
    """Add steps to the alignment `runs[first:end]`, and return its new end."""
    if count == 0:
        return end
    if end > first and runs[end - 1] & 15 == step:
        end -= 1
        count += runs[end] >> 4
    runs[end] = min(count, _LONGEST_RUN) << 4 | step
    return end + 1


@kernel
def _size(runs: NDArray, first: int, end: int, spans: NDArray) -> int:
    ours = theirs = 0
    for run in runs[first:end]:
        ours += (run >> 4) * (run & 15 != _TARGET_ALONE)
        theirs += (run >> 4) * (run & 15 != _QUERY_ALONE)
    fits = ours == spans[0] and theirs == spans[1] and max(ours, theirs) < _LONGEST_RUN
    return end - first if fits or end == first else BAD
