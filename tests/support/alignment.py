"""Smith-Waterman from its definition, in which every gap length is tried."""

import numpy as np


def best_alignment(query, table, gap_open, gap_extend):
    """Return the score and the (query residue, subject position) pairs, from 1."""
    h = np.zeros((len(query) + 1, len(table) + 1), int)

    def gapped(before):
        """What each gap gives, the shortest first, from the cells before one."""
        return before[::-1] - gap_open - gap_extend * np.arange(1, len(before) + 1)

    for i in range(1, len(query) + 1):
        for j in range(1, len(table) + 1):
            match = h[i - 1, j - 1] + int(table[j - 1, query[i - 1]])
            h[i, j] = max(0, match, gapped(h[i, :j]).max(), gapped(h[:i, j]).max())
    i, j = np.unravel_index(h.argmax(), h.shape)
    pairs = []
    while h[i, j] > 0:
        if h[i, j] == h[i - 1, j - 1] + int(table[j - 1, query[i - 1]]):
            pairs.append((int(i), int(j)))
            i, j = i - 1, j - 1
        elif h[i, j] in gapped(h[i, :j]):
            j -= 1 + gapped(h[i, :j]).tolist().index(h[i, j])
        else:
            i -= 1 + gapped(h[:i, j]).tolist().index(h[i, j])
    return int(h.max()), pairs[::-1]


def all_alignments(query, table, gap_open, gap_extend, further, least=1, shift=0):
    """Return the best alignment, and those of what is left of the query, best first."""
    score, pairs = best_alignment(query, table, gap_open, gap_extend)
    if score < least:
        return []
    found = [(score, [(i + shift, j) for i, j in pairs])]
    for start, stop in ((0, pairs[0][0] - 1), (pairs[-1][0], len(query))):
        found += all_alignments(
            query[start:stop], table, gap_open, gap_extend, further, further, shift + start
        )
    return sorted(found, key=lambda one: (-one[0], one[1]))
