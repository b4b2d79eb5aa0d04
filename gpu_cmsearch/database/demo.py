"""A whole search on simulated proteins: sequences in, hits out."""

import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from gpu_cmsearch.benchmark.simulation import split_universe
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.database import Database
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.similarity.sequence import compare_sequences

MAX_EVALUE = 1.0
_TYPICAL_CELLS = 160**2


@dataclass(frozen=True, eq=False)
class Demonstration:
    """What happened.

    Attributes:
        labels: The true SCOP-style code of every protein, which the search never saw.
        plain, direct, propagated: How many hits up to `MAX_EVALUE` share the query's superfamily,
            and how many are of another fold: by BLOSUM62, by profiles, and by the final E-value.
    """

    hits: pa.Table
    labels: dict[str, str]
    device: Backend
    build_seconds: float
    search_seconds: float
    plain: tuple[int, int]
    direct: tuple[int, int]
    propagated: tuple[int, int]


def demonstrate(
    proteins: int, queries: int, seed: int, backend: str, progress: Progress = silent
) -> Demonstration:
    """Build a database of `proteins`, and search it with `queries` that it does not hold."""
    sequences, structure_hits, asked, codes = split_universe(proteins, queries, seed)
    device = get_backend(backend, costs.aligning(proteins * queries * _TYPICAL_CELLS))
    settings: dict[str, Any] = {"backend": device.name, "progress": progress}
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with Database.build(
            Path(folder, "demo.h5"), sequences=sequences, structure_hits=structure_hits, **settings
        ) as database:
            database.search(dict(islice(sequences.items(), 1)), **settings)  # Loads the kernels.
            built = time.perf_counter()
            hits = database.search(asked, **settings)
            searched = time.perf_counter()

    ids, labels = list(codes), Labels.from_codes(list(codes.values()))

    def tally(*ends: Iterable[str]) -> tuple[int, int]:
        query, target = (positions(ids, names) for names in ends)
        true = labels.superfamily[query] == labels.superfamily[target]
        return int(true.sum()), int((labels.fold[query] != labels.fold[target]).sum())

    def listed(column: str) -> tuple[int, int]:
        confident = hits.filter(pc.field(column) <= MAX_EVALUE)
        return tally(*(confident[end].to_pylist() for end in ("query", "target")))

    found = compare_sequences(asked, sequences, **settings)
    found = found.select(found.value * proteins <= MAX_EVALUE)
    plain = tally(*((found.ids[i] for i in end.tolist()) for end in (found.query, found.target)))
    counts = plain, listed("direct_evalue"), listed("evalue")
    return Demonstration(hits, codes, device, built - started, searched - built, *counts)
