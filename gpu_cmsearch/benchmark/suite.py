"""Every task, at every size and precision, on every back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from gpu_cmsearch.benchmark import fits
from gpu_cmsearch.benchmark.hardware import Device, open_backends
from gpu_cmsearch.benchmark.propagation import Propagation
from gpu_cmsearch.benchmark.simulation import PAPER_PROTEINS
from gpu_cmsearch.benchmark.timing import Timing
from gpu_cmsearch.benchmark.workloads import from_index, generated, gumbel_scores
from gpu_cmsearch.core.choices import BackendName, Precision, Solver, choose
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_PROTEINS
from gpu_cmsearch.core.version import __version__
from gpu_cmsearch.evaluation.measurement import QUICK_DIRECT
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.search.index import Index

SIZES = (1_000, PAPER_PROTEINS, 10 * PAPER_PROTEINS)
FEWEST_PROTEINS = 100

_SCORES = {BackendName.NUMPY: 1 << 25, BackendName.CUPY: 1 << 28}  # Fitted in one call.
_FEWEST_FITS = 16


@dataclass(frozen=True)
class Benchmark:
    """The results of `benchmark`. `notes` say what is missing from them, and why."""

    program: str
    data: str
    devices: list[Device]
    timings: list[Timing]
    notes: list[str]


def benchmark(
    index: Index | None = None,
    *,
    sizes: Sequence[int] = (),
    solvers: Sequence[str] = (),
    precisions: Sequence[str] = (),
    backends: Sequence[str] = (),
    seconds: float = 0.5,
    progress: Progress = silent,
) -> Benchmark:
    """Time the solvers and the Gumbel fits, and check each answer against one reference.

    Args:
        index: A database's, whose networks take the place of generated ones.
        sizes: The numbers of proteins to generate. By default `SIZES`.
        solvers: By default all, but `bartels-stewart` only where it takes seconds.
        precisions: By default both.
        backends: By default all that work here.
        seconds: About how long a timed call, or its repeats, should take.
    """
    if index is not None and sizes:
        raise InputError("A database has its own size: give either it or --size.")
    if not all(FEWEST_PROTEINS <= size <= MAX_PROTEINS for size in sizes):
        raise InputError(f"A size must be {FEWEST_PROTEINS} to {MAX_PROTEINS:,} proteins.")
    if not 0 <= seconds < float("inf"):
        raise InputError(f"seconds must be a number from 0 up, not {seconds}.")
    tasks = [choose(Solver, name, "solver") for name in dict.fromkeys(solvers or Solver)]
    dtypes = [choose(Precision, name, "dtype") for name in dict.fromkeys(precisions or Precision)]
    opened, notes = open_backends(backends)
    devices = {backend: Device.of(backend) for backend in opened}
    cells = max(
        min(_SCORES[BackendName(backend.name)], backend.free_bytes() // 32) for backend in opened
    )
    sizes = sorted(set(sizes or SIZES)) if index is None else [len(index.networks.targets)]
    cases = list(product([*tasks, fits.TASK], dtypes, opened))

    timings = []
    for done, size in enumerate(sizes):
        progress("Timing", done * len(cases), len(sizes) * len(cases))
        propagation = Propagation(generated(size) if index is None else from_index(index))
        columns = max(size, FEWEST_PROTEINS)
        scores = gumbel_scores(max(cells // columns, _FEWEST_FITS), columns)
        for number, (task, dtype, backend) in enumerate(cases, done * len(cases) + 1):
            on = backend, devices[backend], seconds
            if task == fits.TASK:
                timings.append(fits.time_fits(scores.astype(dtype.value, copy=False), *on))
            elif task == Solver.BARTELS_STEWART and size > QUICK_DIRECT and not solvers:
                notes.append(
                    f"{task} is left out above {QUICK_DIRECT:,} proteins, where it is slow to "
                    f"set up. --solver {task} includes it."
                )
            else:
                try:
                    timings.append(propagation.time(task, dtype.value, *on))
                except LimitError as error:
                    notes.append(f"{task} is left out at {size:,} on {backend.name}: {error}")
            progress("Timing", number, len(sizes) * len(cases))
    data = "generated proteins" if index is None else "a database's networks"
    program = f"gpu-cmsearch {__version__}"
    return Benchmark(program, data, list(devices.values()), timings, list(dict.fromkeys(notes)))
