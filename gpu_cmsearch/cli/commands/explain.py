from pathlib import Path
from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.core.choices import BackendName
from gpu_cmsearch.runtime.atomic import check_output


def command(
    database: shared.DatabasePath,
    queries: shared.QueriesPath,
    query: Annotated[str, typer.Argument(metavar="QUERY", help="The id of one of the queries.")],
    target: Annotated[str, typer.Argument(metavar="TARGET", help="The id of a structure.")],
    paths: Annotated[int, typer.Option(min=1, help="The most paths shown.")] = 5,
    plot: Annotated[
        Path | None, typer.Option("--plot", "-o", help="Also draw them, as PNG, PDF or SVG.")
    ] = None,
    columns: shared.Columns = None,
    score: shared.Score = None,
    id_map: shared.IdMap = None,
    embeddings: shared.Embeddings = None,
    backend: shared.BackendOption = BackendName.AUTO,
) -> None:
    """Show the paths that carry a hit.

    \b
    Example:
      gpu-cmsearch explain db.h5 queries.fasta my_protein d1mbaa_ --plot paths.png
    """
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.io.foldseek import with_parts

    if plot is not None:
        check_output(plot, (database, *with_parts([queries]), id_map, embeddings))
    with Database.open(database) as opened:
        found = opened.explain(
            queries,
            query,
            target,
            paths=paths,
            backend=backend,
            columns=columns,
            score=score,
            id_map=id_map,
            embeddings=embeddings,
        )
    if plot is not None:
        from gpu_cmsearch.report.paths import plot_paths

        plot_paths(found, plot)
    if found.rank is None:
        print(f"{found.target} is not among the hits of {query}.")
    else:
        where = "" if found.region is None else " at residues {}-{}".format(*found.region)
        print(f"{found.target} is hit {found.rank} of {query}{where}, with E = {found.evalue:.3g}.")
    if not found.paths:
        print("No path leads there.")
        return
    print("\nShare  Strongest path through each direct hit, with edge weights")
    for path in found.paths:
        text, last = query, None
        for step in path.steps:
            if step.network != "link" or step.protein != last:
                text += f" -[{step.network} {step.weight:.2g}]-> {step.protein}"
            last = step.protein
        print(f"{path.share:5.0%}  {text}")
