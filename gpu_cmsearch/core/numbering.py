"""The three numberings of a database. All are int32, and only the type checker tells them apart.

A protein is one id. It is one node of the sequence network, or one for each domain if it is cut.
A node whose protein has a structure is also a column: a node of the structure network.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:

    class Protein(np.int32): ...

    class Node(np.int32): ...

    class Column(np.int32): ...

else:
    Protein = Node = Column = np.int32


def numbering(keep: NDArray[np.bool_]) -> NDArray[Protein]:
    """Number the kept proteins from 0, and give the others -1."""
    return np.where(keep, np.cumsum(keep) - 1, -1).astype(Protein)
