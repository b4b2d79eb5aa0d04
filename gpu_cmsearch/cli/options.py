"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gpu_cmsearch.core.choices import BackendName

DatabasePath = Annotated[Path, typer.Argument(metavar="DB", help="A database made by `build`.")]
BackendOption = Annotated[
    BackendName,
    typer.Option(help="Where to compute: auto takes a working GPU if the job repays it."),
]
SchedulerOption = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Spread the work over this Dask scheduler's workers."),
]
JsonOption = Annotated[Path | None, typer.Option("--json", help="Also write the results as JSON.")]
SeedOption = Annotated[int, typer.Option(min=0, help="Seed of the random choices.")]
OutputOption = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write here instead of to standard output.")
]
QueriesPath = Annotated[
    Path, typer.Argument(metavar="QUERIES", help="FASTA, or a table of hits; - is standard input.")
]
QueryPaths = Annotated[
    list[Path],
    typer.Argument(
        metavar="QUERIES...",
        help="FASTA, alignments, HMMs, structures, or tables of hits; - is standard input.",
    ),
]


def _files(text: str) -> Any:
    return typer.Option(metavar="PATH", help=f"{text} A file or a folder; may be repeated.")


SequenceHits = Annotated[list[Path] | None, _files("All-against-all sequence hits.")]
StructureHits = Annotated[list[Path] | None, _files("All-against-all structure hits.")]
Structures = Annotated[
    list[Path] | None, _files("PDB, mmCIF, their archives or a Foldseek database.")
]
Sequences = Annotated[
    list[Path] | None,
    typer.Option(help="FASTA, compared here if no table has them. May be repeated."),
]
StructureLetters = Annotated[
    list[Path] | None,
    typer.Option(
        metavar="FASTA",
        help="3Di letters, for better profiles; or a Foldseek database. May be repeated.",
    ),
]
AlignmentsOption = Annotated[
    list[Path] | None, _files("The proteins' alignments or HMMs, for better profiles; or archives.")
]
ProfilesOption = Annotated[
    bool | None,
    typer.Option(
        "--profiles/--no-profiles", help="Search sequences against profiles, or by BLOSUM62."
    ),
]
LabelsOption = Annotated[
    list[Path] | None,
    typer.Option(help="SCOP, CATH or ECOD codes, or their names. May be repeated."),
]
LinksOption = Annotated[
    Path | None, typer.Option(help="Sequence, structure and weight of links other than same-id.")
]
IdMap = Annotated[Path | None, typer.Option(help="Two columns: another name, and the id it means.")]
Columns = Annotated[
    str | None, typer.Option(help="The columns of a table with no header, in the tool's own names.")
]
Score = Annotated[
    str | None,
    typer.Option(
        help="The column to use; what it means (evalue, pvalue, tmscore, prob, percent, score, "
        "lol); or COLUMN=MEANING."
    ),
]
SideColumns = Annotated[str | None, typer.Option(help="--columns for one side.")]
SideScore = Annotated[str | None, typer.Option(help="--score for one side.")]
Embeddings = Annotated[
    Path | None, typer.Option(help="Precomputed language-model embeddings, as HDF5 or .npz.")
]
