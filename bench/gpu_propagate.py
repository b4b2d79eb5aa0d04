"""Time propagation on the GPU beside its peers: `python -m bench.gpu_propagate [DATA]`.

Times are the best of several after a warm-up, from host arrays to host arrays, in float32.
"""

import sys
import traceback
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, kron, triu

from bench.gpu_peers import PEERS
from bench.workloads import workload
from gpu_cmsearch.benchmark.propagation import TOP, agrees, difference
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.timing import best_time, timed
from gpu_cmsearch.solvers import prepare
from gpu_cmsearch.solvers.problem import unit_starts

PEER_WIDTHS = (128, 512, 2048, 1 << 20)  # Each peer is timed at its best.
LARGE_NODES, LARGE_QUERIES = 1_000_000, 1024
SECONDS = 0.3  # For which a timing is repeated.


def best(work):
    """Return the best time of `work` after a warm-up, and its result."""
    import cupy

    def waited():
        result = work()
        cupy.cuda.runtime.deviceSynchronize()
        return result

    result = waited()
    return best_time(waited, SECONDS), result


def load(job, solver, backend="cupy", dtype="float32"):
    options = {"alpha": job.alpha, "beta": job.beta, "tol": job.tol, "dtype": dtype}
    return prepare(job.gamma, job.delta, job.links, solver=solver, backend=backend, **options)


def compare(job):
    """Print our times and the peers', and return whether all ran and agree with the CPU."""
    starts = unit_starts(job.rows, job.links.shape[0])
    print(f"{'Seconds':34}{'set-up':>9}{f'top {TOP}':>9}{'dense':>9}{'error':>10}")
    times, verdicts = {}, []

    def report(name, seconds, error):
        times[name] = np.array(seconds)
        verdicts.append(agrees(job, error))
        cells = "".join(f"{value:9.4f}" for value in seconds)
        print(f"{name:34}{cells}{error:10.1e}{'' if verdicts[-1] else '  DISAGREES'}", flush=True)

    for solver in ("exact", "two-step"):
        reference = load(job, solver, "numpy", "float64").dense(starts[:512])
        setup, runner = best(partial(load, job, solver))
        top_time, top = best(partial(runner.top, starts, TOP, 0.0))
        dense_time, dense = best(partial(runner.dense, starts))
        error = difference(dense, top.columns, top.values, reference)
        report(solver, (setup, top_time, dense_time), error)

    rows = np.asarray(job.rows)
    for make in PEERS:
        try:
            setup, peer = best(partial(make, job))
            tops = {width: best(partial(peer.top, rows, TOP, width)) for width in PEER_WIDTHS}
            width = min(tops, key=lambda width: tops[width][0])
            dense_time, dense = best(partial(peer.dense, rows, width))
        except Exception:  # One library's failure should not cost the other figures.
            traceback.print_exc()
            verdicts.append(False)
            continue
        top_time, top = tops[width]
        report(make.name, (setup, top_time, dense_time), difference(dense, *top, reference))

    if peers := [times[make.name] for make in PEERS if make.name in times]:
        for label, counted in (("set-up included", [1, 1, 0]), ("once set up", [0, 1, 0])):
            ratio = min(np.dot(peers, counted)) / np.dot(times["two-step"], counted)
            print(f"two-step's top {TOP}, {label}: {ratio:.2f}x the fastest peer")
    return all(verdicts)


def enlarged(job, rng):
    """Return copies of a workload, with one edge in twenty led to a random other copy."""
    copies = -(-LARGE_NODES // job.links.shape[1])

    def join(graph):
        size = graph.shape[0]
        edges = triu(kron(eye_array(copies), graph, format="csr"), 1, format="coo")
        moved = (rng.random(edges.nnz) < 0.05) * rng.integers(copies, size=edges.nnz)
        ends = (edges.row, (edges.col + moved * size) % (copies * size))
        half = csr_array(coo_array((edges.data, ends), edges.shape))
        return half + half.T

    links = kron(eye_array(copies), job.links, format="csr")
    rows = rng.integers(links.shape[0], size=LARGE_QUERIES)
    return replace(job, gamma=join(job.gamma), delta=join(job.delta), links=links, rows=rows)


def throughput(job):
    """Print queries a second, and return whether the first rows agree with the CPU."""
    starts = unit_starts(job.rows, job.links.shape[0])
    setup, runner = timed(partial(load, job, "exact"))
    seconds, top = best(partial(runner.top, starts, TOP, 0.0))
    reference = load(job, "exact", "numpy").dense(starts[:4])
    error = difference(runner.dense(starts[:4]), top.columns, top.values, reference)
    rate = len(job.rows) / seconds
    print(f"exact, top {TOP}: {rate:,.0f} queries/s, set-up {setup:.1f} s, error {error:.1e}")
    return agrees(job, error)


def main(data=None):
    print(get_backend("cupy").describe())
    jobs = {
        name: workload(name, data) for name in (["cath10k", "scop40"] if data else ["generated"])
    }
    runs = [(name, compare, job) for name, job in jobs.items()]
    name, _, first = runs[0]
    runs.append((f"copies of {name}", throughput, enlarged(first, np.random.default_rng(0))))
    verdicts = []
    for name, run, job in runs:
        print(f"\n{name}: {len(job.rows):,} queries, {job.links.shape[1]:,} structures", flush=True)
        verdicts.append(run(job))
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:])))
