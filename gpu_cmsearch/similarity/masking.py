"""Hides the residues that would make unrelated proteins look alike: tags, repeats, coiled coils.

In a repeat or a coiled coil only the residues that make the pattern are hidden, so the rest can
still find close relatives. All of it is integer array operations,
so both back ends give the same masks.
"""

from functools import cache

import numpy as np

from gpu_cmsearch.core.sequences import AMINO_ACIDS, UNKNOWN, Sequences
from gpu_cmsearch.runtime.arrays import Array, namespace, run_of_each
from gpu_cmsearch.runtime.windows import window_sums

TAGS = {
    "pET-28, pET-15b": "MGSSHHHHHHSSGLVPRGSHMASMTGGQQMGRGSEF",
    "pETDuet": "MGSSHHHHHHSQDPNSSS",
    "pET-21, C-terminal": "KLAAALEHHHHHH",
    "pET-19b": "MGHHHHHHHHHHSSGHIDDDDKHM",
    "pET-16b": "MGHHHHHHHHHHSSGHIEGRHM",
    "pET-30, pET-32, S-tag": "MHHHHHHSSGLVPRGSGMKETAAAKFERQHMDSPDLGTDDDDKAMADIGS",
    "pQE": "MRGSHHHHHHGSACELGT",
    "pRSET, Xpress": "MRGSHHHHHHGMASMTGGQQMGRDLYDDDDKDRWGS",
    "pMCSG7, pNIC28": "MHHHHHHSSGVDLGTENLYFQSNA",
    "pNIC28": "GTENLYFQSM",
    "p11, pET28-MHL": "MGSSHHHHHHSSGRENLYFQGHM",
    "pSpeedET": "MGSDKIHHHHHHENLYFQGM",
    "pProEX, pFastBac HT": "MSYYHHHHHHDYDIPTTENLYFQGAMGS",
    "pETM-11": "MKHHHHHHPMSDYDIPTTENLYFQGAMA",
    "pDEST17": "MSYYHHHHHHLESTSLYKKAGS",
    "pET151": "MHHHHHHGKPIPNPLLGLDSTENLYFQGIDPFT",
    "AVA0421": "MAHHHHHHMGTLEAQTQGPGSM",
    "pOPINF": "MAHHHHHHSSGLEVLFQGPM",
    "pGEX-6P": "SDLEVLFQGPLGSPEFPGRLERPHRD",
    "pGEX-4T": "SDLVPRGSPEFPGRLERPHRD",
    "pMAL": "NSSSNNNNNNNNNNLGIEGRISEF",
    "RIKEN, N-terminal": "GSSGSSG",
    "RIKEN, C-terminal": "SGPSSG",
    "FLAG": "MDYKDHDGDYKDHDIDYKDDDDK",
    "Strep II, Twin-Strep": "SAWSHPQFEKGGGSGGGSGGSAWSHPQFEK",
    "HA": "YPYDVPDYA",
    "Myc": "EQKLISEEDLNSAVDHHHHHH",
    "V5": "GKPIPNPLLGLDSTRTGHHHHHH",
    "Avi": "GLNDIFEAQKIEWHE",
    "1D4": "TETSQVAPA",
    "flexible linker": "GGGGSGGGGSGGGGS",
    "rigid linker": "AEAAAKEAAAKEAAAKA",
}
"""Any `_TAG_WORD` residues in a row of one of these are hidden."""

_TAG_WORD = 6
_TAG_JOIN = 8  # So few residues between two tags, or between a tag and an end, go with them.

# Low complexity: a window, and the least number of pairs of equal residues in it. Chance gives 7.
_PLAIN_WINDOW, _PLAIN_PAIRS = 16, 27
_PLAIN_COPIES = 3  # A residue there is hidden if it has this many copies within a window's length.
# Short repeats: a window, and the least number of its residues that equal the one a period on. The
# long one finds a repeat (chance gives 2), and the short one where it ends.
_REPEAT_WINDOWS = (36, 13), (9, 3)

