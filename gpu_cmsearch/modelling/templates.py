"""A template as the aligners see it: which amino acids suit each position, and where gaps fall."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import posterior
from gpu_cmsearch.align.structure import align_structures
from gpu_cmsearch.align.structure.letters import spell
from gpu_cmsearch.align.structure.traces import Structures
from gpu_cmsearch.core.chains import MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.modelling.parameters import Parameters
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.runtime.jit import fast_math_kernel
from gpu_cmsearch.similarity.residue_numbers import places_in_sequences

ENVIRONMENTS = 64

MAX_CELLS = 16_000_000
"""The largest product of two lengths that is aligned. It takes about 70 bytes a cell."""

_KEPT_PROTEINS = 10_000
_LONGER = 1.3  # A protein so much longer than a query has other domains than those that it shares.

# The classes of environment. The table in `parameters` must be fitted again if these change.
_BURIAL_RADIUS = 13  # Å.
_BURIAL_EDGES = (8, 15, 22)
_TORSION_START, _TORSION_EDGES = 25, (55, 120, 220)  # Degrees: where helix begins, and from there.
_HELIX, _STRAND, _OTHER = 0, 2, 3
USUAL_BURIAL = 14

# A profile's scores. A relative counts from the first TM-score up, and in full from the second.
_RELATIVES = 12
_LEAST_TMSCORE, _FULL_TMSCORE = 0.375, 0.625
_LETTER_WEIGHT, _ENVIRONMENT_WEIGHT = 0.9, 0.5
_SHARPENING = 0.18  # The power of the depth that mends the flatness of an average of many.

# The cost in nats of either edge of a gap, and what is added to it.
_GAP_COST = 2.05
_GAP_IF_REGULAR, _GAP_PER_BURIAL, _GAP_PER_CORE = 0.75, 0.035, 0.4
_GAP_WITHOUT_COORDINATES = 0.3


def encode(sequence: str) -> NDArray[np.intp]:
    """Number the residues. Only the 20 amino acids score, so U and O are unknown here."""
    return Sequences.of([sequence.replace("U", "X").replace("O", "X")]).codes.astype(np.intp)


@dataclass(frozen=True, eq=False)
class Shape:
    """A chain, prepared for structure alignment.

    Attributes:
        codes: (L,) amino acids.
        structure: The chain alone, as the aligner takes it.
        burial: (L,) the C-alphas nearby on the side where the side chain is.
        environment: (L,) one of four burials times four torsions on either side of the residue.
        regular: (L,) the residue is inside a helix or a strand.
    """

    codes: NDArray[np.intp]
    structure: Structures
    burial: NDArray[np.int64]
    environment: NDArray[np.int64]
    regular: NDArray[np.bool_]

    @classmethod
    def of(cls, chain: Chain) -> "Shape":
        xyz = chain.xyz - chain.xyz.mean(axis=0)
        burial, torsions = _burial(xyz), _torsions(xyz)
        before, after = torsions[:-1], torsions[1:]
        environment = np.searchsorted(_BURIAL_EDGES, burial, "right") * 16 + before * 4 + after
        regular = (before == after) & ((after == _HELIX) | (after == _STRAND))
        structure = Structures.of(xyz, np.array([0, len(xyz)]), spell(xyz))
        return cls(encode(chain.sequence), structure, burial, environment, regular)


class Match(NamedTuple):
    """A structure alignment: the mean TM-score, and residues with their closeness from 0 to 1."""

    tmscore: float
    first: NDArray[np.int32]
    second: NDArray[np.int32]
    closeness: NDArray[np.float32]


def match(pairs: Sequence[tuple[Shape, Shape]]) -> list[Match]:
    """Align pairs of structures. A call takes as long as ten more pairs in it would."""
    if not pairs:
        return []
    structures = Structures.joined([shape.structure for pair in pairs for shape in pair])
    first = np.arange(0, 2 * len(pairs), 2)
    found = align_structures(structures, first, first + 1)
    rows = (slice(*bounds) for bounds in pairwise(found.starts.tolist()))
    return [
        Match(
            float(scores[:2].mean()),
            found.residues[own, 0],
            found.residues[own, 1],
            found.closeness[own],
        )
        for scores, own in zip(found.tmscores, rows, strict=True)
    ]


class Profile(NamedTuple):
    """What a sequence is aligned against.

    Attributes:
        scores: (21, L) the log-odds of each amino acid at each position.
        gaps: (L,) as `posterior` takes them.
        core: (L,) the logarithm of how many relatives have the position, against the average.
    """

    scores: NDArray[np.float32]
    gaps: NDArray[np.float64]
    core: NDArray[np.float32]

    def align(self, codes: NDArray[np.intp]) -> NDArray[np.float32]:
        """Return the probability of each of a sequence's residues at each position."""
        return posterior(self.scores[codes], self.gaps)


