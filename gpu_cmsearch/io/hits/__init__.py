"""Readers of search tools' output. `read_hits` tells the format from the content."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Hits, merge
from gpu_cmsearch.core.limits import MAX_PROTEINS
from gpu_cmsearch.io import resaved
from gpu_cmsearch.io.hits import hhr, hmmer, table, tmalign
from gpu_cmsearch.io.hits.aligned import with_ties_settled
from gpu_cmsearch.io.hits.columns import Reading, Request, Side
from gpu_cmsearch.io.text import open_text

logger = logging.getLogger(__name__)


def read_hits(
    paths: Sequence[Path],
    *,
    side: Side,
    columns: str | None = None,
    score: str | None = None,
    evalues: bool = True,
) -> list[Hits]:
    """Read hit files, pipes or folders of files. Return one `Hits` for each kind of value.

    Rows are as in the files, self hits and repeated pairs included. docs/reference.md has the
    formats.

    Args:
        side: What was compared. It decides which value is taken where a file has several.
            Only tables of structure hits have their alignments read, into `pieces`.
        columns: The columns of tables that do not name theirs, in the tool's own names.
        score: The column to use, what it means, or both as `COLUMN=MEANING`.
        evalues: Where a sequence hit's value is something else, keep its E-value in `reported`.
    """
    request = Request(side, columns, score, evalues and side == "sequence")
    groups: dict[tuple[str, str], list[tuple[Path, Hits]]] = defaultdict(list)
    bad_rows, example = 0, ""
    for path in _files(paths):
        hits, form, column, bad_lines = _read(path, request)
        groups[form, column].append((path, hits))
        if len(bad_lines):
            bad_rows += len(bad_lines)
            example = example or f"{path}, line {bad_lines[0]}"
    for (form, column), files in groups.items():
        source = files[0][0] if len(files) == 1 else f"{len(files):,} files"
        rows = sum(len(hits) for _, hits in files)
        logger.info("Read %s rows from %s (%s; %s).", f"{rows:,}", source, form, column)
    if bad_rows:
        logger.warning(
            "Kept %s without an alignment, as it is malformed or does not span the row's ranges. "
            "See %s.",
            "1 hit" if bad_rows == 1 else f"{bad_rows:,} hits",
            example,
        )
    tables = [hits for files in groups.values() for _, hits in files]
    merged = merge([hits for hits in tables if hits.ids] or tables[:1])
    if any(len(hits.ids) > MAX_PROTEINS for hits in merged):
        raise LimitError(f"The {side} hits name more than {MAX_PROTEINS:,} proteins.")
    return [with_ties_settled(hits) for hits in merged]


def _files(paths: Sequence[Path]) -> Iterator[Path]:
    for path in map(Path, paths):
        if not path.is_dir():
            yield path
            continue
        inside = [
            file
            for file in sorted(path.rglob("*"))
            if not file.is_dir() and not any(p[0] == "." for p in file.relative_to(path).parts)
        ]
        if not inside:
            raise InputError(f"The folder {path} has no files.")
        yield from inside


def _read(path: Path, request: Request) -> Reading:
    text = open_text(path)
    repair = resaved.of_report(text.head)
    head = list(map(repair, text.head)) if repair else []
    for reader in (hmmer, hhr, tmalign):
        if repair and reader.recognises(head):
            resaved.apply(text, repair)
        if reader.recognises(text.head):
            resaved.single_space(text)
            return reader.read(text, request)
    resaved.restore_table(text)
    return table.read(text, request)
