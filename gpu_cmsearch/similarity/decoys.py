"""Simulated proteins, related to nothing, against which every background is measured.

`python -m bench.make_decoys` writes them, and the figures that they give among themselves.
"""

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.sequences import Sequences

FILE = Path(__file__).with_name("decoys.json")

FOR_A_QUERY, FOR_A_SUBJECT = 512, 1024
"""How many decoys a background has. Twice as many ranked no better, on either data set."""


@dataclass(frozen=True, eq=False)
class Decoys:
    """Equal groups of biased compositions, one for each kind, and then ordinary proteins.

    Attributes:
        offsets: How far each ordinary one's mean score lies above that of them all.
        location: μ of an ordinary one's own background.
        usual: For each kind, how much more an ordinary one scores on it than on the ordinary ones.
        own: How much more again one of that kind does.
    """

    sequences: Sequences
    offsets: NDArray[np.float32]
    location: float
    usual: NDArray[np.float64]
    own: NDArray[np.float64]


@cache
def decoys(count: int) -> Decoys:
    """Return the first `count` decoys."""
    made = json.loads(FILE.read_bytes())
    kinds = made["biased"].values()
    biased = [text for kind in kinds for text in kind["sequences"]]
    texts, offsets = zip(*list(made["ordinary"].items())[: count - len(biased)], strict=True)
    usual, own = (np.array([kind[name] for kind in kinds]) for name in ("usual", "own"))
    sequences = Sequences.of([*biased, *texts])
    return Decoys(sequences, np.array(offsets, np.float32), made["location"], usual, own)
