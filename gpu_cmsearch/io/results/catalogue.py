"""What results say about the database's proteins."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import CONFIDENT_EVALUE
from gpu_cmsearch.core.labels import superfamily_of
from gpu_cmsearch.search.ranked import Ranked


@dataclass(frozen=True, eq=False)
class Catalogue:
    """Lists have an entry for each protein, which is "" where unknown.

    Attributes:
        labelled: Marks the nodes that their protein's label describes.
        group_names: By code.
    """

    ids: list[str]
    labels: list[str]
    descriptions: list[str]
    labelled: NDArray[np.bool_]
    group_names: Mapping[str, str]

    @cached_property
    def superfamilies(self) -> list[str]:
        codes = {code: superfamily_of(code) for code in set(self.labels)}
        return [codes[code] for code in self.labels]

    @cached_property
    def names(self) -> list[str]:
        """Those of the superfamilies."""
        return [self.group_names.get(code, "") for code in self.superfamilies]

    @cached_property
    def _classified(self) -> NDArray[np.bool_]:
        return np.fromiter(map(bool, self.superfamilies), bool)

    def label_holders(self, hits: Ranked) -> NDArray:
        """Return each hit's target, or -1 if its label is not for the domain that was hit."""
        return np.where(self.labelled[hits.node], hits.target, -1)

    def namers(self, hits: Ranked) -> NDArray:
        """Return each region's best target that has a superfamily, or -1.

        It must be the region's best hit, or a confident one.
        """
        known = self.labelled[hits.node] & self._classified[hits.target]
        rows = np.flatnonzero(known & ((hits.rank == 1) | (hits.evalue <= CONFIDENT_EVALUE)))
        rows = rows[np.diff(hits.region[rows], prepend=-1) != 0]
        namers = np.full(len(hits.owners), -1)
        namers[hits.region[rows]] = hits.target[rows]
        return namers
