"""Makes the model of a query on a template, from the alignment that promises most."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import Alignment
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.modelling import Aligner
from gpu_cmsearch.modelling.aligners import Aligners, Query, embedder
from gpu_cmsearch.modelling.confidence import confidence, features, reliability
from gpu_cmsearch.modelling.parameters import Parameters, fitted
from gpu_cmsearch.modelling.templates import Library
from gpu_cmsearch.modelling.trace import build_trace
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime.threads import one_blas_thread, thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_WEAKEST_HIT = 0.1  # 1 / E.


@dataclass(frozen=True, eq=False)
class Model:
    """The C-alphas of a region of a query, built on one template.

    Attributes:
        template: Its id. Likewise `via`, which is "" unless the aligner is `intermediate`.
        structure: The template's chain or its domain, in whose frame the model lies.
        alignment: The residue of `structure` for each of those of `chain`, or -1.
        confidence: Each residue's predicted term of the TM-score, from 0 to 1.
        residues: Each one's number in the whole query, from 1.
    """

    template: str
    structure: Chain
    aligner: Aligner
    via: str
    alignment: Alignment
    chain: Chain
    confidence: NDArray[np.float32]
    residues: NDArray[np.intp]

    @property
    def estimate(self) -> float:
        """The predicted TM-score."""
        return float(self.confidence.mean())

    @property
    def coverage(self) -> float:
        """The share of `chain` that is aligned."""
        return float((self.alignment >= 0).mean())

    @property
    def identity(self) -> float:
        """The share of the aligned residues that are the same."""
        theirs = self.structure.sequence
        pairs = zip(self.chain.sequence, self.alignment.tolist(), strict=True)
        same = [letter == theirs[j] for letter, j in pairs if j >= 0]
        return sum(same) / len(same)


class Builder:
    """Builds models on the templates of one database."""

    def __init__(
        self,
        sources: Sources,
        networks: Networks,
        embed: str | None = None,
        tables: Parameters | None = None,
        backend: str = "auto",
        profiles: Profiles | None = None,
    ) -> None:
        self.library = Library(sources, networks, tables or fitted(), profiles)
        self._embedder = embedder(embed, backend) if embed else None

    def direct_hits(self, queries: Queries) -> Iterator[dict[int, float]]:
        """Yield 1 / E of each query's direct hits by node, the strongest first."""
        networks = self.library.networks
        hits = networks.entrance.hit_matrix(
            queries.pairs, len(queries), networks.weighting.certainty
        )
        for row in (slice(*ends) for ends in pairwise(hits.indptr.tolist())):
            found = zip(hits.indices[row].tolist(), hits.data[row].tolist(), strict=True)
            yield {n: e for n, e in sorted(found, key=lambda hit: -hit[1]) if e >= _WEAKEST_HIT}

    def query(self, sequence: str, direct: Mapping[int, float]) -> Query:
        """Return a sequence with its direct hits as templates."""
        hits: dict[int, float] = {}
        for node, value in direct.items():
            hits.setdefault(self.library.template(node, len(sequence)), value)
        return Query(sequence, hits)

    def prepare(self, queries: Queries) -> Iterator[Query]:
        """Yield each query whole, with its direct hits."""
        return map(self.query, queries.sequences, self.direct_hits(queries))

    def can_use(self, length: int, template: int) -> bool:
        """Tell whether the template has coordinates, and the pair is within the limits of size."""
        return self.library.chain(template) is not None and self.library.fits(length, template)

    def build(
        self, query: Query, templates: Sequence[int], only: Aligner | None = None
    ) -> dict[int, Model]:
        """Return a model for each usable template that some aligner, or the `only` one, aligns."""
        library, models = self.library, {}
        templates = [
            template for template in templates if self.can_use(len(query.sequence), template)
        ]
        aligners = Aligners(query, templates, library, self._embedder)
        ids, weights = library.sources.ids, library.tables.confidence
        for template in templates:
            structure = library.chain(template)
            assert structure is not None
            evidence = aligners.align(template)
            candidates = [found for found in evidence.candidates if only in (None, found.aligner)]
            if not candidates:
                continue
            predictions = [
                confidence(
                    features(found.alignment, evidence, aligners, library, template), weights
                )
                * reliability(found.alignment, structure)
                for found in candidates
            ]
            best = int(np.argmax([prediction.sum() for prediction in predictions]))
            alignment, aligner, via = candidates[best]
            chain = Chain(query.sequence, build_trace(alignment, structure.xyz))
            name, through = (
                ids[library.protein(template)],
                ids[library.protein(via)] if via >= 0 else "",
            )
            residues = np.arange(1, len(chain) + 1)
            models[template] = Model(
                name, structure, aligner, through, alignment, chain, predictions[best], residues
            )
        return models


def for_each_query(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Like `thread_map`, but keeps BLAS from starting more threads for these small products."""
    with one_blas_thread():
        yield from thread_map(work, items)
