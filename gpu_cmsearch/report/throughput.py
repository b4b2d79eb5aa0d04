"""Throughput against size, for each task, precision and back end."""

from collections import defaultdict

from gpu_cmsearch.benchmark.fits import TASK
from gpu_cmsearch.benchmark.suite import Benchmark
from gpu_cmsearch.benchmark.timing import Timing
from gpu_cmsearch.report.figure import Figures, new_figure, plain

FILE_STEMS = ("throughput",)
_MARKERS = {"numpy": "o", "cupy": "^"}
_LINES = {"float32": "-", "float64": ":"}


def figures(result: Benchmark) -> Figures:
    """Yield the figure: a panel each for the solvers, the fits and the memory."""
    figure, [[solvers, fits, shares]] = new_figure(1, 3, (4.8, 4.8))
    series: dict[tuple[str, str, str], list[Timing]] = defaultdict(list)
    for timing in result.timings:
        series[timing.task, timing.backend, timing.precision].append(timing)
    tasks = list(dict.fromkeys(task for task, *_ in series))
    for (task, backend, precision), timings in series.items():
        style = f"C{tasks.index(task)}{_MARKERS[backend]}{_LINES[precision]}"
        sizes, fill = [t.size for t in timings], "full" if precision == "float32" else "none"
        panel, label = fits if task == TASK else solvers, f"{task}, {backend}, {precision}"
        panel.plot(sizes, [t.rate for t in timings], style, fillstyle=fill, label=label)
        shares.plot(sizes, [t.bandwidth_share for t in timings], style, fillstyle=fill)
    solvers.set(title="Solvers", xlabel="Proteins", ylabel="Queries a second")
    fits.set(title="Gumbel fits", xlabel="Scores in a fit", ylabel="Fits a second")
    shares.set(title="Memory", xlabel="Size", ylabel="Nominal traffic over measured bandwidth")
    shares.axhline(1, color="grey", linewidth=0.8)
    for panel in (solvers, fits, shares):
        panel.set(xscale="log", yscale="log")
    figure.suptitle(plain("; ".join(device.name for device in result.devices)))
    figure.legend(loc="outside lower center", ncols=5, fontsize="small")
    yield FILE_STEMS[0], figure
