"""Each solver's error against its time."""

import numpy as np

from gpu_cmsearch.evaluation.comparison import Comparison
from gpu_cmsearch.report.figure import Figures, new_figure

FILE_STEMS = ("error-time",)
_LEAST_ERROR = np.finfo(float).eps  # A logarithmic axis has no zero.


def figures(comparison: Comparison) -> Figures:
    """Yield the figure: a panel for the tolerances, and one for the sweep."""
    figure, axes = new_figure(1, 2)
    options = comparison.options
    names = dict.fromkeys(run.name for run in comparison.tolerances + comparison.runs)
    panels = (
        (comparison.tolerances, "-", f"α = {options.alpha:g}, β = {options.beta:g}, by tolerance"),
        (comparison.runs, "", f"Every α and β, at tolerance {options.tol:g}"),
    )
    for panel, (runs, line, title) in zip(axes[0], panels, strict=True):
        for place, name in enumerate(names):
            own = [run for run in runs if run.name == name]
            errors = [max(run.error, _LEAST_ERROR) for run in own]
            panel.plot([run.seconds for run in own], errors, f"C{place}o{line}", label=name)
        panel.set(
            xscale="log", yscale="log", title=title, ylabel="Largest error in eq. 8's solution"
        )
        panel.set_xlabel(f"Seconds for {comparison.rows:,} queries")
    axes[0, 0].legend(fontsize="small")
    yield FILE_STEMS[0], figure
