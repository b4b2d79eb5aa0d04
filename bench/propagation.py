"""Time the CPU solvers beside four peers: python -m bench.propagation DATA [SET ...]

Every method starts from the same unnormalised graphs and returns the same float32 rows. Set-up
and factoring are timed; compiling is not.
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import scipy.linalg
import typer
from numpy.typing import NDArray
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import splu
from threadpoolctl import threadpool_limits

from bench.workloads import workload
from gpu_cmsearch import propagate
from gpu_cmsearch.benchmark.workloads import Workload
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.threads import thread_count
from gpu_cmsearch.runtime.timing import best_run
from gpu_cmsearch.solvers.problem import normalise

Solve = Callable[[NDArray], NDArray]
_REPEAT_BELOW_SECONDS = 6


def ours(job: Workload, solver: str) -> NDArray:
    return propagate(
        job.gamma,
        job.delta,
        job.links,
        job.rows,
        job.alpha,
        job.beta,
        solver,
        job.tol,
        backend="numpy",
    )


def in_panels(job: Workload, side: Callable[[csr_array, float], Solve], width: int) -> NDArray:
    """Run a peer on all cores, a panel a thread. `side` returns b -> (1 - α)(I - αS)^-1 b."""
    out = np.empty((len(job.rows), job.delta.shape[0]), np.float32)

    def panel(at: int) -> None:
        rows = job.rows[at : at + width]
        start = np.zeros((len(rows), job.gamma.shape[0]), np.float32)
        start[np.arange(len(rows)), rows] = 1
        out[at : at + width] = second(first(start.T)).T  # X' is the identity.

    with threadpool_limits(1), ThreadPoolExecutor(thread_count()) as pool:
        graphs = (normalise(graph).astype(np.float32) for graph in (job.gamma, job.delta))
        first, second = pool.map(side, graphs, (job.alpha, job.beta))
        list(pool.map(panel, range(0, len(job.rows), width)))
    return out


def iteration_count(weight: float, tol: float) -> int:
    return int(np.ceil(np.log(tol) / np.log(weight)))


def scipy_iteration(job: Workload) -> NDArray:
    def side(graph: csr_array, weight: float) -> Solve:
        graph = graph * np.float32(weight)

        def solve(start: NDArray) -> NDArray:
            current = np.ascontiguousarray(start)
            constant = np.float32(1 - weight) * current
            for _ in range(iteration_count(weight, job.tol)):
                current = graph @ current
                current += constant
            return current

        return solve

    return in_panels(job, side, 64)


def torch_iteration(job: Workload) -> NDArray:
    import torch

    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")

    def side(graph: csr_array, weight: float) -> Solve:
        parts = map(torch.from_numpy, (graph.indptr, graph.indices, graph.data))
        matrix = torch.sparse_csr_tensor(*parts, size=graph.shape, check_invariants=True)

        def solve(start: NDArray) -> NDArray:
            current = first = torch.from_numpy(np.ascontiguousarray(start))
            for _ in range(iteration_count(weight, job.tol)):
                current = torch.addmm(first, matrix, current, beta=1 - weight, alpha=weight)
            return current.numpy()

        return solve

    return in_panels(job, side, 64)


def system(graph: csr_array, weight: float) -> csr_array:
    return ((eye_array(graph.shape[0]) - weight * graph) / (1 - weight)).astype(np.float32)


def superlu(job: Workload) -> NDArray:
    def side(graph: csr_array, weight: float) -> Solve:
        matrix, options = system(graph, weight).tocsc(), {"SymmetricMode": True}
        return splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve

    return in_panels(job, side, 32)


def dense_cholesky(job: Workload) -> NDArray:
    """Invert the first side, which is cheaper than solving for so many rows; solve the second."""

    def factor(graph: csr_array, weight: float) -> NDArray:
        dense = system(normalise(graph), weight).toarray().T
        return scipy.linalg.cholesky(dense, overwrite_a=True, check_finite=False)

    upper, _ = scipy.linalg.lapack.spotri(factor(job.gamma, job.alpha), overwrite_c=True)
    start = upper.T[job.rows] + upper[job.rows]
    start[np.arange(len(job.rows)), job.rows] /= 2
    second = (factor(job.delta, job.beta), False)
    return scipy.linalg.cho_solve(second, start.T, overwrite_b=True, check_finite=False).T


PEERS = {
    "superlu": superlu,
    "cholesky": dense_cholesky,
    "torch": torch_iteration,
    "scipy": scipy_iteration,
}


def sampled(run: Callable[[], NDArray]) -> tuple[float, NDArray]:
    """Return the best of three runs, or of fewer if they are slow, and a sample of the rows."""
    seconds, rows = best_run(run, 2 * _REPEAT_BELOW_SECONDS, calls=3)
    return seconds, rows[::50].copy()


def main(
    data: Path,
    sets: Annotated[list[str] | None, typer.Argument()] = None,
    peers: str = ",".join(PEERS),
) -> None:
    print(get_backend("numpy").describe())
    for name in sets or ["cath10k", "scop40"]:
        job = workload(name, data)
        print(f"\n{name}: {job.gamma.nnz:,} and {job.delta.nnz:,} entries, {len(job.rows):,} rows")
        two_step, reference = sampled(partial(ours, job, "two-step"))
        exact, _ = sampled(partial(ours, job, "exact"))
        fastest = np.inf
        for peer in peers.split(","):
            seconds, rows = sampled(partial(PEERS[peer], job))
            error = np.abs(rows - reference).max()
            assert error < 10 * job.tol, f"{peer} differs by {error}"
            print(f"{peer:10}{seconds:7.2f} s   differs by {error:.0e}", flush=True)
            fastest = min(fastest, seconds)
        for solver, seconds in (("two-step", two_step), ("exact", exact)):
            print(f"{solver:10}{seconds:7.2f} s   {fastest / seconds:.1f}x the fastest peer")


if __name__ == "__main__":
    typer.run(main)
