from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import open_output, show_progress
from gpu_cmsearch.core.choices import BackendName, Format, Solver
from gpu_cmsearch.runtime.atomic import check_output


def command(
    database: shared.DatabasePath,
    queries: shared.QueryPaths,
    output: shared.OutputOption = None,
    format: Annotated[
        Format,
        typer.Option(help="Hits, a row a domain, BLAST's 12 columns, text to read, or a web page."),
    ] = Format.TSV,
    top: Annotated[int, typer.Option(min=1, help="The most hits for a region of a query.")] = 100,
    max_evalue: Annotated[
        float | None,
        typer.Option(help="The largest E-value listed. Default: 10, or 0.1 for domains."),
    ] = None,
    all_copies: Annotated[
        bool, typer.Option("--all-copies", help="List every near-identical entry, not the best.")
    ] = False,
    joint: Annotated[
        bool | None,
        typer.Option("--joint/--no-joint", help="Put the queries in the network together."),
    ] = None,
    solver: Annotated[Solver | None, typer.Option(help="In place of the database's.")] = None,
    columns: shared.Columns = None,
    score: shared.Score = None,
    id_map: shared.IdMap = None,
    embeddings: shared.Embeddings = None,
    backend: shared.BackendOption = BackendName.AUTO,
    scheduler: shared.SchedulerOption = None,
) -> None:
    """Find each query's domains, and their homologs among the database's structures.

    The table is tab-separated, with each region's best hit first. A query with no hit has one row,
    of rank 0.

    \b
    Examples:
      gpu-cmsearch search db.h5 queries.fasta
      gpu-cmsearch search db.h5 proteome.fasta --format domains
      gpu-cmsearch search db.h5 family.a3m
      gpu-cmsearch search db.h5 query.pdb --format html -o hits.html
      gpu-cmsearch search db.h5 queries.tblout --max-evalue 0.01 -o hits.tsv
    """
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.database.inputs import paths_in
    from gpu_cmsearch.io.foldseek import with_parts
    from gpu_cmsearch.io.results.text import to_lines

    if output is not None:
        check_output(output, (database, *with_parts(paths_in(queries)), id_map, embeddings))
    with Database.open(database) as opened, show_progress(bars=output is not None) as progress:
        parts = opened.stream(
            queries,
            format=format,
            top=top,
            max_evalue=max_evalue,
            all_copies=all_copies,
            joint=joint,
            solver=solver,
            columns=columns,
            score=score,
            id_map=id_map,
            embeddings=embeddings,
            backend=backend,
            scheduler=scheduler,
            progress=progress,
        )
        with open_output(output) as file:
            if format in (Format.ALIGNMENTS, Format.HTML):
                file.writelines(part.encode() for part in parts)
            else:
                file.writelines(to_lines(parts, header=format != Format.BLAST))
