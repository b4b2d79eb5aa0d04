"""What an open database holds, and keeps ready on each device. A part is read when first needed."""

import logging
from dataclasses import asdict, replace
from functools import cached_property
from typing import Any

from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.families import Family
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.pairs import Pairs
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.core.sources import Queries, Sources
from gpu_cmsearch.io.results.catalogue import Catalogue
from gpu_cmsearch.io.store import Store
from gpu_cmsearch.networks.build import build_networks
from gpu_cmsearch.profiles.matching import Profiles, make_profiles
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.search.index import Index, derive, deriving_seconds, for_profiles, for_structures
from gpu_cmsearch.search.labelling import labelled_nodes
from gpu_cmsearch.search.members import Members
from gpu_cmsearch.search.searcher import Searcher
from gpu_cmsearch.search.sequences import SequenceEntry
from gpu_cmsearch.similarity.comparisons import Comparisons, Work, as_queries, compare_all
from gpu_cmsearch.similarity.copies import find_copies
from gpu_cmsearch.similarity.matching import Subjects
from gpu_cmsearch.similarity.residue_numbers import in_sequence_numbering, with_sequence_ranges
from gpu_cmsearch.similarity.sequence import Comparer
from gpu_cmsearch.similarity.spelling import Spelt, spell_chains

logger = logging.getLogger(__name__)


