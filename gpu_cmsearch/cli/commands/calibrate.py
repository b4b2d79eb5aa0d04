"""`calibrate`: E-values for any comparer's raw scores."""

import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_cmsearch.calibration.schemes import Fitting, Scheme, Settings
from gpu_cmsearch.cli.console import note, print_table, show_progress
from gpu_cmsearch.cli.options import (
    BackendOption,
    JsonOption,
    SeedOption,
    StructureLetters,
    Structures,
)
from gpu_cmsearch.cli.reports import (
    SHOWN_EVALUES,
    RelationsOption,
    Unlisted,
    UnlistedOption,
    check_outputs,
    number,
    save,
)
from gpu_cmsearch.core.choices import BackendName, Preset
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.runtime.atomic import atomic_path
from gpu_cmsearch.runtime.progress import Progress

if TYPE_CHECKING:
    from gpu_cmsearch.calibration.alignments import ColumnComparer
    from gpu_cmsearch.calibration.assess import Assessment
    from gpu_cmsearch.calibration.relations import Relations


def command(
    scores: Annotated[
        Path,
        typer.Argument(
            metavar="SCORES",
            help="Raw scores of every pair, as an HDF5 matrix or a hit table; or alignments.",
        ),
    ],
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", help="The calibration to write; with --using, the E-values."
        ),
    ] = None,
    using: Annotated[
        Path | None, typer.Option(help="Turn SCORES into E-values by this stored calibration.")
    ] = None,
    assess: Annotated[
        bool, typer.Option("--assess", help="Compare the schemes on held-out queries.")
    ] = False,
    labels: Annotated[Path | None, typer.Option(help="SCOP, CATH or ECOD codes.")] = None,
    relations: RelationsOption = None,
    unlisted: UnlistedOption = Unlisted.UNKNOWN,
    lengths: Annotated[
        Path | None,
        typer.Option(help="FASTA, or a table of ids and lengths, if SCORES lacks them."),
    ] = None,
    decoys: Annotated[
        list[Path] | None,
        typer.Option(
            help="Scores of shuffled proteins against the subjects. --assess takes several."
        ),
    ] = None,
    against: Annotated[
        Path | None,
        typer.Option(help="With --using, the database's alignments, if SCORES are others."),
    ] = None,
    structures: Structures = None,
    structure_letters: StructureLetters = None,
    scheme: Annotated[
        Scheme | None,
        typer.Option(metavar="NAME", help=f"One of {', '.join(Scheme)}. Default: subject."),
    ] = None,
    weight: Annotated[
        float | None,
        typer.Option(help="The weight of the query's scores in a mixture. Default: 1."),
    ] = None,
    preset: Annotated[
        Preset | None, typer.Option(help="paper fits whole backgrounds, with the length term.")
    ] = None,
    tail: Annotated[
        float | None, typer.Option(help="The share of each background to fit. Default: 0.05.")
    ] = None,
    length_term: Annotated[
        bool | None, typer.Option(help="Scale E-values by the two lengths. Default: by --preset.")
    ] = None,
    max_evalue: Annotated[float, typer.Option(help="With --using, the largest to report.")] = 10.0,
    folds: Annotated[
        int, typer.Option(min=1, help="With --assess, the parts held out in turn; 1 for none.")
    ] = 4,
    plots: Annotated[Path | None, typer.Option(help="With --assess, a folder for figures.")] = None,
    json: JsonOption = None,
    columns: Annotated[
        str | None, typer.Option(help="Columns of a table with no header, in the tool's own names.")
    ] = None,
    score: Annotated[
        str | None, typer.Option(help="A table's score column, as COLUMN or COLUMN=score.")
    ] = None,
    seed: SeedOption = 0,
    backend: BackendOption = BackendName.AUTO,
) -> None:
    """Turn any comparer's raw scores into E-values.

    \b
    Fit each subject's background from the database against itself:
      gpu-cmsearch calibrate database.h5 --labels scop.tsv -o backgrounds.h5
    Give new queries E-values, in a table that build and search read:
      gpu-cmsearch calibrate queries.tsv --using backgrounds.h5 -o hits.tsv
    Compare the schemes:
      gpu-cmsearch calibrate database.h5 --labels scop.tsv --assess --plots figures
    Score alignments against each other here, with both shuffled controls:
      gpu-cmsearch calibrate alignments/ --labels scop.tsv --assess --plots figures
    """
    decoys = decoys or []
    chosen = (scheme, weight, preset, tail, length_term)
    if using and (assess or decoys or any(option is not None for option in chosen)):
        raise InputError(
            "--using takes the scheme and fit from the calibration, and assesses none."
        )
    if not (using or assess or output):
        raise InputError("Give -o to store a calibration, --using to apply one, or --assess.")
    if against and not using:
        raise InputError("--against needs --using.")
    if (plots or json) and not assess:
        raise InputError("--plots and --json need --assess.")
    if (labels and relations) or not (using or labels or relations):
        raise InputError("Give either --labels or --relations.")
    if decoys and scheme not in (None, Scheme.DECOY):
        raise InputError(f"The scheme {scheme} takes no --decoys.")
    if len(decoys) > 1 and output:
        raise InputError("A stored calibration takes one file of --decoys.")
    fitting = Fitting.preset(preset or Preset.SENSITIVE)
    fitting = fitting if tail is None else replace(fitting, tail=tail)
    fitting = fitting if length_term is None else replace(fitting, length_term=length_term)
    settings = Settings(scheme or Scheme.SUBJECT, 1.0 if weight is None else weight, fitting)

    from gpu_cmsearch.calibration import assess as assessing
    from gpu_cmsearch.calibration.fit import calibrate
    from gpu_cmsearch.io.calibration import evalue_lines, read_calibration, write_calibration
    from gpu_cmsearch.io.fasta import read_alignments
    from gpu_cmsearch.io.foldseek import with_parts
    from gpu_cmsearch.io.score_matrix import holds_alignments, open_scores, read_lengths
    from gpu_cmsearch.report.backgrounds import FILE_STEMS, figures

    shapes = structures or [], structure_letters or []
    inputs = [scores, using, labels, relations, lengths, against, *decoys]
    inputs += with_parts([*shapes[0], *shapes[1]])
    check_outputs([output, json], plots, FILE_STEMS, inputs)
    stored = read_calibration(using) if using else None
    related = _read_relations(labels, relations, unlisted)
    with ExitStack() as stack:
        progress = stack.enter_context(show_progress(bars=bool(output or assess)))
        names = [path.stem for path in decoys]
        names = names if len(set(names)) == len(names) else list(map(str, decoys))
        opened = partial(open_scores, columns=columns, score=score)
        shuffled = [stack.enter_context(opened(path)) for path in decoys]
        shaped = None
        if holds_alignments(scores):
            from gpu_cmsearch.calibration.alignments import CONTROLS

            comparer = _comparer(against or scores, *shapes, backend, progress)
            if stored:
                comparer.check(stored)
            shaped = comparer.shaped
            matrix = comparer.against(read_alignments(scores)) if against else comparer.among()
            if not decoys and (scheme == Scheme.DECOY or (assess and not scheme)):
                names = list(CONTROLS if assess else CONTROLS[:1])
                shuffled = [comparer.control(name, seed) for name in names]
        elif against or any(shapes):
            raise InputError("--against, --structures and --structure-letters are for alignments.")
        else:
            matrix = stack.enter_context(opened(scores))
        if lengths:
            matrix = matrix.with_lengths(read_lengths(lengths))
        if stored:
            found = stored.significant(
                matrix, max_evalue, relations=related, backend=backend, progress=progress
            )
            sink = sys.stdout
            if output:
                written = stack.enter_context(atomic_path(output))
                sink = stack.enter_context(written.open("w", encoding="utf-8"))
            sink.writelines(evalue_lines(found))
            return
        assert related is not None
        if output:
            fitted = calibrate(
                matrix,
                related,
                settings,
                decoys=shuffled[0] if shuffled and (decoys or scheme) else None,
                seed=seed,
                backend=backend,
                progress=progress,
            )
            write_calibration(output, replace(fitted, shaped=shaped))
            note(f"Wrote {output}: {len(fitted.subjects):,} subjects, scheme {settings.name}.")
        if not assess:
            return
        assessment = assessing.assess(
            matrix,
            related,
            [settings] if scheme else assessing.paper_schemes(fitting),
            decoys=dict(zip(names, shuffled, strict=True)),
            folds=folds,
            seed=seed,
            backend=backend,
            progress=progress,
        )
    _print(assessment)
    save(assessment.as_dict(), json, plots, figures(assessment))


