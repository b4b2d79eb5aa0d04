"""Every background scheme on real scores: `python -m bench.schemes DATA PART [--plots DIR]`.

The parts:
    schemes   the table of schemes on scores4147.h5, by the default fit and by the paper's
    mixtures  the time to fit all of its pair mixtures, and their agreement with SciPy
    decoys    the shuffled controls, which need proteins that can be scored anew (needs PyOpal)
"""

import argparse
from pathlib import Path

import h5py
import numpy as np
from scipy.stats import gumbel_r

from gpu_cmsearch.calibration.assess import assess, paper_schemes
from gpu_cmsearch.calibration.fit import calibrate
from gpu_cmsearch.calibration.relations import LabelRelations
from gpu_cmsearch.calibration.schemes import Fitting, Settings
from gpu_cmsearch.calibration.scores import ScoreMatrix
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.io.fasta import read_fasta
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.io.score_matrix import open_scores
from gpu_cmsearch.report.backgrounds import figures
from gpu_cmsearch.report.figure import save_figure
from gpu_cmsearch.runtime.threads import thread_map
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.statistics.mixture import fit_mixtures, tabulate

DECOY_PROTEINS = 1500
# PyOpal takes 26 letters, which leaves eight groups of residues for each of three states.
GROUPS = ("LVIMC", "AG", "ST", "P", "FYW", "EDNQ", "KR", "H")
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWX"
COIL, HELIX, STRAND = range(3)


def scop40(data):
    folder = data / "data" / "scop40"
    with open_scores(folder / "scores4147.h5") as matrix:
        return matrix, LabelRelations(read_labels(folder / "labels.tsv"))


def report(matrix, labels, plots, decoys=None):
    for preset in ("sensitive", "paper"):
        found = assess(matrix, labels, paper_schemes(Fitting.preset(preset)), decoys=decoys)
        print(f"\n{preset:20}  ROC50   error   ROC1   false hits at E = 0.01, 0.1, 1, 10; by class")
        for name, r in found.results.items():
            false = "".join(f"{r.false_hits_at(evalue):7.2f}" for evalue in (0.01, 0.1, 1, 10))
            classes = " ".join(f"{key} {roc.value:.3f}" for key, roc in r.by_class.items())
            rocs = f"{r.roc50.value:.4f}  {r.roc50.error:.4f}  {r.roc1.value:.3f}"
            print(f"{name:20}  {rocs}{false}  {classes}", flush=True)
        for stem, figure in figures(found) if plots else ():
            save_figure(figure, plots / f"{preset}-{stem}.png")


def schemes(data, plots):
    report(*scop40(data), plots)


def mixtures(data, plots):
    """The scheme `mixed` with the paper's complete fit: both tables, and every pair."""
    matrix, labels = scop40(data)
    stored = calibrate(matrix, labels, Settings("query"))
    apart = labels.between(matrix.subjects, matrix.queries)(np.arange(len(matrix.subjects)))
    apart = apart == Relation.DISSIMILAR
    subjects = matrix.values.T - stored.means
    queries = matrix.values[:, stored.reference] - stored.reference_means
    fit_mixtures(tabulate(queries[:1]), tabulate(subjects[:1], apart[:1]))
    seconds, (mu, lam) = timed(lambda: fit_mixtures(tabulate(queries), tabulate(subjects, apart)))
    print(f"{np.isfinite(mu).sum():,} of {mu.size:,} pairs in {seconds:.2f} s")
    errors = []
    for q, a in np.random.default_rng(0).integers(len(mu), size=(1000, 2)):
        place, scale = gumbel_r.fit(np.r_[queries[q], subjects[a, apart[a]]])
        errors.append((abs(mu[q, a] - place) / scale, abs(lam[q, a] * scale - 1)))
    print(
        "largest difference from SciPy in 1,000 pairs: λμ {:.0e}, λ {:.0e}".format(
            *np.max(errors, 0)
        )
    )


def secondary_structure(xyz):
    """Call each residue by the distance between the C-alphas two before and two after it."""
    span = np.linalg.norm(xyz[4:] - xyz[:-4], axis=1)
    return np.pad(np.select([span < 7, span > 12], [HELIX, STRAND], COIL), 2)


def decoys(data, plots):
    """Smith-Waterman on residue groups and secondary structure, for a sample of cath10k."""
    import pyopal
    from scoring_matrices import ScoringMatrix

    folder, rng = data / "data" / "cath10k", np.random.default_rng(0)
    sequences = read_fasta(folder / "sequences.fasta.gz")
    with h5py.File(folder / "ca.h5") as file:
        names, offsets, xyz = file["ids"].asstr()[:], file["offsets"][:], file["xyz_tenths"][:] / 10
    picked = rng.choice(len(names), DECOY_PROTEINS, replace=False)
    ids = names[picked].tolist()
    group = {residue: i for i, members in enumerate(GROUPS) for residue in members}
    residues = [np.array([group.get(r, group["A"]) for r in sequences[name]]) for name in ids]
    states = [secondary_structure(xyz[offsets[i] : offsets[i + 1]]) for i in picked]
    shuffled = [rng.permutation(r) for r in residues]

    blosum = ScoringMatrix.from_name("BLOSUM62")
    by_group = [[np.mean([blosum[x, y] for x in a for y in b]) for b in GROUPS] for a in GROUPS]
    by_state = np.where(np.eye(3), 1, -1)
    table = np.kron(np.rint(by_group), np.ones((3, 3))) + np.tile(by_state, (len(GROUPS),) * 2)
    aligner = pyopal.Aligner(ScoringMatrix(table.tolist(), alphabet=LETTERS), 11, 1)

    def spell(groups, states):
        return ["".join(LETTERS[i] for i in 3 * g + s) for g, s in zip(groups, states, strict=True)]

    database = pyopal.Database(spell(residues, states), aligner.alphabet)
    lengths = np.array([len(r) for r in residues])

    def against_database(queries):
        rows = thread_map(lambda q: [hit.score for hit in aligner.align(q, database)], queries)
        return ScoreMatrix(np.array(list(rows)), ids, ids, lengths, lengths)

    controls = {
        "SS kept": against_database(spell(shuffled, states)),
        "all coil": against_database(spell(shuffled, [COIL] * len(ids))),
    }
    labels = LabelRelations(read_labels(folder / "labels.tsv"))
    report(against_database(spell(residues, states)), labels, plots, controls)


def main():
    parts = {part.__name__: part for part in (schemes, mixtures, decoys)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path, help="the folder that holds data/")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--plots", type=Path, help="a folder, which must exist, for the figures")
    options = parser.parse_args()
    parts[options.part](options.data, options.plots)


if __name__ == "__main__":
    main()
