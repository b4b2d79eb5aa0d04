"""`bench`: how fast this computer runs the solvers and the fits."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gpu_cmsearch.cli import reports
from gpu_cmsearch.cli.console import print_table, show_progress
from gpu_cmsearch.cli.options import JsonOption
from gpu_cmsearch.core.choices import BackendName, Precision, Solver
from gpu_cmsearch.core.errors import BackendError

if TYPE_CHECKING:
    from gpu_cmsearch.benchmark.timing import Timing

_HEADER = ["task", "back end", "precision", "size", "batch", "per second", "compile"]
_HEADER += ["set-up", "transfer", "compute", "bandwidth", "error"]


def command(
    database: Annotated[
        Path | None, typer.Argument(metavar="[DB]", help="Time its networks, not generated ones.")
    ] = None,
    size: Annotated[
        list[int] | None,
        typer.Option(help="Proteins to generate. Default: 1000, 10288 and 102880."),
    ] = None,
    solver: Annotated[list[Solver] | None, typer.Option(help="Default: all.")] = None,
    precision: Annotated[list[Precision] | None, typer.Option(help="Default: both.")] = None,
    backend: Annotated[
        list[BackendName] | None, typer.Option(help="Default: all that work here.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="About how long to time each row for.")] = 0.5,
    json: JsonOption = None,
    plots: reports.PlotsOption = None,
) -> None:
    """Time the solvers and the extreme-value fits on the CPU and the GPU.

    Every answer is checked against one reference. --size, --solver, --precision and --backend may
    be repeated.

    \b
    Examples:
      gpu-cmsearch bench --json bench.json --plots figures
      gpu-cmsearch bench db.h5 --solver exact --precision float32
    """
    from gpu_cmsearch.benchmark.suite import benchmark
    from gpu_cmsearch.database import Database
    from gpu_cmsearch.report.throughput import FILE_STEMS, figures

    reports.check_outputs([json], plots, FILE_STEMS, [database])
    index = None
    if database is not None:
        with Database.open(database) as opened:
            index = opened.index
    with show_progress() as progress:
        result = benchmark(
            index,
            sizes=size or (),
            solvers=solver or (),
            precisions=precision or (),
            backends=backend or (),
            seconds=seconds,
            progress=progress,
        )
    for device in result.devices:
        print(f"{device.backend}: {device.name}. Memory: {device.bandwidth / 1e9:,.1f} GB/s.")
    print(
        f"\nOn {result.data}. A batch is of queries, or for gumbel of fits. Times are in ms.\n"
        "Bandwidth is nominal traffic over that figure: caches and skipped zeros can pass 100%.\n"
    )
    tasks = list(dict.fromkeys(timing.task for timing in result.timings))
    timings = sorted(result.timings, key=lambda timing: tasks.index(timing.task))
    print_table(_HEADER, map(_cells, timings), left=3)
    for line in result.notes:
        print(f"\n{line}")
    reports.save(result, json, plots, figures(result))
    if wrong := [timing for timing in timings if not timing.agrees]:
        names = dict.fromkeys(f"{timing.task} on {timing.backend}" for timing in wrong)
        raise BackendError(f"Some answers differ from the reference: {', '.join(names)}.")
    print("\nEvery answer agrees with the reference.")


def _cells(timing: "Timing") -> list[str]:
    times = timing.compile, timing.setup, timing.transfer, timing.compute
    return [
        timing.task,
        timing.backend,
        timing.precision,
        *(f"{count:,.0f}" for count in (timing.size, timing.items, timing.rate)),
        *(f"{1000 * seconds:,.1f}" for seconds in times),
        "-" if timing.bandwidth_share is None else f"{timing.bandwidth_share:.0%}",
        f"{timing.error:.0e}" + " WRONG" * (not timing.agrees),
    ]