class Contents:
    """A cache that is missing or stale is made again in memory by the caller's `work`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._made: Comparisons | None = None
        self._sources: Sources | None = None
        self._distinct: Sources | None = None
        self._members: Members | None = None
        self._spelt: Spelt | None = None
        self._index: Index | None = None
        self._subjects: Subjects | None = None
        self._material: Material | None = None
        self._profiles: Profiles | None = None
        self._catalogue: Catalogue | None = None
        self._indexes: dict[tuple[Options, str | None, bool, bool], Index] = {}
        self._searchers: dict[tuple[Index, str], Searcher] = {}
        self._entries: dict[tuple[Subjects, str], SequenceEntry] = {}

    @cached_property
    def record(self) -> Record:
        return self.store.record()

    @cached_property
    def options(self) -> Options:
        return self.store.settings()

    @cached_property
    def ids(self) -> list[str]:
        return self.store.column("ids")

    @cached_property
    def copies(self) -> Copies:
        return self.store.copies() or find_copies(self.record.given, self.options.preset)

    @cached_property
    def sequences(self) -> list[str]:
        return self.store.column("sequences")

    @cached_property
    def residues(self) -> list[str]:
        """Each protein's sequence, or else its chain's."""
        both = self.sequences, self.store.column("chains/sequences")
        return [sequence or seen for sequence, seen in zip(*both, strict=True)]

    def catalogue(self, work: Work) -> Catalogue:
        if self._catalogue is None:
            labels, descriptions = map(self.store.column, ("labels", "descriptions"))
            labels = self.copies.shared(labels)
            labelled, names = (
                labelled_nodes(self.index(work).networks, labels),
                self.store.group_names(),
            )
            self._catalogue = Catalogue(self.ids, labels, descriptions, labelled, names)
        return self._catalogue

    def comparisons(self, work: Work) -> Comparisons:
        self._made = made = self._made or self.store.comparisons()
        if not made.cover(record := self.record):
            self._say_stale("comparisons")
            self._made = compare_all(
                record, self.copies, record, made, Comparer(*work), self.spelt(work), work
            )
        return self._made

    def sources(self, work: Work) -> Sources:
        if self._sources is None:
            self._sources = in_sequence_numbering(
                self.comparisons(work).added_to(self.record.given)
            )
        return self._sources

    def distinct(self, work: Work) -> Sources:
        if self._distinct is None:
            self._distinct = self.sources(work).distinct()
        return self._distinct

    def members(self, work: Work) -> Members | None:
        """Return None if there are no copies."""
        if self._members is None and self.copies.any:
            weighting = self.index(work).networks.weighting
            self._members = Members(self.copies, self.ids, self.sequences, weighting)
        return self._members

    def spelt(self, work: Work) -> Spelt:
        """Return the leaders' chains, ready to be compared with. There may be none."""
        self._spelt = self._spelt or self.store.spelt()
        if self._spelt is None:
            chains = self.copies.of_leaders(self.record.given.chains, None)
            self._spelt = spell_chains(chains, work.progress)
        return self._spelt

    def index(self, work: Work) -> Index:
        self._index = self._index or self.store.index()
        if self._index is None:
            self._say_stale("networks and E-values")
            self._index = _derive(self.distinct(work), self.options, work)
        return self._index

    def renumbered(self, hits: Pairs) -> Pairs:
        """Number queries' structure hits as their targets' sequences are."""
        texts = self.store.column("chains/sequences"), self.sequences
        return with_sequence_ranges(hits, *texts)

    def has_sequences(self) -> bool:
        return any(self.sequences)

    def subjects(self, work: Work) -> Subjects:
        """Return the sequences, ready to be searched."""
        self._subjects = self._subjects or self.store.backgrounds()
        if self._subjects is None:
            if not self.has_sequences():
                raise InputError(
                    "The database holds no sequences to compare FASTA queries with. Build it with "
                    "--sequences, or give the queries as a table of hits."
                )
            self._say_stale("sequences' backgrounds")
            self._subjects = Comparer(*work).subjects(self.copies.of_leaders(self.sequences, ""))
        return self._subjects

    def profiles(self, work: Work) -> Profiles | None:
        found = self.searched(work) if self.options.profiles and self.has_sequences() else None
        return found if isinstance(found, Profiles) else None

    def material(self, work: Work) -> Material:
        if self._material is None:
            given = self.distinct(work), self.spelt(work), work.runner, work.backend
            self._material = Material.of(*given)
        return self._material

    def searched(self, work: Work) -> Subjects:
        """Return what sequences are searched against: the profiles, unless it is built without."""
        if not self.options.profiles:
            return self.subjects(work)
        self._profiles = self._profiles or self.store.profiles()
        if self._profiles is None:
            if not self.has_sequences():
                return self.subjects(work)
            self._say_stale("profiles")
            sources, weighting = self.distinct(work), self.index(work).networks.weighting
            device = get_backend(work.backend, deriving_seconds(sources, profiles=True))
            self._profiles = make_profiles(
                sources, self.material(work), weighting, device, for_alignments=True
            )
        return self._profiles

    def index_for(self, batch: Queries, options: Options, work: Work) -> Index:
        """Return an index whose E-values hold for these queries and options."""
        index, lacking = self.index(work), None
        if (space := index.networks.space) is not None and batch.embeddings is None:
            lacking = "embeddings"
        elif space is not None and any(space.sequences) and not any(batch.sequences):
            lacking = "sequences"
        key = options, lacking, batch.structure_hits is not None, batch.by_profile
        if key not in self._indexes:
            copies = self.copies if self.copies.any else None
            self._indexes[key] = replace(self._fitted(*key, work), options=options, copies=copies)
        return self._indexes[key]

    def _fitted(
        self, options: Options, lacking: str | None, structures: bool, profiles: bool, work: Work
    ) -> Index:
        index, ours, theirs = self.index(work), self.options.settings(), options.settings()
        if lacking:
            logger.warning("The queries have no %s: fitting E-values without them.", lacking)
        elif (ours.sylvester, ours.external) != (theirs.sylvester, theirs.external):
            logger.info("Fitting E-values for these settings, which `build` can store.")
        elif not (structures or profiles):
            return index
        elif structures and (ranker := self.store.structure_ranker()):
            return Index(options, index.networks.for_structures, ranker)
        elif profiles and (ranker := self.store.profile_ranker()):
            return Index(options, index.networks.for_profiles, ranker)
        else:
            self._say_stale(f"E-values of {'structures' if structures else 'profiles'}")
        sources = self.distinct(work)
        if lacking:
            blank: Any = [""] * len(self.ids) if lacking == "sequences" else None
            sources = replace(sources, **{lacking: blank})
        if not (structures or profiles):
            return _derive(sources, options, work)
        networks = build_networks(sources, options) if lacking else index.networks
        device = get_backend(work.backend, deriving_seconds(sources, profiles))
        if profiles:
            material = self.material(work)
            return for_profiles(sources, networks, options, material, device, work.progress)
        compared = as_queries(self.record, self.comparisons(work), self.spelt(work), work)
        return for_structures(sources, networks, options, compared, device, work.progress)

    def searcher(self, index: Index, device: Backend) -> Searcher:
        if (key := (index, device.name)) not in self._searchers:
            self._searchers[key] = Searcher(index, device)
        return self._searchers[key]

    def entry(self, subjects: Subjects, backend: str, work: Work) -> SequenceEntry:
        if (key := (subjects, backend)) not in self._entries:
            domains = self.index(work).networks.domains
            self._entries[key] = SequenceEntry(subjects, domains, backend, self.members(work))
        return self._entries[key]

    def describe(self) -> dict[str, dict[str, Any]]:
        """Check the whole file, and return its facts, section by section. Nothing is made again."""
        store, program = self.store, self.store.verify()
        sources = store.comparisons().added_to(self.record.given)
        facts = {
            "path": str(store.path),
            "format version": store.version,
            "written by": program,
            "proteins": len(sources),
            **({"groups": copies.count} if (copies := store.copies()) else {}),
            **({"largest group": int(copies.sizes.max())} if copies else {}),
            "with a sequence": int(sources.has_sequence.sum()),
            "with a structure": int(sources.has_structure.sum()),
            "stored sequences": sum(map(bool, sources.sequences)),
            "stored coordinates": sum(map(bool, sources.chains)),
            "stored structure letters": sum(map(bool, sources.letters)),
            "stored alignments": sum(isinstance(s, Family) for s in sources.sequences),
            "labels": sum(map(bool, sources.labels)),
            **{f"sequence hits ({t.kind})": len(t) for t in sources.sequence_pairs},
            **{f"structure hits ({t.kind})": len(t) for t in sources.structure_pairs},
        }
        if (index := store.index()) is not None:
            facts["sequence edges"] = index.networks.gamma.nnz // 2
            facts["structure edges"] = index.networks.delta.nnz // 2
            facts["links"] = index.networks.links.nnz
            facts["held-out queries"] = index.ranker.queries
            facts["E-values of tables"] = index.ranker.check()
        for what, ranker in (
            ("FASTA", store.profile_ranker()),
            ("structures", store.structure_ranker()),
        ):
            if ranker is not None:
                facts[f"E-values of {what}"] = ranker.check()
        if store.stale:
            facts["stale, until `upgrade`"] = ", ".join(store.stale)
        settings = {
            k.replace("_", " "): v for k, v in asdict(self.options).items() if v is not None
        }
        inputs = {
            f"{number}. {given.role}": f"{given.name}  sha256 {given.sha256 or 'unknown'}"
            for number, given in enumerate(self.record.inputs, 1)
        }
        return {"Database": facts, "Settings": settings, "Inputs": inputs}

    def _say_stale(self, what: str) -> None:
        logger.info(
            "Making the %s again. To store them, run `gpu-cmsearch upgrade %s`.",
            what,
            self.store.path,
        )


def _derive(sources: Sources, options: Options, work: Work) -> Index:
    device = get_backend(work.backend, deriving_seconds(sources))
    return derive(sources, options, device, work.progress)
