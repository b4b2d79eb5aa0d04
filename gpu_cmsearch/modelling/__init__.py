"""From hits to alignments, C-alpha models and their scores. `builder.Builder` is the way in.

`bench.fit_models` fits the tables in `parameters`, and nothing else. Unless a comment says more, no
sweep is on record for the other constants here, only that the proteins on which docs/method.md
reports took no part in choosing them.
"""

from enum import StrEnum

from gpu_cmsearch.core.choices import CONFIDENT_EVALUE

TOP = 10
"""The templates tried for a query, as in the paper."""

MAX_EVALUE = CONFIDENT_EVALUE


class Aligner(StrEnum):
    """The ways to align a query to a template. docs/method.md describes them."""

    DIRECT = "direct"
    PROFILE = "profile"
    INTERMEDIATE = "intermediate"
    EMBEDDING = "embedding"
    HHR = "hhr"
    CONSENSUS = "consensus"
