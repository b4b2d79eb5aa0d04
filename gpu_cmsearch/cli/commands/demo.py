import logging
from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import note, print_table, show_progress
from gpu_cmsearch.core.choices import BackendName

_SHOWN = 8


def command(
    proteins: Annotated[
        int,
        typer.Option(min=100, max=5_000_000, help="In the database. Time grows with the square."),
    ] = 10_288,
    queries: Annotated[int, typer.Option(min=10, max=1_000_000, help="To search for.")] = 8_332,
    seed: shared.SeedOption = 0,
    backend: shared.BackendOption = BackendName.AUTO,
) -> None:
    """Search simulated sequences, at the size of the CMsearch paper. Needs no files."""
    from gpu_cmsearch.database.demo import MAX_EVALUE, demonstrate

    logging.getLogger("gpu_cmsearch").setLevel(logging.WARNING)
    note("Simulating, building and searching. The first run also compiles the kernels.")
    with show_progress() as progress:
        demo = demonstrate(proteins, queries, seed, backend, progress)
    print("The data is simulated: sequences and TM-scores of families, superfamilies and folds.\n")

    rows = demo.hits.slice(0, 5000).to_pylist()
    inferred = (
        row
        for row in rows
        if row["rank"] == _SHOWN - 2 and row["evalue"] <= MAX_EVALUE and not row["direct_evalue"]
    )
    query = next(inferred, rows[0])["query"]
    print(f"Best hits of {query}, whose true SCOP-style label is {demo.labels[query]}:")
    table = [
        [
            row["target"],
            demo.labels[row["target"]],
            row["via"] or "-",
            f"{row['evalue']:.2g}",
            "not found" if row["direct_evalue"] is None else f"{row['direct_evalue']:.2g}",
        ]
        for row in rows
        if row["query"] == query and 0 < row["rank"] <= _SHOWN
    ]
    print_table(["target", "true label", "via", "E-value", "direct search"], table, left=3)

    print(f"\nHits at E <= {MAX_EVALUE:g}, over all queries:")
    counts = {"BLOSUM62": demo.plain, "profiles": demo.direct, "gpu-cmsearch": demo.propagated}
    table = [[name, *(f"{count:,}" for count in pair)] for name, pair in counts.items()]
    print_table(["", "same superfamily", "another fold"], table)
    gain = demo.propagated[0] / max(demo.plain[0], 1)
    print(f"That is {gain:.1f} times as many homologs as by BLOSUM62.\n")
    print(
        f"Searched {queries:,} sequences against {proteins:,} proteins in "
        f"{demo.search_seconds:.2f} s with {demo.device.name} on {demo.device.describe()}. "
        f"Building took {demo.build_seconds:.1f} s."
    )
