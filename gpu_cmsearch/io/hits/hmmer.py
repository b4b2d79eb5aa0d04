"""HMMER's `--tblout` and `--domtblout`, from phmmer, jackhmmer, hmmsearch and hmmscan."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.io.hits.cells import Layout, Lines, Part, collect
from gpu_cmsearch.io.hits.columns import Reading, Request, choose_value
from gpu_cmsearch.io.text import Block, Text
from gpu_cmsearch.runtime.threads import thread_map

_SEQUENCE_COLUMNS = ["target", "", "query", "", "E-value", "score"]
_DOMAIN_COLUMNS = ["target", "", "", "query", "", "", "E-value", "score", *[""] * 4, "i-Evalue"]
_DOMAIN_VALUES = 12, 13  # The domain's own E-value and score.
_DOMAIN_RANGES = (15, 16, 17, 18)  # In the model, then in the sequence.
_NOT_ROWS = r"#(?:\s|---)|\s*$"  # `#name` can be an id.
_HEADER = "# target name"
_ABOVE_HEADER = re.compile(r"# {20,}(--|-?$)")


def recognises(head: Sequence[str]) -> bool:
    """Tell whether a file that starts with these lines is a HMMER table."""
    return any(_ABOVE_HEADER.match(line) or _is_header(line) for line in head)


def _is_header(line: str) -> bool:
    return line.startswith(_HEADER) and " accession " in line


def read(text: Text, request: Request) -> Reading:
    """Read a table. The value is the whole sequence's unless `--score` asks for another."""
    start, header = next(((i, h) for i, h in enumerate(text.head, 1) if _is_header(h)), (0, ""))
    if not header:
        raise text.cut_short("HMMER's header is incomplete")
    if "hmmfrom" in header or "mdl from" in header:
        raise InputError(f"{text.path} is a table of nucleotide hits, not of protein hits.")
    domains = "tlen" in header
    names = _DOMAIN_COLUMNS if domains else _SEQUENCE_COLUMNS
    value = choose_value(text, names, request, native="evalue")
    layout = Layout(names.index("query"), 0, value, _DOMAIN_RANGES if domains else ())
    used = layout.used + [*_DOMAIN_VALUES] * domains
    comments: list[str] = []
    domain_scores = [np.zeros((2, 0))]

    def parse(block: Block) -> tuple[Part, Lines, NDArray[np.float64]]:
        lines = Lines.of(text, block).after(start - 1)
        if lines.any_starts_with(b"# \t\n"):
            lines = lines.without(_NOT_ROWS)
        cells = lines.split_on_spaces(used, 22 if domains else 18, free_text=True)
        own = [lines.to_numbers(cells[at], "a number") for at in _DOMAIN_VALUES if domains]
        return lines.to_part(cells, layout), lines, np.reshape(own, (2, len(own and own[0])))

    def parts() -> Iterator[Part]:
        for part, lines, scores in thread_map(parse, text.blocks):
            comments.extend(filter(None, lines.dropped))
            domain_scores.append(scores)
            yield part

    hits = collect(text, value.meaning.kind, parts())
    _check_runs(text, comments, domains)
    if domains:
        hits = _orient_ranges(text, hits, comments)
    if domains and value.name != "i-Evalue":
        hits = _by_domain(hits, *np.hstack(domain_scores))
    return Reading(hits, "HMMER --domtblout" if domains else "HMMER --tblout", str(value))


def _check_runs(text: Text, comments: Sequence[str], domains: bool) -> None:
    """Each of the runs that the file joins must be whole, and of one format."""
    headers = [line for line in comments if _is_header(line)]
    if comments[-1] != "# [ok]" or comments.count("# [ok]") < len(headers):
        raise text.cut_short("HMMER ends a complete table with '# [ok]', which is missing")
    if any(("tlen" in header) != domains for header in headers):
        raise InputError(f"{text.path} joins --tblout and --domtblout tables: keep them apart.")


def _orient_ranges(text: Text, hits: Hits, comments: Sequence[str]) -> Hits:
    """The query is the model, except in hmmscan. Only the file's last lines say which ran."""
    scans = {line.endswith("hmmscan") for line in comments if line.startswith("# Program:")}
    if len(scans) > 1:
        raise InputError(f"{text.path} joins tables of hmmscan and of a search: keep them apart.")
    if True in scans and hits.ranges is not None:
        return replace(hits, ranges=hits.ranges[:, [2, 3, 0, 1]])
    return hits


def _by_domain(hits: Hits, evalues: NDArray[np.float64], scores: NDArray[np.float64]) -> Hits:
    """Leave the whole sequence's value to its best domain, and give the others their own.

    Otherwise a stray weak domain would stand for the pair as often as the one that earned it.
    """
    if hits.ranges is None or not len(hits):
        return hits
    first = np.append(True, (np.diff(hits.query) != 0) | (np.diff(hits.target) != 0))
    pair = np.cumsum(first) - 1
    is_best = scores == np.fmax.reduceat(scores, np.flatnonzero(first))[pair]
    best = np.flatnonzero(first)
    rows = np.flatnonzero(is_best)
    best[pair[rows]] = rows
    sign, is_best = hits.kind.sign, best[pair] == np.arange(len(hits))
    own = np.maximum(evalues if sign > 0 else -scores, np.nextafter(sign * hits.value, np.inf))
    return replace(hits, value=np.where(is_best, hits.value, sign * own))
