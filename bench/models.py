"""The quality and speed of models on cath10k: `python -m bench.models DATA [PART ...]`.

The parts are `quality` (table 2, and figure 4 as models.png), `agreement` (with the TMscore
program, and the geometry), `joined` (domains in twos and threes) and `speed`.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gemmi
import numpy as np
from scipy.spatial import KDTree

from bench.cath import FOLDS, SEED, labels, read_cath, reported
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
from gpu_cmsearch.evaluation.validation import deal
from gpu_cmsearch.io.models import write_models
from gpu_cmsearch.modelling.aligners import Query
from gpu_cmsearch.modelling.builder import Builder
from gpu_cmsearch.modelling.scores import residue_scores, score_model
from gpu_cmsearch.report.figure import save_figure
from gpu_cmsearch.report.models import figures
from tests.support.proteins import atom_lines, fused, sequences, write_fasta, write_text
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
def held_out(
    sources: Sources, count: int, tuning: bool = False
) -> Iterator[tuple[Path, dict[str, Chain]]]:
    """Yield a database without the reported fold, in a folder of its own, and some of that fold."""
    held = deal(sources, FOLDS, SEED) == 1 if tuning else reported(sources)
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
            residues = prediction.models[0].model.residues
            lines = atom_lines(natives[prediction.query].part(residues - 1), first=residues[0])
            native = write_text(model.with_name("native.pdb"), "".join(lines))
            errors.append(np.subtract(run_tmscore(model, native), prediction.models[0].scores))
            xyz = np.array([r[0].pos.tolist() for r in gemmi.read_structure(str(model))[0][0]])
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


def joined(sources: Sources, tuning: bool = False) -> None:
    """Model held-out domains alone, and joined in random orientations."""
    rng, codes = np.random.default_rng(0), labels(Path(sys.argv[1]))
    folds = {name: code.rsplit(".", 1)[0] for name, code in codes.items()}
    with held_out(sources, 600, tuning) as (path, natives), Database.open(path) as database:
        print(
            "Domains, regions modelled, first models' mean TM-score, its error and bias; residues"
        )
        print("that are modelled, on another fold, confident, and misplaced; TM-score by domain")
        for size in (1, 2, 3):
            groups = rng.permutation(list(natives)).reshape(-1, size).tolist()
            chains = {str(n): fused(rng, *map(natives.get, g)) for n, g in enumerate(groups)}
            true, estimates, residues, by_domain = [], [], np.zeros(4, int), defaultdict(float)
            for found in predict(database, sequences(chains), natives=chains):
                group, seen = groups[int(found.query)], set()
                owners = np.repeat(group, [len(natives[name]) for name in group])
                for model, *_, scores in found.models:
                    if model.residues[0] in seen or scores is None:
                        continue
                    seen.add(model.residues[0])
                    true.append(scores.tmscore)
                    estimates.append(model.estimate)
                    own = owners[model.residues - 1]
                    other = np.array([folds[name] != folds[model.template] for name in own])
                    other &= model.alignment >= 0
                    native = chains[found.query].xyz[model.residues - 1]
                    sure = other & (model.confidence >= 0.5)
                    wrong = sure & (residue_scores(model.chain.xyz, native, 16) < 0.5)
                    residues += len(own), other.sum(), sure.sum(), wrong.sum()
                    for name in set(own.tolist()):
                        part = model.chain.part(np.flatnonzero(own == name))
                        score = score_model(part, natives[name]) if len(part) > 20 else None
                        by_domain[name] = max(by_domain[name], score.tmscore if score else 0)
            errors = np.subtract(estimates, true)
            figures = np.mean(true), np.abs(errors).mean(), errors.mean()
            print(size, len(true), *np.round(figures, 3), *residues, end=" ")
            print(f"{sum(by_domain.values()) / len(natives):.3f}", flush=True)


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
    parts = {part.__name__: part for part in (quality, agreement, joined, speed)}
    for name in sys.argv[2:] or parts:
        parts[name](cath)
