"""What the commands that report share: options, the files that they write, and their numbers."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.runtime.atomic import check_output

if TYPE_CHECKING:
    from gpu_cmsearch.evaluation.summary import Estimate
    from gpu_cmsearch.report.figure import Figures

SHOWN_EVALUES = (0.01, 0.1, 1, 10)


class Unlisted(StrEnum):
    UNKNOWN = "unknown"
    DISSIMILAR = "dissimilar"


RelationsOption = Annotated[
    Path | None,
    typer.Option(help="Rows of two ids and similar, dissimilar or unknown, as label writes."),
]
UnlistedOption = Annotated[
    Unlisted, typer.Option(help="What the pairs missing from --relations are.")
]
TruthLabels = Annotated[
    Path | None, typer.Option(help="SCOP, CATH or ECOD codes to judge by. No method sees them.")
]
TmThresholds = Annotated[
    list[float] | None,
    typer.Option(
        "--tm-threshold", help="Homologs have a TM-score above this. May be repeated. Default: 0.6."
    ),
]
PresetOverride = Annotated[
    Preset | None, typer.Option(help="Use this preset's settings in place of the database's.")
]
PlotsOption = Annotated[Path | None, typer.Option(help="A folder for figures.")]


def check_outputs(
    files: Iterable[Path | None],
    plots: Path | None,
    stems: Iterable[str],
    inputs: Sequence[Path | None],
) -> None:
    """Make the folder of figures, and refuse outputs that clash with each other or an input."""
    outputs = [path for path in files if path]
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        outputs += [plots / f"{stem}.png" for stem in stems]
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise InputError("Two outputs have the same name.")
    for path in outputs:
        check_output(path, inputs)


def save(result: object, json: Path | None, plots: Path | None, figures: "Figures") -> None:
    """Write what was asked for. `figures` is not read unless there is a folder for them."""
    from gpu_cmsearch.io.report import write_json
    from gpu_cmsearch.report.figure import save_figure

    if json:
        write_json(json, result)
    if plots:
        for stem, figure in figures:
            save_figure(figure, plots / f"{stem}.png")


def number(value: float, form: str = ".3f") -> str:
    """Format a figure, or a dash where there is none."""
    return "-" if math.isnan(value) else format(value, form)


def interval(estimate: "Estimate", form: str = ".3f") -> str:
    """Format a figure with its interval."""
    if math.isnan(estimate.value):
        return "-"
    return f"{estimate.value:{form}} [{estimate.low:{form}}, {estimate.high:{form}}]"
