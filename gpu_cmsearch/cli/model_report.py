"""`evaluate --models`: table 2 of the CMsearch paper."""

from typing import TYPE_CHECKING

from gpu_cmsearch.cli.console import print_table
from gpu_cmsearch.cli.reports import number

if TYPE_CHECKING:
    from gpu_cmsearch.evaluation.models import ModelEvaluation, Outcome

_MEASURES = {"tmscore": ".3f", "gdt_ha": ".3f", "rmsd": ".2f"}
_HEADINGS = ("modelled", "TM-score", "GDT-HA", "RMSD", "we rescue", "they rescue")
_HEADINGS_OF_RESCUED = ("their TM", "our TM", "gain", "Wilcoxon P")


def print_models(result: "ModelEvaluation") -> None:
    """Print a table for the best model of each query, and one for the first."""
    print(
        f"Models of {len(result.queries):,} queries, held out in {result.folds} folds: means, with "
        "standard deviations in brackets.\nA query is rescued if just one of two methods takes it "
        "above a TM-score of 0.6. Their TM, our TM and gain are over those queries."
    )
    for choice, outcomes in result.outcomes.items():
        print()
        rows = [[name, *_cells(outcome)] for name, outcome in outcomes.items()]
        print_table([choice, *_HEADINGS, *_HEADINGS_OF_RESCUED], rows)


def _cells(outcome: "Outcome") -> list[str]:
    cells = [f"{outcome.modelled:,}"] + [
        f"{number(outcome.mean[name], form)} ({number(outcome.deviation[name], form)})"
        for name, form in _MEASURES.items()
    ]
    if (found := outcome.rescues) is None:
        return cells + [""] * 6
    return [
        *cells,
        f"{found.ours:,}",
        f"{found.theirs:,}",
        number(found.their_mean),
        number(found.our_mean),
        number(found.our_mean / found.their_mean - 1, "+.0%") if found.their_mean else "-",
        f"{found.p_value:.1e}",
    ]
