"""Time the direct solver beside its peers: python -m bench.direct DATA [--full]

On the last 2,000 nodes of the timed workload's graphs, or with --full on all 10,288. Every method
starts from the same unnormalised graphs, and returns all rows.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import scipy.linalg
import typer
from numpy.typing import NDArray

from bench.workloads import workload
from gpu_cmsearch import propagate
from gpu_cmsearch.benchmark.workloads import Workload
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.timing import best_run
from gpu_cmsearch.solvers.problem import normalise

_CUT = 2_000
_SECONDS_OF_REPEATS = 2.0


def sides(job: Workload) -> list[NDArray]:
    """Return I + C L of each graph, dense."""
    return [
        (np.eye(graph.shape[0]) - weight * normalise(graph).toarray()) / (1 - weight)
        for graph, weight in ((job.gamma, job.alpha), (job.delta, job.beta))
    ]


def sylvester(job: Workload) -> NDArray:
    return scipy.linalg.solve_sylvester(*sides(job), 2 * job.links.toarray())


def plain_dense(job: Workload) -> NDArray:
    (x, u), (y, v) = (scipy.linalg.eigh(side, driver="evd") for side in sides(job))
    return u @ (2 * (u.T @ (job.links @ v)) / (x[:, None] + y)) @ v.T


def ours(job: Workload, solver: str, dtype: str, backend: str) -> NDArray:
    graphs = job.gamma, job.delta, job.links
    return propagate(*graphs, None, job.alpha, job.beta, solver, job.tol, dtype, backend)


def cut(job: Workload, nodes: int) -> Workload:
    last = slice(-nodes, None), slice(-nodes, None)
    return replace(job, gamma=job.gamma[last], delta=job.delta[last], links=job.links[last])


def main(
    data: Annotated[Path | None, typer.Argument(help="Default: generated graphs.")] = None,
    full: Annotated[bool, typer.Option("--full", help="All nodes, and no peers.")] = False,
    backend: str = "auto",
) -> None:
    job = workload("cath10k" if data else "generated", data)
    methods: dict[str, Callable[[Workload], NDArray]] = {
        f"{solver}, {dtype}": partial(ours, solver=solver, dtype=dtype, backend=backend)
        for solver, dtype in (("bartels-stewart", "float64"), ("exact", "float32"))
    }
    if not full:
        job = cut(job, _CUT)
        methods |= {"two eigh calls and the products": plain_dense, "solve_sylvester": sylvester}
    print(f"{job.gamma.shape[0]:,} nodes on {get_backend(backend).describe()}")
    print(f"{'':32} {'seconds':>8}  largest difference from the first")
    reference = None
    for name, method in methods.items():
        method(cut(job, 100))  # Imports and compiles.
        seconds, result = best_run(partial(method, job), _SECONDS_OF_REPEATS)
        reference = result if reference is None else reference
        difference = max(np.abs(a - b).max() for a, b in zip(result, reference, strict=True))
        print(f"{name:32} {seconds:8.3f}  {difference:.1e}", flush=True)


if __name__ == "__main__":
    typer.run(main)
