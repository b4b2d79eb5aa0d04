from pathlib import Path
from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import note, show_progress
from gpu_cmsearch.core.choices import BackendName, Preset, Solver

Spread = Annotated[
    float | None,
    typer.Option(help="How far scores spread among sequences (alpha) or structures (beta)."),
]
Threshold = Annotated[float | None, typer.Option(help="Keep every edge of at least this weight.")]


def command(
    database: Annotated[Path, typer.Argument(metavar="DB", help="The file to write.")],
    sequence_hits: shared.SequenceHits = None,
    structure_hits: shared.StructureHits = None,
    sequences: shared.Sequences = None,
    structures: shared.Structures = None,
    structure_letters: shared.StructureLetters = None,
    alignments: shared.AlignmentsOption = None,
    labels: shared.LabelsOption = None,
    links: shared.LinksOption = None,
    id_map: shared.IdMap = None,
    embed: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Also compare by this ESM-2 model: a hub NAME[@REVISION] or a folder.",
        ),
    ] = None,
    embeddings: shared.Embeddings = None,
    columns: shared.Columns = None,
    score: shared.Score = None,
    sequence_columns: shared.SideColumns = None,
    structure_columns: shared.SideColumns = None,
    sequence_score: shared.SideScore = None,
    structure_score: shared.SideScore = None,
    preset: Annotated[
        Preset, typer.Option(help="paper: the CMsearch paper's weights, solver and joint queries.")
    ] = Preset.SENSITIVE,
    solver: Annotated[Solver | None, typer.Option(help="In place of the preset's.")] = None,
    alpha: Spread = None,
    beta: Spread = None,
    neighbours: Annotated[int | None, typer.Option(help="Edges kept for each protein.")] = None,
    sequence_threshold: Threshold = None,
    structure_threshold: Threshold = None,
    joint: Annotated[
        bool | None, typer.Option("--joint/--no-joint", help="Fit E-values for joint searches.")
    ] = None,
    profiles: shared.ProfilesOption = None,
    backend: shared.BackendOption = BackendName.AUTO,
    scheduler: shared.SchedulerOption = None,
) -> None:
    """Make a database from hit tables, FASTA or structure files.

    \b
    Examples:
      gpu-cmsearch build db.h5 --sequences db.fasta --structures pdb/
      gpu-cmsearch build db.h5 --sequence-hits all.tblout --structure-hits tm.tsv
    """
    inputs = {name: value for name, value in locals().items() if name != "database"}
    from gpu_cmsearch.database import Database

    with (
        show_progress() as progress,
        Database.build(database, **inputs, progress=progress) as built,
    ):
        note(f"Wrote {database}, with {len(built):,} proteins.")
