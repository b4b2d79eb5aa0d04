"""Runs one search: reads its queries, and ranks them here or on a cluster."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, cast

import numpy as np

from gpu_cmsearch.core.choices import Format
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.families import has_relatives
from gpu_cmsearch.core.ids import examples
from gpu_cmsearch.core.limits import MAX_PAGE_QUERIES
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Queries
from gpu_cmsearch.database.contents import Contents
from gpu_cmsearch.database.inputs import Several, as_sequences, as_structures, described_sequences
from gpu_cmsearch.database.queries import Asking, QueryEmbedder, QueryInput, read
from gpu_cmsearch.io.spool import Spool
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.runtime.scheduler import Scheduler, connect
from gpu_cmsearch.runtime.threads import behind
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.ranked import Ranked
from gpu_cmsearch.search.searcher import check_cuts
from gpu_cmsearch.search.sequences import block_sizes
from gpu_cmsearch.similarity.comparisons import Work

if TYPE_CHECKING:
    from gpu_cmsearch.runtime.cluster import Cluster

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Started:
    """A search whose input has been checked. There is at least one of its `blocks`.

    Attributes:
        descriptions: The queries', by id, if the format shows them.
    """

    blocks: Iterator[Ranked]
    descriptions: dict[str, str]
    contents: Contents
    index: Index
    device: Backend
    work: Work


@dataclass(frozen=True)
class Search:
    """The settings of `Database.stream`."""

    options: Options
    top: int
    max_evalue: float
    backend: str
    progress: Progress
    scheduler: "Scheduler | None" = None
    all_copies: bool = False

    def start(
        self, contents: Contents, queries: QueryInput, how: Asking, form: Format = Format.TSV
    ) -> Started:
        options, here = self.options, self._checked_backend()
        with ExitStack() as stack:
            cluster, subjects = stack.enter_context(connect(self.scheduler)), None
            work, descriptions = Work(here, None, self.progress, cluster), dict[str, str]()
            given = None if as_structures(queries) else as_sequences(queries)
            if given is not None and form == Format.HTML:
                queries = given = _for_page(given, descriptions)
            if given is None or options.joint or how.only is not None or how.embeddings is not None:
                batch = read(queries, how, options.joint, contents, work)
                _check_format(form, len(batch), all(batch.sequences))
                batches, count = iter([batch]), len(batch)
                device = device_for(contents, work, options, count, 0)
            else:
                spool = stack.enter_context(
                    closing(Spool(r[:2] for r in described_sequences(given)))
                )
                subjects, count = (
                    contents.searched(work._replace(backend=self.backend)),
                    spool.count,
                )
                residues = len(subjects.sequences.codes)
                device = device_for(contents, work, options, count, spool.residues * residues)
                parts = spool.blocks(*block_sizes(residues, device.block_scale))
                blocks = (Queries.of(part, options.profiles) for part in parts)
                batches = map(QueryEmbedder(contents, None, work).embedded, blocks)
            first = next(batches, Queries.of({}))
            if not options.profiles and any(map(has_relatives, first.sequences)):
                logger.warning("The database has no profiles, so only first rows are searched.")
            batches, index = chain([first], batches), contents.index_for(first, options, work)
            cuts = self.top, self.max_evalue, self.all_copies

            if cluster is None:
                if subjects is not None:
                    # With two blocks under way, the cores scan one while Python sees to the other.
                    compare = contents.entry(subjects, device.name, work)
                    batches = (
                        behind(compare, batches, 2) if device.xp is np else map(compare, batches)
                    )
                ranked = contents.searcher(index, device).rank(batches, *cuts)
                where = f"with {device.name} on {device.describe()}"
            else:
                from gpu_cmsearch.database.remote import Ranking

                members = None if subjects is None else contents.members(work)
                ranking = Ranking(index, subjects, members, self.backend, *cuts)
                ranked = ranking.run_on(cast("Cluster", cluster), batches, count)
                where = "on the Dask cluster"
            logger.info(
                "Searching %s %s.", "1 query" if count == 1 else f"{count:,} queries", where
            )
            ranked = _reported(ranked, count, self.progress, stack.pop_all())
            return Started(ranked, descriptions, contents, index, device, work)

    def _checked_backend(self) -> str:
        """Refuse what cannot work before anything is read, and return this computer's back end."""
        if self.scheduler is not None and self.options.joint:
            raise InputError(
                "A joint search is one problem, which cannot be split over a cluster: leave out "
                "--scheduler, or give --no-joint."
            )
        check_cuts(self.top, self.max_evalue)
        # With a cluster, this computer needs no GPU.
        here = "auto" if self.scheduler is not None and self.backend == "cupy" else self.backend
        get_backend(here, 0)
        return here


def device_for(
    contents: Contents, work: Work, options: Options, queries: int, cells: float
) -> Backend:
    """Choose by the CPU's estimated time for a search, of which a cluster leaves none here."""
    networks = contents.index(work).networks
    entries, size = networks.gamma.nnz + networks.delta.nnz, contents.copies.count
    seconds = costs.aligning(cells) + costs.propagating(queries, entries, options.solver, size)
    return get_backend(work.backend, 0 if work.mapper else seconds)


def _check_format(form: Format, count: int, with_sequences: bool) -> None:
    if form == Format.HTML and count > MAX_PAGE_QUERIES:
        raise LimitError(
            f"A page holds at most {MAX_PAGE_QUERIES:,} queries: search fewer at a time, or choose "
            "another format."
        )
    if form in (Format.BLAST, Format.ALIGNMENTS) and not with_sequences:
        raise InputError(
            f"The format {form} needs the queries' sequences, which a table of hits lacks: give "
            "FASTA or structures."
        )


def _for_page(given: Several, descriptions: dict[str, str]) -> dict[str, str]:
    """Read sequences, and fill in their descriptions."""
    sequences = {}
    for name, sequence, description in described_sequences(given):
        sequences[name], descriptions[name] = sequence, description
        _check_format(Format.HTML, len(sequences), True)
    return sequences


def _reported(
    blocks: Iterator[Ranked], count: int, progress: Progress, held: ExitStack
) -> Iterator[Ranked]:
    """Pass the blocks on, and then close what is `held` for them."""
    missed, some = 0, list[str]()
    with held:
        for hits in blocks if count else [Ranked.nobody()]:
            found = np.bincount(hits.owners[hits.region], minlength=len(hits.ids))
            missed += int((found == 0).sum())
            some = some[:4] + [hits.ids[i] for i in np.flatnonzero(found == 0)[:4]]
            yield hits
            progress("Searching", hits.first + len(hits.ids), count)
    if missed:
        logger.info("No hit for %s of the queries: %s.", f"{missed:,}", examples(some))
