"""Figure 4 of the CMsearch paper: each query's TM-score by our templates and by a baseline's."""

import numpy as np

from gpu_cmsearch.evaluation.models import ModelEvaluation
from gpu_cmsearch.evaluation.truth import PAPER_THRESHOLD
from gpu_cmsearch.report.figure import Figures, new_figure

FILE_STEMS = ("models",)


def figures(result: ModelEvaluation) -> Figures:
    """Yield the figure: a row for the best model and the first."""
    figure, axes = new_figure(len(result.outcomes), 2, (4.6, 4.6))
    for row, (choice, outcomes) in zip(axes, result.outcomes.items(), strict=True):
        (us, own), *baselines = outcomes.items()
        for panel, (them, other) in zip(row, baselines, strict=True):
            x, y = np.array(other.tmscores), np.array(own.tmscores)
            theirs, ours = x > PAPER_THRESHOLD, y > PAPER_THRESHOLD
            for group, colour, label in (
                (ours & theirs, "black", "both"),
                (~ours & ~theirs, "0.65", "neither"),
                (ours & ~theirs, "tab:red", f"{us} only"),
                (~ours & theirs, "tab:blue", f"{them} only"),
            ):
                label = f"{label}: {group.sum():,}"
                panel.scatter(x[group], y[group], 6, colour, linewidths=0, label=label)
            for line in (panel.axhline, panel.axvline):
                line(PAPER_THRESHOLD, color="0.5", linewidth=0.6)
            panel.set(xlim=(-0.02, 1), ylim=(-0.02, 1), aspect=1, title=choice.capitalize())
            panel.set(xlabel=f"TM-score, {them}", ylabel=f"TM-score, {us}")
            title = f"Above {PAPER_THRESHOLD}"
            panel.legend(title=title, loc="lower right", fontsize="small", markerscale=2)
    yield FILE_STEMS[0], figure
