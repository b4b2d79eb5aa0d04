"""Prints the figures of a cross-validation that the manual quotes."""

from gpu_cmsearch.cli.console import print_table

KEYS = "family", "superfamily", "fold", "top_hit", "named@0.01", "named@0.05", "roc1", "roc50"
FALSE = tuple(f"false@E={limit}" for limit in (0.01, 0.1, 1, 10))


def print_figures(report):
    print(f"{report.subset}: {report.queries:,} queries")
    keys = [key for key in KEYS + FALSE if key in next(iter(report.methods.values()))]
    rows = [
        [name, *(f"{found[key].value:.3f}" if key in found else "" for key in keys)]
        for name, found in report.methods.items()
    ]
    print_table(["", *keys], rows)
