"""Carries the user's alignments over to the residues of the queries and the templates."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.align.posterior import same_residues
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import positions
from gpu_cmsearch.core.ids import examples, join_ids
from gpu_cmsearch.modelling.aligners import Given
from gpu_cmsearch.modelling.templates import Library

logger = logging.getLogger(__name__)

_UNKNOWN_CONFIDENCE = 0.8  # For a column to which the report gives none.


class Reported(NamedTuple):
    """One alignment.

    Attributes:
        probability: Of homology, from 0 to 1.
        rows: The query's and the template's, in upper case with `-` for gaps.
        starts: The residues before each row.
        confidence: A digit for each column, or a space where the report has none.
    """

    query: str
    template: str
    probability: float
    rows: tuple[str, str]
    starts: tuple[int, int]
    confidence: str


def by_pair(
    reported: Iterable[Reported], queries: list[str], proteins: list[str]
) -> Mapping[str, Mapping[int, list[Reported]]]:
    """Group alignments by the query's id and the template's number. Some must name both."""
    rows = list(reported)
    asked = sorted({row.query for row in rows})
    listed = sorted({row.template for row in rows})
    query = dict(zip(asked, join_ids(asked, queries), strict=True))
    number = dict(zip(listed, positions(proteins, join_ids(listed, proteins)), strict=True))
    known = set(queries)
    usable = [row for row in rows if query[row.query] in known and number[row.template] >= 0]
    if rows and not usable:
        raise InputError(
            "No .hhr alignment is of one of the queries to a protein of the database. They align "
            f"{examples(asked)} to {examples(listed)}."
        )
    logger.info(
        "%s of %s .hhr alignments are of a query to a protein of the database.",
        f"{len(usable):,}",
        f"{len(rows):,}",
    )
    groups: dict[str, dict[int, list[Reported]]] = defaultdict(lambda: defaultdict(list))
    for row in usable:
        groups[query[row.query]][int(number[row.template])].append(row)
    return groups


def own_alignments(
    reported: Mapping[int, list[Reported]],
    query: str,
    residues: NDArray,
    template: int,
    library: Library,
) -> list[Given]:
    """Return a query's alignments with a template, as far as they pair some of its residues."""
    protein, found = library.protein(template), []
    for row in reported.get(protein, ()):
        if whole := carry_over(row, query, library.sequence(protein)):
            kept, places = library.residues(template), whole.alignment[residues]
            alignment = np.where(np.isin(places, kept), np.searchsorted(kept, places), -1)
            if (alignment >= 0).any():
                own = alignment.astype(np.int32), whole.probability, whole.confidence[residues]
                found.append(Given(*own))
    return found


def carry_over(reported: Reported, query: str, template: str) -> Given | None:
    """Find the aligned residues in the two sequences, or warn if they are not there.

    A profile is usually of the whole protein, while a chain lacks the residues that were not seen.
    """
    ours, theirs = map(_locate, reported.rows, reported.starts, (query, template))
    paired = (ours >= 0) & (theirs >= 0)
    if not paired.any():
        logger.warning(
            "Left out an .hhr alignment of %s to %s: its residues are not theirs.", *reported[:2]
        )
        return None
    digits = np.array(
        [(int(c) + 1) / 10 if c.isdecimal() else _UNKNOWN_CONFIDENCE for c in reported.confidence]
    )
    alignment, confidence = np.full(len(query), -1, np.int32), np.zeros(len(query), np.float32)
    alignment[ours[paired]], confidence[ours[paired]] = theirs[paired], digits[paired]
    return Given(alignment, reported.probability, confidence)


def _locate(row: str, start: int, sequence: str) -> NDArray[np.intp]:
    """Return the place in `sequence` of each column's residue, or -1."""
    residues, places = row.replace("-", ""), np.full(len(row), -1)
    places[np.array(list(row)) != "-"] = (
        np.arange(start, start + len(residues))
        if start >= 0 and sequence.startswith(residues, start)
        else same_residues(residues, sequence)
    )
    return places
