"""Turns ranked hits into what `search` gives in each format."""

import logging
from collections.abc import Iterator
from functools import partial

import pyarrow as pa

from gpu_cmsearch.core.choices import Format
from gpu_cmsearch.database.running import Started
from gpu_cmsearch.io.results.tables import blast_table, domain_table, hit_table

logger = logging.getLogger(__name__)


def formatted(form: Format, search: Started) -> Iterator[pa.RecordBatch] | Iterator[str]:
    """Return the record batches of a table, or the parts of a text."""
    blocks, contents, index, work = search.blocks, search.contents, search.index, search.work
    proteins = contents.catalogue(work)
    if form in (Format.TSV, Format.DOMAINS):
        return map(
            partial(hit_table if form == Format.TSV else domain_table, proteins=proteins), blocks
        )
    from gpu_cmsearch.search.alignments import HitAligner

    aligner = HitAligner(
        contents.residues,
        contents.profiles(work),
        index.networks.domains,
        contents.copies,
        search.device,
    )
    if form != Format.HTML and (lacking := aligner.lacking(index.networks.targets)):
        logger.warning("%s targets have no sequence, and so no alignment.", f"{lacking:,}")
    aligned = ((hits, aligner.align(hits)) for hits in blocks)
    if form == Format.BLAST:
        return (blast_table(hits, proteins, found) for hits, found in aligned)
    if form == Format.ALIGNMENTS:
        from gpu_cmsearch.io.results.alignments import alignment_text

        return (alignment_text(hits, proteins, found) for hits, found in aligned)
    from gpu_cmsearch.report.page import Page
    from gpu_cmsearch.search.routes import Routes

    name = contents.store.path.name
    return Page(name, proteins, contents.residues, search.descriptions, Routes(index)).text(aligned)
