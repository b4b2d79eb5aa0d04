"""Every background scheme on real scores: `python -m bench.schemes DATA PART [--plots DIR]`.

The parts:
    schemes   the table of schemes on scores4147.h5, by the default fit and by the paper's
    mixtures  the time to fit all of its pair mixtures, and their agreement with SciPy
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import gumbel_r

from gpu_cmsearch.calibration.assess import assess, paper_schemes
from gpu_cmsearch.calibration.fit import calibrate
from gpu_cmsearch.calibration.relations import LabelRelations
from gpu_cmsearch.calibration.schemes import Fitting, Settings
from gpu_cmsearch.core.labels import Relation
from gpu_cmsearch.io.labels import read_labels
from gpu_cmsearch.io.score_matrix import open_scores
from gpu_cmsearch.report.backgrounds import figures
from gpu_cmsearch.report.figure import save_figure
from gpu_cmsearch.runtime.timing import timed
from gpu_cmsearch.statistics.mixture import fit_mixtures, tabulate


def scop40(data):
    folder = data / "data" / "scop40"
    with open_scores(folder / "scores4147.h5") as matrix:
        return matrix, LabelRelations(read_labels(folder / "labels.tsv"))


def schemes(data, plots):
    matrix, labels = scop40(data)
    for preset in ("sensitive", "paper"):
        found = assess(matrix, labels, paper_schemes(Fitting.preset(preset)))
        print(f"\n{preset:20}  ROC50   error   ROC1   false hits at E = 0.01, 0.1, 1, 10; by class")
        for name, r in found.results.items():
            false = "".join(f"{r.false_hits_at(evalue):7.2f}" for evalue in (0.01, 0.1, 1, 10))
            classes = " ".join(f"{key} {roc.value:.3f}" for key, roc in r.by_class.items())
            rocs = f"{r.roc50.value:.4f}  {r.roc50.error:.4f}  {r.roc1.value:.3f}"
            print(f"{name:20}  {rocs}{false}  {classes}", flush=True)
        for stem, figure in figures(found) if plots else ():
            save_figure(figure, plots / f"{preset}-{stem}.png")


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


def main():
    parts = {part.__name__: part for part in (schemes, mixtures)}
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
