"""The background paper's figures 1 to 4, and a plot of how honest E-values are."""

from typing import Any

import numpy as np

from gpu_cmsearch.calibration.assess import EVALUES, FALSE_PER_QUERY, RAW, Assessment
from gpu_cmsearch.report.figure import Figures, chance_figure, new_figure, plain
from gpu_cmsearch.statistics.roc import Roc

# Each figure's title and schemes. "decoy" stands for every set of decoys.
_FIGURES = {
    "figure1": ("Adding subjects' backgrounds", ("query", "mixed-calibration", "mixed", "decoy")),
    "figure2": (
        "Subjects' backgrounds alone",
        ("query", "mixed", "subject-calibration", "subject"),
    ),
    "figure3": ("The query's weight in the mixture", ("query", "mixed", "mixed x2", "mixed x4")),
    "figure4": (
        "If the query's non-homologs were known",
        ("query", "mixed", "subject", "query-all", "both-all"),
    ),
}
FILE_STEMS = (*(stem + end for stem in _FIGURES for end in ("", "-classes")), "calibration")
_CURVE_POINTS = 400
_PANELS_ACROSS = 3


def figures(assessment: Assessment) -> Figures:
    """Yield each figure for which the assessment has a scheme."""
    results = assessment.results
    classes = list(results[RAW].by_class)
    for stem, (title, schemes) in _FIGURES.items():
        names = [
            n for n in results if n in schemes or (n.startswith("decoy") and "decoy" in schemes)
        ]
        if not names:
            continue
        figure, axes = new_figure()
        _draw_rocs(axes[0, 0], title, {n: results[n].roc50 for n in (RAW, *names)}, assessment)
        yield stem, figure
        if classes:
            rows = -(-len(classes) // _PANELS_ACROSS)
            figure, axes = new_figure(rows, min(len(classes), _PANELS_ACROSS), (4.4, 3.4))
            figure.suptitle(title)
            for panel, name in zip(axes.flat, classes, strict=False):
                rocs = {n: results[n].by_class[name] for n in (RAW, *names)}
                _draw_rocs(panel, f"Class {plain(name)}", rocs, assessment)
            for panel in axes.flat[len(classes) :]:
                panel.remove()
            yield f"{stem}-classes", figure
    figure, axes = chance_figure(EVALUES, "Dissimilar hits")
    for name, result in results.items():
        if result.false_hits is not None:
            seen, style = result.false_hits > 0, _style(name, assessment)
            axes.plot(EVALUES[seen], result.false_hits[seen], label=plain(name), **style)
    axes.legend(fontsize="small", loc="lower right")
    yield "calibration", figure


def _draw_rocs(axes: Any, title: str, rocs: dict[str, Roc], assessment: Assessment) -> None:
    for name, roc in rocs.items():
        n = len(roc.curve)
        at = np.unique((np.linspace(0, 1, _CURVE_POINTS) ** 2 * (n - 1)).astype(int))
        label = f"{plain(name)} ({roc.value:.3f})"
        x, y = (at + 1) * FALSE_PER_QUERY / n, roc.curve[at] / roc.total
        axes.plot(x, y, label=label, **_style(name, assessment))
    axes.set(
        xlabel="False positives per query", ylabel="Share of true positives found", title=title
    )
    axes.set_xlim(0, FALSE_PER_QUERY)
    axes.legend(title="Scheme (ROC50)", fontsize="small", title_fontsize="small", loc="lower right")


def _style(name: str, assessment: Assessment) -> dict[str, str]:
    """A scheme looks the same in every figure."""
    if name == RAW:
        return {"color": "0.5", "linestyle": ":"}
    place = list(assessment.results).index(name) - 1
    return {"color": f"C{place}", "linestyle": "-" if place < 10 else "--"}
