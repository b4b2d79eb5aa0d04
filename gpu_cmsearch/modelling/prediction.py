"""What modelling gives for one query."""

from dataclasses import dataclass
from typing import NamedTuple

from gpu_cmsearch.modelling.builder import Model
from gpu_cmsearch.modelling.scores import Scores


class RankedModel(NamedTuple):
    """A model, its template's place and E-value for its region, and its true scores if known."""

    model: Model
    hit_rank: int
    evalue: float
    scores: Scores | None


@dataclass(frozen=True, eq=False)
class Prediction:
    """A query's models: by region, the strongest first, and then the best estimate first.

    `reason` says why there is none, if so.
    """

    query: str
    models: list[RankedModel]
    reason: str = ""
