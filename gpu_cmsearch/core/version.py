"""The version of the package, and those of what it derives and stores."""

__version__ = "0.1.0"

CACHE_VERSIONS = {
    "copies": 1,  # The rules for groups, and the choice of their leaders.
    "backgrounds": 1,  # Masks, decoys and their fits.
    "sequence_hits": 1,  # Those, the aligner's scores and its P-values.
    "spelling": 1,  # Which residues are compared, and their letters.
    "structure_hits": 2,  # Those, the filter and the structure aligner.
    "embeddings": 1,  # The pooling of a language model's states.
    "index": 5,  # Weights, domains, networks and the fitted ranking.
    "structure_ranker": 3,  # The index, the structure hits, and the ranking of structures.
    "profiles": 3,  # The index, the masks, the profiles, their backgrounds and their ranking.
}
"""Raise one whenever what it names changes, so that stored copies are made again."""
