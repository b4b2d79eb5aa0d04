"""`model`: from sequences to alignments and 3D models."""

from pathlib import Path
from typing import Annotated

import typer

from gpu_cmsearch.cli.console import note, show_progress
from gpu_cmsearch.cli.options import BackendOption, DatabasePath
from gpu_cmsearch.core.choices import BackendName
from gpu_cmsearch.modelling import MAX_EVALUE, TOP, Aligner


def command(
    database: DatabasePath,
    queries: Annotated[
        list[Path], typer.Argument(metavar="QUERIES...", help="FASTA; - is standard input.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="A new or empty folder.")
    ],
    top: Annotated[int, typer.Option(min=1, help="The most templates for a region.")] = TOP,
    max_evalue: Annotated[
        float, typer.Option(help="The largest E-value of a template.")
    ] = MAX_EVALUE,
    hhr: Annotated[
        list[Path] | None,
        typer.Option(help="Your own alignments: an .hhr file or a folder. May be repeated."),
    ] = None,
    natives: Annotated[
        list[Path] | None,
        typer.Option(help="The queries' true structures, to score by. May be repeated."),
    ] = None,
    aligner: Annotated[
        Aligner | None, typer.Option(help="Default: whichever promises the best model.")
    ] = None,
    backend: BackendOption = BackendName.AUTO,
) -> None:
    """Align each region of each query to its best templates, and build a model on each.

    DIR/models.tsv lists the models, each region's most promising first. A model's folder has its
    C-alphas as PDB, the alignment as FASTA and PIR, and a script for Modeller.

    \b
    Examples:
      gpu-cmsearch model db.h5 queries.fasta -o models
      gpu-cmsearch model db.h5 queries.fasta -o models --hhr hhsearch/ --natives pdb/
    """
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.database.modelling import predict
    from gpu_cmsearch.io.models import TABLE, check_folder, write_models

    check_folder(output)
    with Database.open(database) as opened, show_progress() as progress:
        predictions = predict(
            opened,
            queries,
            top=top,
            max_evalue=max_evalue,
            hhr=hhr,
            natives=natives,
            aligner=aligner,
            backend=backend,
            progress=progress,
        )
        written = write_models(output, predictions)
    note(
        f"Models: {written.models:,}. Queries: {written.queries:,}, {written.none:,} of them with "
        f"none. They are listed in {output / TABLE}."
    )
