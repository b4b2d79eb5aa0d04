"""The CMsearch paper's figures 2 and 3, and a plot of how honest a search's E-values are."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gpu_cmsearch.evaluation.metrics import CUTOFFS, EVALUES, false_hits_key
from gpu_cmsearch.evaluation.protocol import DIRECT, RANKED, RAW, Evaluation
from gpu_cmsearch.evaluation.summary import Estimate, Report
from gpu_cmsearch.report.figure import new_figure, plain

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILE_STEMS = ("figure2", "figure3", "evalues")


def figures(evaluation: Evaluation) -> Iterator[tuple[str, "Figure"]]:
    """Yield each figure that the evaluation has results for, with its name in `FILE_STEMS`."""
    if reports := [report for report in evaluation.reports if report.with_homolog]:
        yield "figure2", _precision_and_recall(reports, (RANKED, RAW, DIRECT))
        yield "figure3", _precision_and_recall(reports, reports[0].methods)
    by_label = [r for r in evaluation.reports if "fold" in r.methods.get(RANKED, ())]
    if by_label:
        yield "evalues", _evalues(by_label)


def _precision_and_recall(reports: Sequence[Report], shown: Collection[str]) -> "Figure":
    """A row of two panels for each report. The baselines are dashed."""
    figure, axes = new_figure(len(reports), 2)
    for report, panels in zip(reports, axes, strict=True):
        for metric, panel in zip(("precision", "recall"), panels, strict=True):
            for place, (name, found) in enumerate(report.methods.items()):
                if name in shown:
                    label = f"{plain(name)} ({found['auprc'].value:.3f})"
                    style = "-" if name.startswith(RANKED) else "--"
                    points = [found[f"{metric}@{k}"] for k in CUTOFFS]
                    _draw(panel, CUTOFFS, points, label=label, color=f"C{place}", linestyle=style)
            panel.set(xscale="log", ylim=(0, 1), xlabel="Top K hits", ylabel=metric.capitalize())
            panel.set_xticks(CUTOFFS, map(str, CUTOFFS))
            panel.set_title(f"Truth: {report.truth}. Queries: {plain(report.subset)}")
        panels[1].legend(title="Method (AUPRC)", fontsize="small", title_fontsize="small")
    return figure


def _evalues(reports: Sequence[Report]) -> "Figure":
    figure, axes = new_figure()
    panel, levels = axes[0, 0], np.array(EVALUES)
    panel.fill_between(levels, levels / 2, levels * 2, color="0.88", label="within 2x of E")
    for place, report in enumerate(reports):
        points = [report.methods[RANKED][false_hits_key(level)] for level in EVALUES]
        _draw(panel, EVALUES, points, label=f"queries: {plain(report.subset)}", color=f"C{place}")
    panel.set(xscale="log", yscale="log", xlabel="E-value", title="Chance hits, expected and found")
    panel.set_ylabel("Hits from another fold per query")
    panel.legend(fontsize="small", loc="lower right")
    return figure


def _draw(panel: Any, x: Sequence[float], points: Sequence[Estimate], **style: str) -> None:
    panel.plot(x, [point.value for point in points], marker=".", **style)
    low, high = [point.low for point in points], [point.high for point in points]
    panel.fill_between(x, low, high, color=style["color"], alpha=0.2, linewidth=0)
