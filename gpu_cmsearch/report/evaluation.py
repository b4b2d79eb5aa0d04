"""The CMsearch paper's figures 2 and 3, and a plot of how honest a search's E-values are."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from gpu_cmsearch.evaluation.metrics import CUTOFFS, EVALUES, false_hits_key
from gpu_cmsearch.evaluation.protocol import DIRECT, RANKED, RAW, Evaluation
from gpu_cmsearch.evaluation.summary import Estimate, Report
from gpu_cmsearch.report.figure import Figures, chance_figure, new_figure, plain

FILE_STEMS = ("figure2", "figure3", "evalues")


def figures(evaluation: Evaluation) -> Figures:
    """Yield each figure that the evaluation has results for."""
    if reports := [report for report in evaluation.reports if report.with_homolog]:
        yield "figure2", _precision_and_recall(reports, (RANKED, RAW, DIRECT))
        yield "figure3", _precision_and_recall(reports, reports[0].methods)
    if by_label := [r for r in evaluation.reports if "fold" in r.methods.get(RANKED, ())]:
        figure, axes = chance_figure(np.array(EVALUES), "Hits from another fold")
        for place, report in enumerate(by_label):
            points = [report.methods[RANKED][false_hits_key(level)] for level in EVALUES]
            _draw(axes, EVALUES, points, f"queries: {plain(report.subset)}", f"C{place}")
        axes.legend(fontsize="small", loc="lower right")
        yield "evalues", figure


def _precision_and_recall(reports: Sequence[Report], shown: Collection[str]) -> Any:
    """A row of two panels for each report. The baselines are dashed."""
    figure, axes = new_figure(len(reports), 2)
    for report, panels in zip(reports, axes, strict=True):
        for metric, panel in zip(("precision", "recall"), panels, strict=True):
            for place, (name, found) in enumerate(report.methods.items()):
                if name in shown:
                    label = f"{plain(name)} ({found['auprc'].value:.3f})"
                    style = "-" if name.startswith(RANKED) else "--"
                    points = [found[f"{metric}@{k}"] for k in CUTOFFS]
                    _draw(panel, CUTOFFS, points, label, f"C{place}", style)
            panel.set(xscale="log", ylim=(0, 1), xlabel="Top K hits", ylabel=metric.capitalize())
            panel.set_xticks(CUTOFFS, map(str, CUTOFFS))
            panel.set_title(f"Truth: {report.truth}. Queries: {plain(report.subset)}")
        panels[1].legend(title="Method (AUPRC)", fontsize="small", title_fontsize="small")
    return figure


def _draw(
    panel: Any, x: Sequence[float], y: Sequence[Estimate], label: str, colour: str, line: str = "-"
) -> None:
    panel.plot(x, [point.value for point in y], line, marker=".", label=label, color=colour)
    low, high = [point.low for point in y], [point.high for point in y]
    panel.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
