"""`evaluate`: how well a database's searches find homologs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_cmsearch.cli import reports
from gpu_cmsearch.cli.console import note, print_table, show_progress
from gpu_cmsearch.cli.model_report import print_models
from gpu_cmsearch.cli.options import (
    BackendOption,
    Columns,
    DatabasePath,
    JsonOption,
    ProfilesOption,
    SchedulerOption,
    Score,
    SeedOption,
)
from gpu_cmsearch.cli.reports import SHOWN_EVALUES, interval, number
from gpu_cmsearch.core.choices import BackendName, Solver
from gpu_cmsearch.core.errors import InputError

if TYPE_CHECKING:
    from gpu_cmsearch.evaluation.summary import Report

_HEADINGS = {"family": "family", "superfamily": "superfamily", "fold": "fold"}
_HEADINGS |= {"top_hit": "top hit", "named@0.01": "named, 1%", "named@0.05": "5%"}
_HEADINGS |= {"roc1": "ROC1", "roc50": "ROC50"}


def command(
    database: DatabasePath,
    raw: Annotated[
        bool, typer.Option("--raw", help="Rank by the propagated score alone. Much quicker.")
    ] = False,
    baselines: Annotated[
        bool, typer.Option("--baselines", help="Also tune and run the simpler network methods.")
    ] = False,
    structures: Annotated[
        bool, typer.Option("--structures", help="Give the queries their structures too.")
    ] = False,
    models: Annotated[
        bool, typer.Option("--models", help="Judge 3D models built on the hits, not the hits.")
    ] = False,
    first_folds: Annotated[
        int | None, typer.Option(min=1, help="With --models, stop after so many folds.")
    ] = None,
    labels: reports.TruthLabels = None,
    relations: reports.RelationsOption = None,
    unlisted: reports.UnlistedOption = reports.Unlisted.UNKNOWN,
    tm_threshold: reports.TmThresholds = None,
    queries: Annotated[
        list[Path] | None, typer.Option(help="A list of ids to report on too. May be repeated.")
    ] = None,
    table: Annotated[
        list[Path] | None,
        typer.Option(help="Another tool's hits among the same proteins. May be repeated."),
    ] = None,
    columns: Columns = None,
    score: Score = None,
    folds: Annotated[int, typer.Option(min=2, help="The parts that are held out in turn.")] = 32,
    whole_folds: Annotated[
        bool,
        typer.Option("--whole-folds", help="Hold out the labels' whole folds, to test E-values."),
    ] = False,
    top: Annotated[int, typer.Option(min=1, help="The hits to judge for each query.")] = 1000,
    preset: reports.PresetOverride = None,
    solver: Annotated[Solver | None, typer.Option(help="Default: the database's.")] = None,
    alpha: Annotated[float | None, typer.Option(help="Default: the database's.")] = None,
    beta: Annotated[float | None, typer.Option(help="Default: the database's.")] = None,
    profiles: ProfilesOption = None,
    json: JsonOption = None,
    plots: reports.PlotsOption = None,
    seed: SeedOption = 0,
    backend: BackendOption = BackendName.AUTO,
    scheduler: SchedulerOption = None,
) -> None:
    """Measure by cross-validation how well searches find homologs.

    Each protein in turn is a query with only its sequence, and its hits are judged by TM-scores
    and by labels, whichever there are.

    \b
    What search gives, and how honest its E-values are:
      gpu-cmsearch evaluate db.h5 --plots figures
    The experiment of the CMsearch paper, with another tool beside it:
      gpu-cmsearch evaluate db.h5 --preset paper --raw --baselines --table hhsearch.tsv
    Its table 2 and figure 4, on an eighth of the proteins:
      gpu-cmsearch evaluate db.h5 --models --first-folds 4 --plots figures
    """
    from gpu_cmsearch.core.options import Options
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.database.inputs import load_hits, load_relations
    from gpu_cmsearch.evaluation import evaluate
    from gpu_cmsearch.io.labels import read_labels
    from gpu_cmsearch.io.report import read_ids
    from gpu_cmsearch.report.evaluation import FILE_STEMS, figures

    queries, table = queries or [], table or []
    if first_folds and not models:
        raise InputError("--first-folds needs --models.")
    if models and (
        labels or relations or tm_threshold or queries or table or whole_folds or structures
    ):
        raise InputError(
            "--models does not go with --labels, --relations, --tm-threshold, --queries, --table, "
            "--structures or --whole-folds, which are for judging hits."
        )
    with Database.open(database) as db, show_progress() as progress:
        options = Options.of(preset) if preset else db.options
        options = options.changed(solver=solver, alpha=alpha, beta=beta, profiles=profiles)
        sources = db.sources_by(backend, progress)
    if models:
        from gpu_cmsearch.evaluation.models import evaluate_models
        from gpu_cmsearch.report import models as figure4

        reports.check_outputs([json], plots, figure4.FILE_STEMS, [database])
        with show_progress() as progress:
            modelled = evaluate_models(
                sources,
                options,
                raw=raw,
                folds=folds,
                first_folds=first_folds,
                seed=seed,
                backend=backend,
                progress=progress,
            )
        print_models(modelled)
        reports.save(modelled, json, plots, figure4.figures(modelled))
        return
    reports.check_outputs(
        [json], plots, FILE_STEMS, [database, labels, relations, *queries, *table]
    )
    with show_progress() as progress:
        result = evaluate(
            sources,
            options,
            raw=raw,
            baselines=baselines,
            structures=structures,
            labels=read_labels(labels) if labels else None,
            relations=load_relations(relations, unlisted),
            tm_thresholds=tm_threshold or None,
            subsets={name: read_ids(path) for name, path in _named(queries).items()},
            tables={n: load_hits(p, "sequence", columns, score) for n, p in _named(table).items()},
            folds=folds,
            whole_folds=whole_folds,
            top=top,
            seed=seed,
            backend=backend,
            scheduler=scheduler,
            progress=progress,
        )
    used = result.options
    print(
        f"{result.folds}-fold cross-validation: preset {used.preset}, {used.solver}, "
        f"alpha {used.alpha:g}, beta {used.beta:g}. Brackets hold 95% bootstrap intervals."
    )
    for report in result.reports:
        _print(report)
    if not raw and all(report.truth.startswith("TM") for report in result.reports):
        note("Give --labels to check the E-values too: a low TM-score does not rule homology out.")
    if result.tuned:
        print()
        rows = [[name, *settings] for name, settings in result.tuned.items()]
        print_table(["tuned method", "even folds", "odd folds"], rows, left=3)
    reports.save(result, json, plots, figures(result))


def _named(paths: list[Path]) -> dict[str, Path]:
    """Call files by their names, or by their paths where names repeat."""
    named = {path.name: path for path in paths}
    return named if len(named) == len(paths) else {str(path): path for path in paths}


def _print(report: "Report") -> None:
    from gpu_cmsearch.evaluation.metrics import CUTOFFS, false_hits_key

    methods = report.methods
    first = next(iter(methods.values()))
    levels = f", {report.with_all_levels:,} with every level" * ("fold" in first)
    print(
        f"\nTruth: {report.truth}. Queries: {report.subset} "
        f"({report.queries:,}; {report.with_homolog:,} with a homolog{levels}).\n"
    )
    if report.with_homolog:
        keys = [key for key in _HEADINGS if key in first]
        print_table(
            ["method", "AUPRC", *(_HEADINGS[key] for key in keys)],
            [
                [name, interval(found["auprc"]), *(number(found[key].value) for key in keys)]
                for name, found in methods.items()
            ],
        )
        for metric in ("precision", "recall"):
            print()
            print_table(
                [f"{metric} at", *map(str, CUTOFFS)],
                [
                    [name, *(number(found[f"{metric}@{k}"].value) for k in CUTOFFS)]
                    for name, found in methods.items()
                ],
            )
    if false_hits_key(1) in first and "fold" in first:
        print(end="\n" * bool(report.with_homolog))
        print_table(
            ["E-value", "hits from another fold per query"],
            [[f"{limit:g}", interval(first[false_hits_key(limit)])] for limit in SHOWN_EVALUES],
        )