def structure_profile(
    shape: Shape, relatives: Iterable[tuple[Shape, Match]], tables: Parameters
) -> Profile:
    """Average the odds over the residues at each position, in the chain and in structures like it.

    Gaps are dearer where residues are buried, regular, or kept by most of the relatives.
    """
    letters, places = tables.substitution[shape.codes], tables.environment[shape.environment]
    depth = np.ones(len(letters), np.float32)
    for relative, (tmscore, ours, theirs, closeness) in relatives:
        trust = (tmscore - _LEAST_TMSCORE) / (_FULL_TMSCORE - _LEAST_TMSCORE)
        weights = closeness * min(max(trust, 0), 1)
        letters[ours] += weights[:, None] * tables.substitution[relative.codes[theirs]]
        places[ours] += weights[:, None] * tables.environment[relative.environment[theirs]]
        depth[ours] += weights
    core = np.log(depth / depth.mean())
    scores = _LETTER_WEIGHT * depth**_SHARPENING * np.log(letters.T / depth)
    scores += _ENVIRONMENT_WEIGHT * (np.log(places.T / depth) + core)
    buried = _GAP_PER_BURIAL * (shape.burial - USUAL_BURIAL)
    costs = _GAP_COST + _GAP_IF_REGULAR * shape.regular + buried + _GAP_PER_CORE * core
    return Profile(np.ascontiguousarray(scores), np.exp(-costs), core)


def sequence_profile(sequence: str, tables: Parameters) -> Profile:
    """Make the profile of a protein that has no coordinates."""
    scores, length = np.log(tables.substitution[:, encode(sequence)]), len(sequence)
    gaps = np.full(length, np.exp(-_GAP_COST - _GAP_WITHOUT_COORDINATES))
    return Profile(scores, gaps, np.zeros(length, np.float32))


