from pathlib import Path
from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import open_output, show_progress
from gpu_cmsearch.core.choices import BackendName
from gpu_cmsearch.runtime.atomic import check_output


def command(
    structures: Annotated[
        list[Path], typer.Argument(metavar="STRUCTURES...", help="Files, folders or archives.")
    ],
    labels: Annotated[
        list[Path], typer.Option(help="SCOP, CATH or ECOD codes to train on. May be repeated.")
    ],
    output: shared.OutputOption = None,
    seed: shared.SeedOption = 0,
    backend: shared.BackendOption = BackendName.AUTO,
) -> None:
    """Have an SVM call each pair of structures similar, unknown or dissimilar.

    The table is model-labelled. calibrate and evaluate take it as --relations.

    \b
    Example:
      gpu-cmsearch label pdb/ --labels scop.tsv -o relations.tsv
    """
    from gpu_cmsearch.calibration.labeller import label_pairs
    from gpu_cmsearch.database.inputs import load_labels, load_structures
    from gpu_cmsearch.io.foldseek import with_parts
    from gpu_cmsearch.io.relations import relation_lines

    if output is not None:
        check_output(output, (*with_parts(structures), *labels))
    codes = load_labels(labels).codes
    with show_progress(bars=output is not None) as progress:
        chains = load_structures(structures, progress)
        blocks = label_pairs(chains, codes, seed=seed, backend=backend, progress=progress)
        with open_output(output) as file:
            file.writelines(text.encode() for text in relation_lines(blocks))
