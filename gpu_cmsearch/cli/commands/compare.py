"""`compare`: the exact solution against the paper's approximation."""

from typing import TYPE_CHECKING, Annotated

import typer

from gpu_cmsearch.cli import reports
from gpu_cmsearch.cli.console import print_table, show_progress
from gpu_cmsearch.cli.options import BackendOption, DatabasePath, JsonOption, SeedOption
from gpu_cmsearch.cli.reports import interval, number
from gpu_cmsearch.core.choices import BackendName, Solver

if TYPE_CHECKING:
    from gpu_cmsearch.evaluation import Comparison


def command(
    database: DatabasePath,
    alpha: Annotated[
        list[float] | None, typer.Option(help="May be repeated. Default: 0.5 and 0.9.")
    ] = None,
    beta: Annotated[
        list[float] | None, typer.Option(help="May be repeated. Default: 0.5, 0.9 and 0.97.")
    ] = None,
    solver: Annotated[
        list[Solver] | None,
        typer.Option(help="May be repeated. Default: all, but bartels-stewart only if quick."),
    ] = None,
    sample: Annotated[
        int, typer.Option(min=0, help="About how many queries to hold out; 0 for all.")
    ] = 1000,
    top: Annotated[int, typer.Option(min=1, help="The hits for overlap and correlation.")] = 100,
    labels: reports.TruthLabels = None,
    tm_threshold: reports.TmThresholds = None,
    preset: reports.PresetOverride = None,
    json: JsonOption = None,
    plots: reports.PlotsOption = None,
    seed: SeedOption = 0,
    backend: BackendOption = BackendName.AUTO,
) -> None:
    """Compare the solvers' time, memory, error, and the homologs that they find.

    \b
      gpu-cmsearch compare db.h5 --plots figures
      gpu-cmsearch compare db.h5 --alpha 0.5 --beta 0.9 --sample 0
    """
    from gpu_cmsearch.core.options import Options
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.report.comparison import FILE_STEMS, figures

    reports.check_outputs([json], plots, FILE_STEMS, [database, labels])
    with Database.open(database) as db, show_progress() as progress:
        result = db.compare(
            Options.of(preset) if preset else None,
            alphas=alpha,
            betas=beta,
            solvers=solver,
            sample=sample or None,
            top=top,
            labels=labels,
            tm_thresholds=tm_threshold,
            seed=seed,
            backend=backend,
            progress=progress,
        )
    _print_runs(result)
    _print_homologs(result)
    reports.save(result, json, plots, figures(result))


def _print_runs(result: "Comparison") -> None:
    print(
        f"{result.rows:,} held-out queries on {result.hardware}, against the solution of eq. 8.\n"
        f"Matched solvers run at half of each C. Overlap and Spearman: the top {result.top}.\n"
    )
    header = ["solver", "alpha", "beta", "seconds", "MiB", "residual", "error", "relative"]
    print_table(
        [*header, "overlap", "Spearman"],
        [
            [
                run.name,
                *map(str, (run.alpha, run.beta)),
                f"{run.seconds:.3f}",
                f"{run.peak_bytes / 2**20:,.1f}",
                *(f"{error:.1e}" for error in (run.residual, run.error, run.relative_error)),
                *map(number, (run.overlap, run.correlation)),
            ]
            for run in result.runs
        ],
    )


def _print_homologs(result: "Comparison") -> None:
    for by_truth in zip(*(point.reports for point in result.homologs), strict=True):
        print(
            f"\nTruth: {by_truth[0].truth} ({by_truth[0].with_homolog:,} queries with a homolog). "
            "Brackets hold 95% bootstrap intervals.\n"
        )
        print_table(
            ["solver", "alpha", "beta", "AUPRC", "less that of exact", "top hit", "recall at 100"],
            [
                [
                    name,
                    *map(str, (point.alpha, point.beta)),
                    number(found["auprc"].value, ".4f"),
                    "" if name == Solver.EXACT else interval(found["auprc_difference"], "+.4f"),
                    *(number(found[key].value) for key in ("top_hit", "recall@100")),
                ]
                for point, report in zip(result.homologs, by_truth, strict=True)
                for name, found in report.methods.items()
            ],
        )
