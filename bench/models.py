"""The quality and speed of models on cath10k: `python -m bench.models DATA [PART ...]`.

The parts are `quality` (table 2, and figure 4 as models.png), `agreement` (with the TMscore
program, and the geometry) and `speed`.
"""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gemmi
import numpy as np
from scipy.spatial import KDTree

from bench.cath import FOLDS, SEED, read_cath, reported
from bench.commands import run
from gpu_cmsearch.cli.console import show_progress
from gpu_cmsearch.cli.model_report import print_models
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database import Database
from gpu_cmsearch.database.modelling import predict
from gpu_cmsearch.evaluation.models import FIRST, evaluate_models
from gpu_cmsearch.io.models import write_models
from gpu_cmsearch.modelling.aligners import Query
from gpu_cmsearch.modelling.builder import Builder
from gpu_cmsearch.modelling.scores import score_model
from gpu_cmsearch.report.figure import save_figure
from gpu_cmsearch.report.models import figures
from tests.support.proteins import pdb_text, sequences, write_fasta, write_text
from tests.support.tmscore import run_tmscore


def quality(sources: Sources) -> None:
    with show_progress() as progress:
        result = evaluate_models(
            sources, Options.of(), folds=FOLDS, first_folds=1, seed=SEED, progress=progress
        )
    print_models(result)
    for stem, figure in figures(result):
        save_figure(figure, Path(f"{stem}.png"))
    first = np.array(next(iter(result.outcomes[FIRST].values())).tmscores)
    estimate = np.array(result.estimates)
    estimate, first = estimate[estimate > 0], first[estimate > 0]
    print(
        f"\nEstimated against true TM-score: r = {np.corrcoef(estimate, first)[0, 1]:.2f}, mean "
        f"error {np.abs(estimate - first).mean():.3f}, bias {(estimate - first).mean():+.3f}"
    )


@contextmanager
def held_out(sources: Sources, count: int) -> Iterator[tuple[Path, dict[str, Chain]]]:
    """Yield a database without the reported fold, in a folder of its own, and some of that fold."""
    held = reported(sources)
    rest = sources.split(held)[0]
    some = np.random.default_rng(0).permutation(np.flatnonzero(held))[:count]
    with tempfile.TemporaryDirectory() as folder:
        path, proteins = Path(folder, "db.h5"), dict(zip(rest.ids, rest.chains, strict=True))
        tables = (
            [
                Hits.from_codes(
                    t.kind, rest.ids, t.query, t.target, t.value, searched=np.arange(len(rest))
                )
                for t in side
            ]
            for side in (rest.sequence_pairs, rest.structure_pairs)
        )
        Database.build(
            path, sequence_hits=next(tables), structure_hits=next(tables), structures=proteins
        ).close()
        yield path, {sources.ids[i]: sources.chains[i] for i in some}


def agreement(sources: Sources) -> None:
    with held_out(sources, 130) as (path, natives), Database.open(path) as database:
        found = predict(database, sequences(natives), natives=natives, top=1, max_evalue=np.inf)
        predictions = [prediction for prediction in found if prediction.models][:100]
        write_models(path.with_name("models"), predictions)
        errors, steps, clashes = [], [], 0
        for prediction in predictions:
            [model] = (path.with_name("models") / prediction.query).glob("*/model.pdb")
            native = write_text(model.with_name("native.pdb"), pdb_text(natives[prediction.query]))
            errors.append(np.subtract(run_tmscore(model, native), prediction.models[0].scores))
            xyz = np.array([r[0].pos.tolist() for r in gemmi.read_structure(str(model))[0][0]])
            assert len(xyz) == len(natives[prediction.query])
            steps += np.linalg.norm(np.diff(xyz, axis=0), axis=1).tolist()
            clashes += len(KDTree(xyz).query_pairs(3.0))
        largest = ", ".join(f"{error:.4f}" for error in np.abs(errors).max(axis=0))
        print(f"{len(errors)} models. Largest difference in TM-score, GDT-HA and RMSD: {largest}")
        print(f"{len(steps):,} steps of {min(steps):.2f} to {max(steps):.2f} Å; {clashes} clashes")
        _on_themselves(database)


def _on_themselves(database: Database) -> None:
    builder = Builder(database.sources, database.index.networks, profiles=database.profiles)
    scores = {True: [], False: []}
    for protein in np.random.default_rng(0).permutation(len(database))[:100].tolist():
        chain = database.sources.chains[protein]
        model = builder.build(Query(chain.sequence, {protein: 1e100}), [protein])[protein]
        whole = np.linalg.norm(np.diff(chain.xyz, axis=0), axis=1).max() < 4.4
        scores[whole].append(score_model(model.chain, chain).tmscore)
    for whole, values in scores.items():
        print(
            f"On themselves, {len(values)} chains with{'out' * int(whole)} breaks: TM-score "
            f"{np.median(values):.4f} (median), {min(values):.4f} (least)"
        )


def speed(sources: Sources) -> None:
    with held_out(sources, 200) as (path, natives):
        queries = sequences(natives)
        _time(path, dict(list(queries.items())[:10]), "warm-up")  # It may have to compile.
        modelled = min(path.with_name("warm-up").glob("*/01_*")).parent.name
        print(_time(path, {modelled: queries[modelled]}, "one"))
        print(_time(path, queries, "all"))


def _time(database: Path, queries: dict[str, str], name: str) -> str:
    fasta, out = write_fasta(database.with_name("q.fasta"), queries), database.with_name(name)
    seconds, models = run("model", database, fasta, "-o", out).seconds, len(list(out.glob("*/*")))
    return f"{len(queries)} queries, {models} models: {seconds:.1f} s, {models / seconds:.0f}/s"


if __name__ == "__main__":
    cath = read_cath(Path(sys.argv[1]))
    parts = {part.__name__: part for part in (quality, agreement, speed)}
    for name in sys.argv[2:] or parts:
        parts[name](cath)