def _comparer(
    path: Path, structures: list[Path], letters: list[Path], backend: str, progress: Progress
) -> "ColumnComparer":
    from gpu_cmsearch.calibration.alignments import ColumnComparer
    from gpu_cmsearch.database.inputs import load_alignments, load_letters, load_structures

    return ColumnComparer(
        load_alignments(path),
        structures=load_structures(structures, progress),
        letters=load_letters(letters or None, progress),
        backend=backend,
        progress=progress,
    )


def _read_relations(
    labels: Path | None, relations: Path | None, unlisted: Unlisted
) -> "Relations | None":
    from gpu_cmsearch.calibration.relations import LabelRelations
    from gpu_cmsearch.database.inputs import load_relations
    from gpu_cmsearch.io.labels import read_labels

    return LabelRelations(read_labels(labels)) if labels else load_relations(relations, unlisted)


def _print(assessment: "Assessment") -> None:
    results = assessment.results
    held_out = f"held out in {assessment.folds} parts" if assessment.folds > 1 else "not held out"
    print(f"{assessment.queries:,} queries, {held_out}. Under each E: dissimilar hits per query.\n")
    print_table(
        ["scheme", "ROC50", "error", "ROC1", "error", *(f"E<={e:g}" for e in SHOWN_EVALUES)],
        [
            [
                name,
                *(f"{x:.4f}" for roc in (r.roc50, r.roc1) for x in (roc.value, roc.error)),
                *(number(r.false_hits_at(e)) for e in SHOWN_EVALUES),
            ]
            for name, r in results.items()
        ],
    )
    if classes := list(next(iter(results.values())).by_class):
        print()
        print_table(
            ["ROC50 by class", *classes],
            [[n, *(f"{r.by_class[c].value:.3f}" for c in classes)] for n, r in results.items()],
        )