# Log-odds of a coiled coil, in tenths of a nat, at the heptad's a, d, (e, g) and (b, c, f). They
# are round figures for the known preferences, not a fit.
_HEPTAD = {
    "A": (1, 5, -1, 3), "C": (-3, -8, -15, -12), "D": (-25, -20, -4, 3), "E": (-13, -3, 11, 9),
    "F": (-5, -7, -17, -17), "G": (-25, -20, -18, -8), "H": (-6, -6, -4, -2),
    "I": (8, -2, -7, -11), "K": (1, -9, 8, 7), "L": (11, 15, -3, -8), "M": (8, 5, -2, -4),
    "N": (0, -10, 0, 3), "P": (-50, -50, -50, -50), "Q": (-10, -2, 10, 7), "R": (-2, -15, 6, 5),
    "S": (-9, -7, -3, 0), "T": (-10, -4, -3, -2), "V": (4, -7, -9, -10), "W": (-14, -10, -18, -18),
    "Y": (0, 0, -15, -15), "X": (-10, -10, -10, -10),
}  # fmt: skip
_HEPTAD_ROWS = (0, 3, 3, 1, 2, 3, 2)
_HEPTADS, _COIL_SCORE = 4, 125
_COIL_LETTERS = "AEKLQR"

# Between sequences and at the ends, so that no window sees two of them.
_SPACER = _REPEAT_WINDOWS[0][0] + _PLAIN_WINDOW
_NOTHING = UNKNOWN + 1


def mask(sequences: Sequences) -> Sequences:
    """Return the sequences with `UNKNOWN` in place of each hidden residue."""
    xp = namespace(sequences.codes)
    at = xp.arange(len(sequences.codes)) + _SPACER * (
        1 + run_of_each(sequences.starts).astype(np.int64)
    )
    line = xp.full(len(at) + _SPACER * (len(sequences) + 1), _NOTHING, np.uint8)
    line[at] = sequences.codes
    hidden = _tags(line) | _repeats(line) | _coiled_coils(line)
    codes = xp.where(hidden[at], UNKNOWN, sequences.codes).astype(np.uint8)
    return Sequences(codes, sequences.starts)


def _tags(line: Array) -> Array:
    xp = namespace(line)
    known, words = xp.asarray(_tag_words()), _words(line)
    heads, starting = xp.zeros(32**3, bool), xp.zeros(len(line), bool)
    heads[known & 32**3 - 1] = True  # Few words begin as a tag's do, so few need looking up.
    at = xp.flatnonzero(heads[words & 32**3 - 1])
    starting[at] = known[xp.searchsorted(known[:-1], words[at])] == words[at]
    tagged = _covered(starting, _TAG_WORD)
    free = ~tagged & (line != _NOTHING)
    roomy = _covered(window_sums(free.view(np.uint8), 0, _TAG_JOIN + 1) > _TAG_JOIN, _TAG_JOIN + 1)
    beside = window_sums(tagged, -_TAG_JOIN, 2 * _TAG_JOIN + 1)
    return tagged | (beside & ~roomy)


@cache
def _tag_words() -> Array:
    tags = (Sequences.of([tag]).codes for tag in TAGS.values())
    return np.unique(np.concatenate([_words(tag)[: 1 - _TAG_WORD] for tag in tags]))


def _words(line: Array) -> Array:
    """Return the word that starts at each place, at five bits a residue."""
    codes = line.astype(np.int32)
    return sum(window_sums(codes, k) * 32**k for k in range(_TAG_WORD))


def _repeats(line: Array) -> Array:
    xp = namespace(line)
    known = line < UNKNOWN
    pairs, copies = xp.zeros(len(line), np.uint8), xp.zeros(len(line), np.uint8)
    periodic = xp.zeros(len(line), bool)
    for period in range(1, _PLAIN_WINDOW):
        same = known & (line == window_sums(line, period))
        counted = same.view(np.uint8)
        pairs += window_sums(counted, 0, _PLAIN_WINDOW - period)
        copies += counted + window_sums(counted, -period)
        for window, least in _REPEAT_WINDOWS:
            same = same & _covered(window_sums(counted, 0, window) >= least, window)
        periodic |= same | window_sums(same, -period)
    return periodic | (_covered(pairs >= _PLAIN_PAIRS, _PLAIN_WINDOW) & (copies >= _PLAIN_COPIES))


def _coiled_coils(line: Array) -> Array:
    xp = namespace(line)
    table = np.array([_HEPTAD[letter] for letter in f"{AMINO_ACIDS}XP"], np.int32)  # Spacers as P.
    odds = [xp.asarray(row).take(line) for row in table.T.copy()]
    heptad = sum(window_sums(odds[row], place) for place, row in enumerate(_HEPTAD_ROWS))
    window = sum(window_sums(heptad, 7 * k) for k in range(_HEPTADS))
    typical = np.array([letter in _COIL_LETTERS for letter in AMINO_ACIDS] + [False] * 2)
    return _covered(window >= _COIL_SCORE, 7 * _HEPTADS) & xp.asarray(typical).take(line)


def _covered(starts: Array, width: int) -> Array:
    """Mark the windows of this width that begin at the marked places."""
    return window_sums(starts, 1 - width, width)