class Library:
    """A database's templates by number, each prepared once it is needed.

    Template i is protein i. After the proteins come the nodes of `Domains`, of which those of the
    proteins that are cut are used.
    """

    def __init__(
        self, sources: Sources, networks: Networks, tables: Parameters, searched: Profiles | None
    ) -> None:
        self.sources, self.networks, self.tables = sources, networks, tables
        self._searched = searched
        self._seen = lru_cache(_KEPT_PROTEINS)(self._find_seen)
        self.chain = lru_cache(_KEPT_PROTEINS)(self._chain)
        self.shape = lru_cache(_KEPT_PROTEINS)(self._shape)
        self._kept = lru_cache(_KEPT_PROTEINS)(lambda protein: list[Profile]())

    def template(self, node: int, length: int, copy: int | None = None) -> int:
        """Return a node's domain, or its whole protein if that is hardly longer than a query.

        Args:
            copy: A member of the protein's group, to be taken in place of the whole protein.
        """
        protein = int(self.networks.domains.owners[node])
        best = protein if copy is None or self.sources.chains[copy] is None else copy
        if not self.networks.domains.cut[protein] or self.sources.chains[protein] is None:
            return best
        domain = len(self.sources) + node
        whole = len(self.sequence(protein)) <= _LONGER * length
        return best if whole and self.chain(domain) else domain

    def leader(self, template: int) -> int:
        """Return the template that stands for this one in the networks."""
        copies = self.sources.copies
        if copies is None or template >= len(self.sources):
            return template
        return int(copies.leaders[template])

    def protein(self, template: int) -> int:
        node = template - len(self.sources)
        return template if node < 0 else int(self.networks.domains.owners[node])

    def profile(self, template: int) -> Profile:
        return self.profiles([template])[0]

    def profiles(self, templates: Sequence[int]) -> list[Profile]:
        """Return profiles. The structures of those that are new are aligned together."""
        kept = {template: self._kept(template) for template in templates}
        new = {template: self._relatives(template) for template in kept if not kept[template]}
        matches = iter(
            match([(self.shape(p), other) for p, others in new.items() for other in others])
        )
        for template, others in new.items():
            relatives = [(other, next(matches)) for other in others]
            own = (
                structure_profile(self.shape(template), relatives, self.tables)
                if self.chain(template)
                else sequence_profile(self.sequence(template), self.tables)
            )
            kept[template].append(self._merged(template, own))
        return [kept[template][0] for template in templates]

    def sequence(self, template: int) -> str:
        """Return the residues that have coordinates, or else all that are known."""
        if chain := self.chain(template):
            return chain.sequence
        return self.sources.sequences[template] if template < len(self.sources) else ""

    def residues(self, template: int) -> NDArray:
        """Return those, from 0, that the template has of its protein's."""
        return self._seen(template)[0]

    def fits(self, length: int, template: int) -> bool:
        """Tell whether so many residues can be aligned with the template."""
        return 0 < length * len(self.sequence(template)) <= MAX_CELLS

    def neighbours(self, template: int) -> list[int]:
        """Return the template's neighbours in the structure network, closest first."""
        template = self.leader(template)
        networks, protein = self.networks, self.protein(template)
        own = networks.targets == protein
        if template != protein:
            own &= networks.structure_nodes == template - len(self.sources)
        delta, length = networks.delta, len(self.sequence(template))
        edges = np.r_[0:0, *(slice(*delta.indptr[n : n + 2]) for n in np.flatnonzero(own))]
        columns = delta.indices[edges[np.argsort(-delta.data[edges], kind="stable")]]
        nodes = networks.structure_nodes[columns[networks.targets[columns] != protein]]
        return list(dict.fromkeys(self.template(node, length) for node in nodes.tolist()))

    def _find_seen(self, template: int) -> tuple[NDArray, NDArray]:
        """Return the `residues`, and their places in the protein's sequence."""
        protein = self.protein(template)
        own, whole = self.sequence(protein), self.sources.sequences[protein]
        places, domains = np.arange(len(own), dtype=np.int32), self.networks.domains
        if whole:
            places = places_in_sequences(Sequences.of([own]), Sequences.of([whole]))
        kept = np.arange(len(own))
        if template != protein:
            nodes = domains.node_at(
                np.full(len(own), protein), np.maximum.accumulate(places.clip(0)) + 1
            )
            kept = np.flatnonzero(nodes == template - len(self.sources))
        return kept, places[kept]

    def _chain(self, template: int) -> Chain | None:
        chain = self.sources.chains[self.protein(template)]
        if chain is None or template < len(self.sources):
            return chain
        kept = self._seen(template)[0]
        return chain.part(kept) if len(kept) >= MIN_CHAIN_LENGTH else None

    def _merged(self, template: int, own: Profile) -> Profile:
        """Average with the profile that searches use, wherever that is not masked."""
        protein, copies = self.protein(self.leader(template)), self.sources.copies
        if self._searched is None or not self.sources.sequences[protein]:
            return own
        places = self._seen(template)[1]
        if copies is not None and template != self.leader(template):
            places = copies.in_leaders(np.array(template), places + 1) - 1
            places = places.clip(max=len(self.sources.sequences[protein]) - 1)
        odds = np.where(places >= 0, self._searched.log_odds(protein)[places].T, np.nan)
        mixed = (own.scores + odds) / 2
        return own._replace(scores=np.where(np.isnan(odds), own.scores, mixed))

    def _shape(self, template: int) -> Shape:
        chain = self.chain(template)
        assert chain is not None
        return Shape.of(chain)

    def _relatives(self, template: int) -> list[Shape]:
        if not (chain := self.chain(template)):
            return []
        usable = (
            other
            for other in self.neighbours(template)
            if self.chain(other) and self.fits(len(chain), other)
        )
        return [self.shape(other) for other in islice(usable, _RELATIVES)]


@fast_math_kernel
def _burial(xyz: NDArray) -> NDArray:
    length = len(xyz)
    counts = np.zeros(length, np.int64)
    for i in range(length):
        before, after = xyz[max(i - 1, 0)], xyz[min(i + 1, length - 1)]
        u, v, w = 2 * xyz[i] - before - after
        for j in range(length):
            x, y, z = xyz[j, 0] - xyz[i, 0], xyz[j, 1] - xyz[i, 1], xyz[j, 2] - xyz[i, 2]
            near = x * x + y * y + z * z < _BURIAL_RADIUS**2
            counts[i] += near & (x * u + y * v + z * w > 0)
    return counts


def _torsions(xyz: NDArray) -> NDArray[np.int64]:
    """Class the torsions about the L + 1 steps: helix, between, strand, or other (and the ends)."""
    steps = np.diff(xyz, axis=0)
    normals = np.cross(steps[:-1], steps[1:])
    sines = np.linalg.norm(steps[1:-1], axis=1) * (steps[:-2] * normals[1:]).sum(axis=1)
    degrees = np.degrees(np.arctan2(sines, (normals[:-1] * normals[1:]).sum(axis=1)))
    classes = np.full(len(xyz) + 1, _OTHER)
    classes[2:-2] = np.searchsorted(_TORSION_EDGES, (degrees - _TORSION_START) % 360)
    return classes
