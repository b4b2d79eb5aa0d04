from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import note, show_progress
from gpu_cmsearch.core.choices import BackendName


def command(
    database: shared.DatabasePath,
    sequence_hits: shared.SequenceHits = None,
    structure_hits: shared.StructureHits = None,
    sequences: shared.Sequences = None,
    structures: shared.Structures = None,
    structure_letters: shared.StructureLetters = None,
    alignments: shared.AlignmentsOption = None,
    labels: shared.LabelsOption = None,
    links: shared.LinksOption = None,
    id_map: shared.IdMap = None,
    embeddings: shared.Embeddings = None,
    columns: shared.Columns = None,
    score: shared.Score = None,
    sequence_columns: shared.SideColumns = None,
    structure_columns: shared.SideColumns = None,
    sequence_score: shared.SideScore = None,
    structure_score: shared.SideScore = None,
    backend: shared.BackendOption = BackendName.AUTO,
    scheduler: shared.SchedulerOption = None,
) -> None:
    """Extend a database, comparing only the new pairs.

    Tables should hold the new proteins' hits with the old ones and with each other.

    \b
    Example:
      gpu-cmsearch add db.h5 --structures new/
    """
    inputs = {name: value for name, value in locals().items() if name != "database"}
    from gpu_cmsearch.database import Database

    with Database.open(database) as opened, show_progress() as progress:
        added = opened.add(**inputs, progress=progress)
        note(f"Wrote {database}, with {len(opened):,} proteins: {added:,} are new.")
